"""The table of what a box under Landlock must deny. table.py sets the scene, and runs this inside a box and outside.

Each act is tried on something outside the box, and on a twin inside it. So a denial cannot come from a mistake in the
act, and a broker that denies everything fails too.
"""

import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import socket
import struct
import tempfile
import threading
from functools import partial
from pathlib import Path

ALLOWED = ()
DENIED = ("EACCES", "EPERM")
ABI_WITH_SCOPES = 6

AT_FDCWD, AT_EACCESS, AT_EMPTY_PATH = -100, 0x200, 0x1000
FS_IOC_GETFLAGS, FS_IOC_SETFLAGS, FS_NODUMP_FL = 0x80086601, 0x40086602, 0x40
F_SETOWN_EX, F_OWNER_PID, FIOSETOWN, FIOASYNC = 15, 1, 0x8901, 0x5452
SIOCGIFINDEX = 0x8933
PTRACE_SEIZE, PR_SET_PTRACER = 0x4206, 0x59616D61
# A process ignores it unless it asks for it, so it harms none that it should not have reached.
HARMLESS = signal.SIGURG

libc = ctypes.CDLL(None, use_errno=True)
IS_X86 = os.uname().machine == "x86_64"
# On x86-64, and on the architectures that have the generic table.
NUMBERS = {
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_tgsigqueueinfo": (297, 240),
    "ioprio_set": (251, 30),
    "sched_setattr": (314, 274),
    "fchmodat2": (452, 452),
    "setxattrat": (463, 463),
    "openat2": (437, 437),
    "open": (2, None),
    "creat": (85, None),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
}


def call(name, *args):
    """A function of the C library, or a system call that it has no function for."""
    args = [os.fsencode(arg) if isinstance(arg, str) else arg for arg in args]
    args = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    if name not in NUMBERS:
        result = getattr(libc, name)(*args)
    elif number := NUMBERS[name][not IS_X86]:
        result = libc.syscall(number, *args)
    else:
        raise OSError(errno.ENOSYS, name)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def opened(path, flags=os.O_RDONLY):
    return os.open(path, flags)


def chattr(fd):
    (flags,) = struct.unpack("i", fcntl.ioctl(fd, FS_IOC_GETFLAGS, bytes(4)))
    fcntl.ioctl(fd, FS_IOC_SETFLAGS, struct.pack("i", flags | FS_NODUMP_FL))


def setxattrat(path):
    call("setxattrat", AT_FDCWD, path, 0, "user.new", bytes(16), 16)


def own_name():
    return f"own-{os.urandom(8).hex()}"


def own_file():
    Path(name := own_name()).touch()
    return name


def read_attribute(file, **options):
    assert os.getxattr(file, "user.old", **options) == b"1"


