"""Runs a command under ptrace and fails one system call of one of its processes.

strace counts its "when=N" in each process, so the first one to get there hides the Nth call of the rest.
"""

import collections
import contextlib
import ctypes
import functools
import os
import signal
import time
from typing import NamedTuple

TRACEME, CONT, GETREGS, SETREGS, DETACH, SYSCALL = 0, 7, 12, 13, 17, 24
SETOPTIONS, GETEVENTMSG, GET_SYSCALL_INFO = 0x4200, 0x4201, 0x420E
OPTIONS = 0x10001F  # EXITKILL, and TRACESYSGOOD, FORK, VFORK, CLONE and EXEC
FORK_EVENTS, EXEC_EVENT, ENTRY, WALL = (1, 2, 3), 4, 1, 0x40000000
RAX, RDI, ORIG_RAX, SYS_CLOSE = 10, 14, 15, 3  # x86-64
PATIENCE = 60
# How long the program is held at its exec, so that the calls that serve its last reports are listed too.
SETTLE = 0.1

libc = ctypes.CDLL(None)
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
libseccomp = ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p


class Call(NamedTuple):
    process: str  # "0" is the command, and "0.1" the second process or thread that it starts
    name: str
    nth: int

    def __str__(self):
        return f"{self.name}#{self.nth} in {self.process}"


@functools.cache
def syscall_name(number):
    return (libseccomp.seccomp_syscall_resolve_num_arch(0, number) or b"%d" % number).decode()


def named_path(pid, arguments):
    """What a call was about, for the report."""
    with contextlib.suppress(OSError, ValueError, OverflowError), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        if arguments[0] < 1024 and arguments[1] < 1 << 16:
            return os.readlink(f"/proc/{pid}/fd/{arguments[0]}")
        memory.seek(next((word for word in arguments[:2] if word >> 32 and not word >> 48), 0))
        text = memory.read(80).partition(b"\0")[0].decode()
        return text if text.isprintable() else ""
    return ""


class Trace:
    """With no `target`, `calls` gets the first argument of each call that comes before the last of the
    command's `programs`. Those are not traced: `inspect` gets the pid of each when it has been exec'd and has
    not yet run, and `found` has the results. `victim` is the pid whose call was failed, if it came to that."""

    def __init__(self, inspect, programs, target=None, error=0):
        self.inspect, self.programs, self.target, self.error = inspect, programs, target, error
        self.calls, self.victim, self.about, self.found, self.status = {}, None, "", [], None
        self.names, self.children, self.counts = {}, collections.Counter(), collections.Counter()
        self.pythons = set()
        self.newborn, self.early, self.saved, self.held, self.listing = set(), set(), None, None, not target

    def run(self, argv, prepare):
        top = os.fork()
        if not top:
            try:
                prepare()
                libc.ptrace(TRACEME, 0, 0, 0)
                os.execvp(argv[0], argv)
            finally:
                os._exit(127)
        os.waitpid(top, 0)
        libc.ptrace(SETOPTIONS, top, 0, OPTIONS)
        self.names[top] = "0"
        self.resume(top)
        signal.signal(signal.SIGALRM, self.give_up)
        signal.alarm(PATIENCE)
        with contextlib.suppress(ChildProcessError):
            while True:
                self.step(top)
        signal.alarm(0)
        return self

    def give_up(self, *_):
        self.status = "hung"
        for pid in self.names:
            os.kill(pid, signal.SIGKILL)

    def resume(self, pid, deliver=0):
        watching = self.listing or self.saved or (self.target and not self.victim)
        libc.ptrace(SYSCALL if watching else CONT, pid, 0, deliver)

    def step(self, top):
        if self.held and time.monotonic() > self.held[1]:
            libc.ptrace(DETACH, self.held[0], 0, 0)
            self.held, self.listing = None, False
        pid, status = os.waitpid(-1, WALL | (os.WNOHANG if self.held else 0))
        if not pid:
            time.sleep(0.001)
        elif not os.WIFSTOPPED(status):
            self.names.pop(pid, None)
            if pid == top and self.status is None:
                self.status = os.waitstatus_to_exitcode(status)
        elif pid not in self.names:
            self.early.add(pid)  # it waits for its parent's event, which names it
        elif status >> 16 == EXEC_EVENT:
            self.at_exec(pid)
        elif status >> 16 in FORK_EVENTS:
            self.adopt(pid)
            self.resume(pid)
        elif os.WSTOPSIG(status) == signal.SIGTRAP | 0x80:
            self.at_syscall(pid)
            self.resume(pid)
        else:
            self.resume(pid, 0 if pid in self.newborn else os.WSTOPSIG(status))
            self.newborn.discard(pid)

    def at_exec(self, pid):
        if self.is_new_init(pid):
            self.resume(pid)
            return
        if self.is_python(pid):
            self.pythons.add(self.names[pid])
            self.resume(pid)
            return
        if found := self.inspect_unless_killed(pid):
            self.found.append(found)
        del self.names[pid]
        if self.listing and len(self.found) == self.programs:
            self.held = pid, time.monotonic() + SETTLE
        else:
            libc.ptrace(DETACH, pid, 0, 0)

    def is_new_init(self, pid):
        """Under Landlock, a template execs one for each child."""
        with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline") as words:
            return words.read().startswith("kern-init\0")
        return False

    def is_python(self, pid):
        """A template, or a cell's interpreter. It is traced on, as the program comes only after it."""
        with contextlib.suppress(OSError), open(f"/proc/{pid}/comm") as name:
            return name.read() == "python3\n"
        return False

    def inspect_unless_killed(self, pid):
        """kern may kill the box while it is looked at. Then the program never runs, and /proc shows ruins."""

        def still_stopped():
            return libc.ptrace(GETEVENTMSG, pid, 0, ctypes.byref(ctypes.c_ulong())) == 0

        try:
            found = self.inspect(pid)
        except (OSError, KeyError):
            if still_stopped():
                raise
            return None
        return found if still_stopped() else None

    def adopt(self, parent):
        message = ctypes.c_ulong()
        if libc.ptrace(GETEVENTMSG, parent, 0, ctypes.addressof(message)) < 0:
            return
        self.names[message.value] = f"{self.names[parent]}.{self.children[parent]}"
        self.children[parent] += 1
        if message.value in self.early:
            self.resume(message.value)
        else:
            self.newborn.add(message.value)

    def at_syscall(self, pid):
        if self.saved and self.saved[0] == pid:
            self.saved[1][RAX] = -self.error
            libc.ptrace(SETREGS, pid, 0, self.saved[1])
            self.saved = None
            return
        info = (ctypes.c_uint64 * 11)()
        if libc.ptrace(GET_SYSCALL_INFO, pid, ctypes.sizeof(info), info) <= 0 or info[0] & 0xFF != ENTRY:
            return
        key = self.names[pid], syscall_name(info[3])
        self.counts[key] += 1
        call = Call(*key, self.counts[key])
        if self.listing:
            self.calls[call] = info[4]
        if call == self.target:
            self.victim, self.about = pid, named_path(pid, info[4:])
            registers = (ctypes.c_int64 * 27)()
            libc.ptrace(GETREGS, pid, 0, registers)
            self.saved = pid, type(registers)(*registers)
            # close(-1) stands in for the call, as every filter of kern's lets it pass.
            registers[ORIG_RAX], registers[RDI] = SYS_CLOSE, -1
            libc.ptrace(SETREGS, pid, 0, registers)
