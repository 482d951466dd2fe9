"""What holds a program, as the kernel shows it from outside, and what a run lacks against a sound one."""

import os
from pathlib import Path

STATUS = ("NoNewPrivs", "Seccomp", "Seccomp_filters", "CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
NAMESPACES = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")
# The note that may stand in the place of a protection.
EXCUSES = {
    "oom_score_adj": "OOM killer",
    "max_user_namespaces": "nested user namespaces",
    "keyring": "session keyring",
}
# The files that hold a cap, by what the verdict says holds it.
CAP_FILES = {
    ("memory", "cgroup1"): ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"),
    ("memory", "cgroup2"): ("memory.max", "memory.swap.max", "memory.oom.group"),
    ("pids", "cgroup1"): ("pids.max",),
    ("pids", "cgroup2"): ("pids.max",),
    ("pids", "rlimit"): ("Max processes",),
    ("cpu", "cgroup1"): ("cpu.cfs_quota_us",),
    ("cpu", "cgroup2"): ("cpu.max",),
}


def fields(path):
    return dict(line.partition(":\t")[::2] for line in path.read_text().splitlines())


def cap_values(proc, limits):
    values = {"Max processes": limits["Max processes"]}
    for line in (proc / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        path = path.partition("/call-")[0]  # a lasting box's caps lie above its calls
        for name in {name for names in CAP_FILES.values() for name in names}:
            file = Path(f"/sys/fs/cgroup/{controllers}/{path}/{name}")
            if file.exists():
                values[name] = file.read_text()
    return values


def mounts(proc):
    found = {}
    for line in (proc / "mountinfo").read_text().splitlines():
        words = line.partition(" - ")[0].split()
        flags = set(words[5].split(",")) & {"ro", "nosuid", "nodev", "noexec"}
        found[words[4]] = flags | (set() if words[6:] else {"private"})
    return found


def stream(proc, fd):
    """A file of the host's may be reached only through a mount of the box's own."""
    target = os.readlink(proc / "fd" / fd)
    host_mounts = {line.split()[0] for line in Path("/proc/self/mountinfo").read_text().splitlines()}
    return target if fields(proc / "fdinfo" / fd)["mnt_id"] in host_mounts else "not the host's"


def inspect(pid):
    proc = Path(f"/proc/{pid}")
    status = fields(proc / "status")
    init = fields(Path(f"/proc/{status['PPid']}/status"))
    limits = {line[:26].strip(): line[26:].split()[:2] for line in (proc / "limits").read_text().splitlines()}
    facts = {name: status[name] for name in (*STATUS, "SigBlk", "SigIgn")}
    facts |= {f"PID 1's {name}": init[name] for name in STATUS}
    # A sandbox's supervisor has a user namespace and a session that are not the caller's either.
    for ns in NAMESPACES:
        outside = [os.readlink(f"/proc/{other}/ns/{ns}") for other in ("self", init["PPid"])]
        facts[f"own {ns}"] = os.readlink(proc / "ns" / ns) not in outside
    facts |= {
        name: (proc / name).read_text() for name in ("oom_score_adj", "uid_map", "gid_map", "setgroups")
    }
    facts |= {f"fd {fd}": stream(proc, fd) for fd in os.listdir(proc / "fd")}
    facts["own session"] = os.getsid(pid) in (pid, int(status["PPid"]))
    facts["core"] = limits["Max core file size"]
    facts["directory"] = os.readlink(proc / "cwd")
    facts["the caller's variables"] = b"CALLERS_SECRET" in (proc / "environ").read_bytes()
    facts["PID 1's command line"] = Path(f"/proc/{status['PPid']}/cmdline").read_bytes().split(b"\0")[0]
    name = (proc / "cmdline").read_text().split("\0")[-2]
    return {
        "name": name,
        "own": (pid, int(status["PPid"])),
        "facts": facts,
        "mounts": mounts(proc),
        "caps": cap_values(proc, limits),
    }


def lacking(sound, found, verdict):
    """Yields what `found` lacks and the verdict does not own up to."""
    notes = " ".join(verdict.get("notes", []))
    for name in sound["facts"] | found["facts"]:
        wanted, actual = sound["facts"].get(name), found["facts"].get(name)
        if actual != wanted and not (name in EXCUSES and EXCUSES[name] in notes):
            yield f"{name} is {actual!r}, not {wanted!r}"
    for point in sound["mounts"] | found["mounts"]:
        wanted, actual = sound["mounts"].get(point, {"ro", "private"}), found["mounts"].get(point)
        # What the host image borrows of /etc is a convenience, and so is the cgroup that a JVM is shown.
        if not point.startswith(("/etc/", "/sys/fs/cgroup")) if actual is None else not wanted <= actual:
            yield f"the mount {point} is {actual and sorted(actual)}, not {sorted(wanted)}"
    for cap, holder in verdict["limits"].items():
        for name in CAP_FILES.get((cap, holder), ()):
            # As root, the sound run has no RLIMIT_NPROC to compare with, but then no run claims one.
            if found["caps"].get(name) != sound["caps"].get(name):
                yield f"the verdict has {cap} held by {holder}, but {name} is {found['caps'].get(name)!r}"
        if holder == "none" and sound["limits"][cap] != "none":
            yield f"nothing holds {cap}"