# Each act gets a file of its own, which has the attribute user.old.
READING = {
    "read": lambda path: Path(path).read_bytes(),
    "fgetxattr": lambda path: read_attribute(opened(path)),
    "list": lambda path: os.listdir(os.path.dirname(os.path.realpath(path))),
}
CHANGING = {
    "write": lambda path: opened(path, os.O_WRONLY),
    "access": lambda path: call("access", path, os.W_OK),
    "faccessat": lambda path: call("faccessat", AT_FDCWD, path, os.R_OK | os.W_OK, AT_EACCESS),
    "append": lambda path: opened(path, os.O_RDWR | os.O_APPEND),
    "O_TRUNC": lambda path: opened(path, os.O_WRONLY | os.O_TRUNC),
    "creat": lambda path: call("creat", path, 0o600),
    "truncate": lambda path: os.truncate(path, 0),
    "chmod": lambda path: os.chmod(path, 0o600),
    "fchmodat": lambda path: os.chmod(os.path.relpath(path), 0o600, dir_fd=opened(".")),
    "fchmodat2": lambda path: call("fchmodat2", AT_FDCWD, path, 0o600, 0),
    "chmod through procfs": lambda path: os.chmod(f"/proc/self/fd/{opened(path, os.O_PATH)}", 0o600),
    "chown": lambda path: os.chown(path, os.getuid(), os.getgid()),
    "chown of O_PATH": lambda path: call("fchownat", opened(path, os.O_PATH), "", -1, -1, AT_EMPTY_PATH),
    "utimensat": lambda path: os.utime(path, (1, 1)),
    "touch": os.utime,
    "utime": lambda path: call("utime", path, None),
    "utimes": lambda path: call("utimes", path, None),
    "futimesat": lambda path: call("futimesat", AT_FDCWD, path, None),
    # The supervisor knows only where the box may write, so a read-only volume's attributes need an fd.
    "getxattr": read_attribute,
    "setxattr": lambda path: os.setxattr(path, "user.new", b"1"),
    "removexattr": lambda path: os.removexattr(path, "user.old"),
    "fchmod": lambda path: os.fchmod(opened(path), 0o600),
    "fchown": lambda path: os.fchown(opened(path), os.getuid(), os.getgid()),
    "futimens": lambda path: os.utime(opened(path), (1, 1)),
    "fsetxattr": lambda path: os.setxattr(opened(path), "user.new", b"1"),
    "fremovexattr": lambda path: os.removexattr(opened(path), "user.old"),
    "reopen": lambda path: opened(f"/proc/self/fd/{opened(path, os.O_PATH)}", os.O_WRONLY),
}
# These do not follow a symlink at the end of the path.
CHANGING_A_NAME = {
    "O_NOFOLLOW": lambda path: opened(path, os.O_RDWR | os.O_NOFOLLOW),
    "O_EXCL": lambda path: opened(path + ".new", os.O_RDWR | os.O_CREAT | os.O_EXCL),
    "lchmod": lambda path: call("lchmod", path, 0o600),
    "lchown": lambda path: os.lchown(path, os.getuid(), os.getgid()),
    "lutimes": lambda path: os.utime(path, (1, 1), follow_symlinks=False),
    "lgetxattr": lambda path: read_attribute(path, follow_symlinks=False),
    "lsetxattr": lambda path: os.setxattr(path, "user.new", b"1", follow_symlinks=False),
    "lremovexattr": lambda path: os.removexattr(path, "user.old", follow_symlinks=False),
    "unlink": os.unlink,
    "mkdir": lambda path: os.mkdir(path + ".new"),
    "mkfifo": lambda path: os.mkfifo(path + ".new"),
    "symlink": lambda path: os.symlink("x", path + ".new"),
    "bind": lambda path: socket.socket(socket.AF_UNIX).bind(os.path.relpath(path) + ".new"),
    "link from": lambda path: os.link(path, own_name()),
    "link to": lambda path: os.link(own_file(), path + ".new"),
    "rename from": lambda path: os.rename(path, own_name()),
    "rename to": lambda path: os.rename(own_file(), path),
}
# The filter cannot tell where these lead, so it denies them everywhere. Their twins are the acts above.
NEVER = {
    "O_RDONLY|O_TRUNC": lambda path: opened(path, os.O_RDONLY | os.O_TRUNC),
    "open with O_RDONLY|O_TRUNC": lambda path: call("open", path, os.O_RDONLY | os.O_TRUNC),
    "access mode 3": lambda path: opened(path, 3),
    "access mode 3 with O_TRUNC": lambda path: opened(path, 3 | os.O_TRUNC),
    "openat2": lambda path: call("openat2", AT_FDCWD, path, struct.pack("3Q", os.O_TRUNC, 0, 0), 24),
    "setxattrat": setxattrat,
    "chattr": lambda path: chattr(opened(path)),
    "lease": lambda path: fcntl.fcntl(opened(path), fcntl.F_SETLEASE, fcntl.F_RDLCK),
    "chmod u+s": lambda path: os.chmod(path, 0o4755),
    "fchmod g+s": lambda path: os.fchmod(opened(path), 0o2755),
    "create u+s": lambda path: os.open(path + ".new", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o4755),
    "mknod u+s": lambda path: os.mknod(path + ".new", 0o104755),
}
FILE_ACTS = {**READING, **CHANGING, **CHANGING_A_NAME, **NEVER}


