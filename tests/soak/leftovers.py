"""What a run may leave behind. A worker is a subreaper with one job at a time, so all of it is that job's."""

import contextlib
import ctypes
import os
import select
import signal
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
PATIENCE = 60


def become_subreaper():
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children(pid):
    found = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return found


def descendants(pid):
    return [below for child in children(pid) for below in (child, *descendants(child))]


def command_line(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ").strip()
    return ""


def kill_descendant(pid):
    """By a pidfd, as the process may end at any moment and its number go to another. It waits for
    the end."""
    with contextlib.suppress(OSError), open(os.pidfd_open(pid)) as handle:
        if pid in descendants(os.getpid()):
            signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
            select.select([handle], [], [], 1)


def any_child():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        return True
    return False


def processes(at_once):
    """Once kern has ended by itself, all are gone `at_once`. If it was killed, they have to notice first."""
    give_up = time.monotonic() + (0 if at_once else PATIENCE)
    while any_child() and time.monotonic() < give_up:
        time.sleep(0.002)
    left = [f"process left: {command_line(pid)}" for pid in descendants(os.getpid())]
    while any_child():
        for pid in descendants(os.getpid()):
            kill_descendant(pid)
        time.sleep(0.002)
    return left


def make_cgroups(name):
    """Cgroups beneath this process's own, where the host has v1 and lets it. Other runs on the machine then
    neither show among a worker's leftovers nor clear them away."""
    made = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller in ("memory", "pids"):
            with contextlib.suppress(OSError):
                (directory := Path(f"/sys/fs/cgroup/{controller}/{path}/{name}")).mkdir()
                made.append(directory)
    return made


def cgroups(parents):
    left = [path for parent in parents for path in parent.iterdir() if path.is_dir()]
    for path in left:
        path.rmdir()
    return [f"cgroup left: {path}" for path in left]


def abandoned_cgroups():
    """Anywhere on the host: those of this user whose maker is gone."""
    found = set()
    for parent, names, _ in os.walk("/sys/fs/cgroup"):
        for name in names:
            words = name.split("-")
            if words[0] == "kern" and len(words) == 3 and not os.path.exists(f"/proc/{words[1]}"):
                with contextlib.suppress(FileNotFoundError):
                    found |= (
                        {f"{parent}/{name}"} if os.stat(f"{parent}/{name}").st_uid == os.getuid() else set()
                    )
    return found


def mounts(scratch):
    """kern mounts over /dev, and otherwise only below what it is given."""
    points = [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    return sorted(point for point in points if point.startswith(("/dev", str(scratch))))


def files(top):
    return {str(Path(parent, name)) for parent, dirs, names in os.walk(top) for name in dirs + names}
