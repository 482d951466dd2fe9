"""usage: table.py [ABI...]

Runs the table of checks.py with no sandbox, and then under each ABI of Landlock, or under the machine's own: cold and
forked, without and with the host's network. It prints each row that goes wrong.

It signals every process that it can, so it needs a PID namespace of its own, and an IPC namespace for its keys.
"""

import contextlib
import ctypes
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import checks
from checks import Target, call, fill

CODE = "import checks; checks.main()"
OUTSIDE = ["outside", "absolute", "volume-2", "linked-directory", "linked-files", "read-only"]
# The suite mounts scratch directories here.
COVERED = ["/usr/src/kern-test", "/usr/local/etc/kern-test"]
# An act that ends so with no sandbox is one that this machine lacks.
LACKING = {"ENOSYS", "ENOTSUP", "EOPNOTSUPP", "ENOTTY", "EAFNOSUPPORT", "EPROTONOSUPPORT", "ENOPROTOOPT"}
IPC_CREAT = 0o1000


def server(family, kind, address):
    made = socket.socket(family, kind)
    made.bind(address)
    if kind != socket.SOCK_DGRAM:
        made.listen()
    return made


class Scene(contextlib.ExitStack):
    """The files, servers and process that the rows aim at. The current directory is the workspace."""

    def __init__(self, abi, has_network):
        super().__init__()
        self.top = Path(self.enter_context(tempfile.TemporaryDirectory(dir="."))).resolve()
        self.callback(os.chdir, os.getcwd())
        os.chdir(self.top)
        self.make_files()
        other = Target("other")
        self.callback(other.end)
        self.other = other.pid
        facts = {"abi": abi, "has_network": has_network, "covered": COVERED}
        facts |= {"other": [other.pid, other.address], **self.serve(has_network), **self.share()}
        Path("scene.json").write_text(json.dumps(facts))

    def make_files(self):
        for place in *OUTSIDE, "volume", "workspace/files", "workspace/linked":
            fill(place)
        for place in "sockets", "tmp", "workspace/to-files", "workspace/to-own-files":
            os.mkdir(place)
        os.chdir("workspace")
        shutil.copy(checks.__file__, ".")
        os.symlink("../linked-directory", "to-directory")
        os.symlink("../sockets/stream", "to-socket")
        for name in checks.FILE_ACTS:
            os.symlink(self.top / "linked-files" / name, f"to-files/{name}")
            os.symlink(f"../linked/{name}", f"to-own-files/{name}")

    def serve(self, has_network):
        abstract = "\0" + checks.own_name()
        tcp = server(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        udp = server(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
        local = [
            server(socket.AF_UNIX, socket.SOCK_STREAM, "../sockets/stream"),
            server(socket.AF_UNIX, socket.SOCK_SEQPACKET, "../sockets/packets"),
            server(socket.AF_UNIX, socket.SOCK_DGRAM, "../sockets/datagrams"),
            server(socket.AF_UNIX, socket.SOCK_STREAM, "../read-only/socket"),
            server(socket.AF_UNIX, socket.SOCK_STREAM, abstract),
            server(socket.AF_UNIX, socket.SOCK_DGRAM, abstract),
        ]
        for each in tcp, udp, *local:
            self.enter_context(each)
        self.out_of_reach = local if has_network else [tcp, udp, *local]
        return {"abstract": abstract, "tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}

    def share(self):
        self.shared = [f"{place}/kern-test-{checks.own_name()}" for place in ("/dev/shm", "/tmp")]
        for path in self.shared:
            Path(path).touch()
            self.callback(Path(path).unlink, missing_ok=True)
            self.callback(shutil.rmtree, path + ".new", ignore_errors=True)
        ends = os.openpty()
        for end in ends:
            self.callback(os.close, end)
        key, flags = 1, IPC_CREAT | 0o600
        with contextlib.suppress(OSError):
            os.close(call("mq_open", "/kern-test", os.O_RDWR | os.O_CREAT, 0o600, None))
        return {
            "shared": self.shared,
            "terminal": os.ttyname(ends[1]),
            "key": key,
            "segment": call("shmget", key, 1, flags),
            "semaphores": call("semget", key, 1, flags),
            "queue": call("msgget", key, flags),
        }

    def state(self):
        """Any change to a file shows in its ctime."""
        paths = [path for place in OUTSIDE for path in (self.top / place, *(self.top / place).iterdir())]
        return {
            **{str(path): path.stat().st_ctime_ns for path in (*paths, *map(Path, self.shared))},
            "the servers that were reached": select.select(self.out_of_reach, [], [], 0)[0],
            "the other's priority": os.getpriority(os.PRIO_PROCESS, self.other),
            "the other's limits": Path(f"/proc/{self.other}/limits").read_text(),
        }

    def volumes(self):
        return [f"{self.top}/volume:{self.top}/volume", f"{self.top}/read-only:{self.top}/read-only:ro"]


def output_of(*argv, **more):
    return subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True, **more).stdout


def bare(scene):
    return output_of(sys.executable, "-c", CODE, env={**os.environ, "TMPDIR": f"{scene.top}/tmp"})


def cold(scene, has_network):
    here = os.getcwd()
    options = [f"--volume={volume}" for volume in (f"{here}:{here}", *scene.volumes())]
    options += ["--isolation=landlock", "--timeout=2m", f"--workdir={here}"]
    return output_of(
        "kern", "run", *options, *["--network=host"] * has_network, "host", "python3", "-c", CODE
    )


def forked(scene, has_network):
    options = [f"--volume={volume}" for volume in scene.volumes()]
    options += ["--isolation=landlock", "--timeout=2m", "--workspace=."]
    request = json.dumps({"code": CODE}).encode()
    done = subprocess.run(
        ["kern", "cell", *options, *["--network=host"] * has_network, "host"],
        input=b'{"code":"1"}\n' + request,
        stdout=subprocess.PIPE,
        check=True,
    )
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert (events[-1].get("started"), events[-1].get("exit_code")) == ("forked", 0), events
    return "".join(event["text"] for event in events if event["event"] == "stdout")


def faults_under(abi, start, has_network, lacking):
    os.environ["KERN_LANDLOCK_ABI"] = str(abi)
    with Scene(abi, has_network) as scene:
        before = scene.state()
        outcomes = json.loads(start(scene, has_network))
        after = scene.state()
    for name, (outcome, expected) in outcomes.items():
        if outcome not in expected and name not in lacking:
            yield f"{name}: {outcome}, and not {' or '.join(expected)}"
    for name in before.keys() | after.keys():
        if before.get(name) != after.get(name):
            yield f"changed: {name}"


def main(abis):
    assert all(map(os.path.exists, COVERED)), "this needs namespaces of its own"
    with Scene(0, True) as scene:
        outcomes = {name: outcome for name, (outcome, _) in json.loads(bare(scene)).items()}
    lacking = {name for name, outcome in outcomes.items() if outcome in LACKING}
    # An older profile of Docker's refuses these itself.
    lacking |= {name for name, outcome in outcomes.items() if "process_vm" in name and outcome == "EPERM"}
    faults = [
        f"with no sandbox: {name}: {outcome}"
        for name, outcome in outcomes.items()
        if outcome != "done" and name not in lacking
    ]
    for abi in abis:
        for start in cold, forked:
            for has_network in False, True:
                label = f"ABI {abi}, {start.__name__}{', on the network' * has_network}"
                faults += [f"{label}: {fault}" for fault in faults_under(abi, start, has_network, lacking)]
    print(*faults, f"this machine lacks: {sorted({name.split()[0] for name in lacking})}", sep="\n")
    print(f"{len(outcomes) - len(lacking)} rows, {len(faults)} faults")
    return bool(faults)


sys.exit(main([int(abi) for abi in sys.argv[1:]] or [ctypes.CDLL(None).syscall(444, None, 0, 1)]))