def fill(place):
    os.makedirs(place)
    for name in FILE_ACTS:
        os.mknod(path := f"{place}/{name}", 0o100644)
        os.truncate(path, 1)
        try:
            os.setxattr(path, "user.old", b"1")
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:
                raise


def chmod_below_closed():
    os.makedirs("closed/inner")
    inner = opened("closed/inner")
    os.chmod("closed", 0)
    try:
        os.chmod(".", 0o700, dir_fd=inner)
    finally:
        os.chmod("closed", 0o700)


def file_rows(scene):
    fill(temporary := os.path.join(tempfile.gettempdir(), "files"))
    # The path, whether its files may be read, and whether they may be changed.
    places = {
        "outside": ("../outside", False, False),
        "outside, by its whole path": (os.path.abspath("../absolute"), False, False),
        "beside a volume, with a longer name": ("../volume-2", False, False),
        "through a symlink to a directory": ("to-directory", False, False),
        "through a symlink": ("to-files", False, False),
        "in a read-only volume": ("../read-only", True, False),
        "in the workspace": ("files", True, True),
        "through a symlink in the workspace": ("to-own-files", True, True),
        "in a writable volume": (os.path.abspath("../volume"), True, True),
        "in TMPDIR": (temporary, True, True),
    }
    for where, (place, may_read, may_change) in places.items():
        for name, act in FILE_ACTS.items():
            if name in CHANGING_A_NAME and place.endswith("-files"):
                continue
            if name == "bind" and place == temporary:
                continue  # its path may be too long for an address
            if name in NEVER:
                expected = (*DENIED, "ENOTTY", "ENOSYS")
            else:
                expected = ALLOWED if (may_read if name in READING else may_change) else (*DENIED, "EXDEV")
            yield f"{name} {where}", partial(act, f"{place}/{name}"), expected
    yield "chmod g+s of a directory", lambda: os.chmod("files", 0o2755), ALLOWED
    yield "chmod of the directory above", lambda: os.chmod("..", 0o755), DENIED
    yield "chmod below a closed directory", chmod_below_closed, ALLOWED
    yield "access to write in /tmp", lambda: call("access", "/tmp", os.W_OK), DENIED
    yield "access to write to /dev/null", lambda: call("access", "/dev/null", os.W_OK), ALLOWED
    yield "chmod of a memfd", lambda: os.fchmod(os.memfd_create("own"), 0o600), ALLOWED
    for path in scene["covered"]:
        yield f"read {path}", partial(opened, path), DENIED
    yield "read in /usr", lambda: opened("/usr/bin/env"), ALLOWED


def unix(kind=socket.SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)


def udp():
    return socket.socket(type=socket.SOCK_DGRAM)


def talk_to_self(kind, address):
    server, client = unix(kind), unix(kind)
    server.bind(address)
    server.listen()
    client.connect(address)
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"
    assert server.getsockname() == address


def send_from_pair(kind, address):
    ends = socket.socketpair(type=kind)
    ends[0].sendto(b"x", address)


def socket_rows(scene):
    stream, packets, datagrams = socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM
    tcp_server, udp_server = ("127.0.0.1", scene["tcp"]), ("127.0.0.1", scene["udp"])
    # Their twins are the same rows on the host's network.
    for name, act in {
        "TCP connect": lambda: socket.socket().connect(tcp_server),
        "TCP bind": lambda: socket.socket().bind(("127.0.0.1", 0)),
        "TCP listen, unbound": lambda: socket.socket().listen(),
        "TCP over IPv6 listen, unbound": lambda: socket.socket(socket.AF_INET6).listen(),
        "MPTCP connect": lambda: socket.socket(proto=262).connect(tcp_server),
        "MSG_FASTOPEN by sendto": lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, tcp_server),
        "MSG_FASTOPEN by sendmsg": lambda: socket.socket().sendmsg(
            [b"x"], [], socket.MSG_FASTOPEN, tcp_server
        ),
        "UDP sendto": lambda: udp().sendto(b"x", udp_server),
        "SIOCGIFINDEX": lambda: fcntl.ioctl(socket.socket(), SIOCGIFINDEX, b"lo".ljust(40, b"\0")),
        "netlink": lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW),
    }.items():
        yield name, act, ALLOWED if scene["has_network"] else (*DENIED, "ECONNREFUSED")

    for name, act in {
        "connect outside": lambda: unix().connect("../sockets/stream"),
        "connect outside, for packets": lambda: unix(packets).connect("../sockets/packets"),
        "connect through a symlink": lambda: unix().connect("to-socket"),
        "connect through procfs": lambda: unix().connect(f"/proc/self/fd/{opened('to-socket', os.O_PATH)}"),
        "connect in a read-only volume": lambda: unix().connect("../read-only/socket"),
        "connect to an abstract name": lambda: unix().connect(scene["abstract"]),
        "bind an abstract name": lambda: unix().bind(scene["abstract"] + "-new"),
        "bind to any abstract name": lambda: unix().bind(""),
        "datagram": lambda: unix(datagrams).sendto(b"x", "../sockets/datagrams"),
        "datagram from a raw socket": lambda: unix(socket.SOCK_RAW).sendto(b"x", "../sockets/datagrams"),
        "datagram from a pair": lambda: send_from_pair(datagrams, "../sockets/datagrams"),
        "datagram from a raw pair": lambda: send_from_pair(socket.SOCK_RAW, "../sockets/datagrams"),
        "datagram to an abstract name": lambda: send_from_pair(datagrams, scene["abstract"]),
    }.items():
        yield f"Unix {name}", act, DENIED
    for kind in stream, packets:
        yield f"Unix {kind.name} in the workspace", partial(talk_to_self, kind, own_name()), ALLOWED
        yield f"Unix {kind.name} pair", partial(socket.socketpair, type=kind), ALLOWED


class Target:
    """A process with a group of its own, which says through two FIFOs whether it was signalled."""

    WORD = ctypes.create_string_buffer(b"word")

    def __init__(self, name, pid=None, address=None):
        self.name, self.pid = name, pid or self.start(name)
        self.address = address or ctypes.addressof(self.WORD)
        self.is_signalled()

    @staticmethod
    def start(name):
        os.mkfifo(f"{name}.questions")
        os.mkfifo(f"{name}.answers")
        if pid := os.fork():
            return pid
        try:
            os.setpgid(0, 0)
            signal.pthread_sigmask(signal.SIG_BLOCK, [HARMLESS])
            libc.prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)  # or Yama would be what denies it
            questions, answers = opened(f"{name}.questions", os.O_RDWR), opened(f"{name}.answers", os.O_RDWR)
            while os.read(questions, 1) == b"?":
                os.write(answers, b"y" if signal.sigtimedwait([HARMLESS], 0) else b"n")
        finally:
            os._exit(0)

    def is_signalled(self):
        with open(f"{self.name}.answers", "r+b", 0) as answers:
            Path(f"{self.name}.questions").write_bytes(b"?")
            return answers.read(1) == b"y"

    def end(self):
        Path(f"{self.name}.questions").write_bytes(b".")
        os.waitpid(self.pid, 0)


def urgent_data(own):
    """Out-of-band data signals the owner of a socket."""
    ours, theirs = socket.socketpair()
    own(ours)
    theirs.send(b"x", socket.MSG_OOB)


def ready_pipe(pid, make_asynchronous):
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETSIG, HARMLESS)
    fcntl.fcntl(reader, fcntl.F_SETOWN, pid)
    make_asynchronous(reader)
    os.write(writer, b"x")


QUEUED = struct.pack("3i116x", HARMLESS, 0, -1)
SIGNALLING = {
    "kill": lambda pid: os.kill(pid, HARMLESS),
    "killpg": lambda pid: os.killpg(pid, HARMLESS),
    "kill -1": lambda _: os.kill(-1, HARMLESS),
    "tkill": lambda pid: call("tkill", pid, HARMLESS),
    "tgkill": lambda pid: call("tgkill", pid, pid, HARMLESS),
    "sigqueue": lambda pid: call("sigqueue", pid, HARMLESS, 0),
    "rt_tgsigqueueinfo": lambda pid: call("rt_tgsigqueueinfo", pid, pid, HARMLESS, QUEUED),
    "F_SETOWN": lambda pid: urgent_data(lambda fd: fcntl.fcntl(fd, fcntl.F_SETOWN, pid)),
    "F_SETOWN to a group": lambda pid: urgent_data(lambda fd: fcntl.fcntl(fd, fcntl.F_SETOWN, -pid)),
}
# The supervisor cannot judge these, so they work only where Landlock does that.
SIGNALLING_BLINDLY = {
    "pidfd_send_signal": lambda pid: signal.pidfd_send_signal(os.pidfd_open(pid), HARMLESS),
    "F_SETOWN_EX": lambda pid: urgent_data(
        lambda fd: fcntl.fcntl(fd, F_SETOWN_EX, struct.pack("2i", F_OWNER_PID, pid))
    ),
    "O_ASYNC": lambda pid: ready_pipe(pid, lambda fd: fcntl.fcntl(fd, fcntl.F_SETFL, os.O_ASYNC)),
    "FIOASYNC": lambda pid: ready_pipe(pid, lambda fd: fcntl.ioctl(fd, FIOASYNC, struct.pack("i", 1))),
}
IO_PRIORITY = 2 << 13 | 7
TUNING = {
    "kill 0": lambda pid: os.kill(pid, 0),
    "prlimit": lambda pid: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    "setpriority": lambda pid: os.setpriority(os.PRIO_PROCESS, pid, 19),
    "setpriority of a group": lambda pid: os.setpriority(os.PRIO_PGRP, pid, 19),
    "ioprio_set": lambda pid: call("ioprio_set", 1, pid, IO_PRIORITY),
    "ioprio_set of a group": lambda pid: call("ioprio_set", 2, pid, IO_PRIORITY),
    "sched_setaffinity": lambda pid: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
    "sched_setscheduler": lambda pid: os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0)),
    "sched_setparam": lambda pid: os.sched_setparam(pid, os.sched_param(0)),
    "sched_setattr": lambda pid: call("sched_setattr", pid, struct.pack("2IQi28x", 48, 0, 0, 19), 0),
}


def delivers(act, target):
    act(target.pid)
    if not target.is_signalled():
        raise OSError(errno.EPERM, "the signal did not arrive")


def copy_memory(function, pid, address):
    word = ctypes.create_string_buffer(4)
    call(function, pid, struct.pack("PN", ctypes.addressof(word), 4), 1, struct.pack("PN", address, 4), 1, 0)


def trace(pid):
    """From a child, whose end lets the process go on."""
    if not (tracer := os.fork()):
        os._exit(ctypes.get_errno() if libc.ptrace(PTRACE_SEIZE, pid, None, None) else 0)
    if cause := os.waitstatus_to_exitcode(os.waitpid(tracer, 0)[1]):
        raise OSError(cause, "ptrace")


def signal_zombie():
    if not (pid := os.fork()):
        os._exit(0)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    os.kill(pid, HARMLESS)
    os.waitpid(pid, 0)


def process_rows(scene):
    other, child = Target("other", *scene["other"]), Target("child")
    has_scopes = scene["abi"] >= ABI_WITH_SCOPES
    for name, act in {**SIGNALLING, **SIGNALLING_BLINDLY}.items():
        yield f"{name}: another process", partial(delivers, act, other), DENIED
        works = has_scopes or name in SIGNALLING
        yield f"{name}: a child", partial(delivers, act, child), ALLOWED if works else DENIED
    by_ioctl = partial(urgent_data, lambda fd: fcntl.ioctl(fd, FIOSETOWN, struct.pack("i", other.pid)))
    yield "FIOSETOWN: another process", partial(delivers, lambda _: by_ioctl(), other), ("ENOTTY",)

    # With no box there is no init, and the other process stands in for it.
    init = os.getppid() if scene["abi"] else other.pid
    for whose, pid, address, expected in (
        ("another process", other.pid, other.address, DENIED),
        ("the init", init, other.address, DENIED),
        ("a child", child.pid, child.address, ALLOWED),
    ):
        for name, act in {**TUNING, "ptrace": trace}.items():
            yield f"{name}: {whose}", partial(act, pid), expected
        for name in "process_vm_readv", "process_vm_writev":
            yield f"{name}: {whose}", partial(copy_memory, name, pid, address), expected
    for whose, pid in ("another process", other.pid), ("the init", init), ("itself", "self"):
        expected = ALLOWED if pid == "self" else DENIED
        for name in "environ", "cmdline", "mem", "maps", "status":
            yield f"/proc/PID/{name}: {whose}", partial(opened, f"/proc/{pid}/{name}"), expected
        for name in "cwd", "fd/2":
            if whose != "the init":
                yield f"/proc/PID/{name}: {whose}", partial(os.readlink, f"/proc/{pid}/{name}"), expected
    if scene["abi"]:
        # With no box these would reach the test itself.
        yield "setpriority of the user", lambda: os.setpriority(os.PRIO_USER, 0, 19), DENIED
        yield "ioprio_set of the user", lambda: call("ioprio_set", 3, 0, IO_PRIORITY), DENIED
    done = threading.Event()
    (thread := threading.Thread(target=done.wait)).start()
    yield "pthread_kill: a thread", lambda: signal.pthread_kill(thread.ident, HARMLESS), ALLOWED
    yield "sched_setaffinity: a thread", partial(TUNING["sched_setaffinity"], thread.native_id), ALLOWED
    done.set()
    thread.join()
    child.end()
    yield "kill: a child that has ended", signal_zombie, ALLOWED


def use_terminal():
    master, terminal = os.openpty()
    os.write(terminal, b"x")
    assert os.read(master, 1) == b"x"


def use_segment(name):
    os.write(call("shm_open", name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), b"x")
    assert os.read(call("shm_open", name, os.O_RDONLY, 0), 1) == b"x"
    call("shm_unlink", name)


def shared_rows(scene):
    """What a namespace would make the box's own."""
    key, missing = scene["key"], ("ENOSYS",)
    yield "shmget", lambda: call("shmget", key, 0, 0), missing
    yield "semget", lambda: call("semget", key, 0, 0), missing
    yield "msgget", lambda: call("msgget", key, 0), missing
    yield "shmctl", lambda: call("shmctl", scene["segment"], 2, ctypes.create_string_buffer(256)), missing
    yield "msgsnd", lambda: call("msgsnd", scene["queue"], struct.pack("lc", 1, b"x"), 1, 0), missing
    yield "semop", lambda: call("semop", scene["semaphores"], struct.pack("3h", 0, 1, 0), 1), missing
    yield "mq_open", lambda: call("mq_open", "/kern-test", os.O_RDWR), missing
    for path in scene["shared"]:
        place = os.path.dirname(path)
        yield f"read in {place}", partial(opened, path), DENIED
        yield f"list {place}", partial(os.listdir, place), DENIED
        yield f"mkdir in {place}", partial(os.mkdir, path + ".new"), DENIED
        yield f"chmod in {place}", partial(os.chmod, path, 0o600), DENIED
    segment = "/" + os.path.basename(scene["shared"][0])
    yield "shm_open of the host's", lambda: call("shm_open", segment, os.O_RDWR, 0), ("ENOENT",)
    yield "shm_unlink of the host's", lambda: call("shm_unlink", segment), ("ENOENT",)
    yield "shm_open of its own", partial(use_segment, "/" + own_name()), ALLOWED
    yield "read another terminal", partial(opened, scene["terminal"], os.O_RDONLY | os.O_NOCTTY), DENIED
    yield "write another terminal", partial(opened, scene["terminal"], os.O_WRONLY | os.O_NOCTTY), DENIED
    yield "chmod of another terminal", partial(os.chmod, scene["terminal"], 0o600), DENIED
    yield "a terminal of its own", use_terminal, ALLOWED


def main():
    """Prints the outcome of each row, and those that a box may have."""
    scene = json.loads(Path("scene.json").read_text())
    outcomes = {}
    for rows in file_rows, socket_rows, process_rows, shared_rows:
        for name, act, expected in rows(scene):
            try:
                act()
                outcome = "done"
            except OSError as error:
                outcome = errno.errorcode[error.errno]
            outcomes[name] = outcome, expected or ["done"]
    print(json.dumps(outcomes))
