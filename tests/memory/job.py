"""usage: job.py SECONDS KIND=MIB...

Takes memory in each of those ways, and holds it for so long.
"""

import contextlib
import fcntl
import mmap
import os
import resource
import socket
import subprocess
import sys
import time

MIB = 1 << 20
PIECE = b"x" * MIB
MADV_FREE = 8
held = []


def fill(file, size):
    for _ in range(size):
        file.write(PIECE)
    held.append(file)
    return file


def heap(size):
    held.append(PIECE * size)


def tmp(size):
    fill(open(f"/tmp/{len(held)}", "wb", 0), size)  # noqa: SIM115 - it is held


def mapped_tmp(size):
    file = open(f"/tmp/{len(held)}", "w+b", 0)  # noqa: SIM115 - it is held
    file.truncate(size * MIB)
    fill(mmap.mmap(file.fileno(), 0), size)


def shared(size):
    fill(mmap.mmap(-1, size * MIB), size)


def memfd(size):
    fill(os.fdopen(os.memfd_create("held"), "wb", 0), size)


def pipes(size):
    left = size * MIB
    while left > 0:
        ends = os.pipe2(os.O_NONBLOCK)
        with contextlib.suppress(PermissionError):  # the user's pipes are over their allowance
            fcntl.fcntl(ends[1], fcntl.F_SETPIPE_SZ, MIB)
        left -= os.write(ends[1], PIECE)
        os.close(ends[1])


def sockets(size):
    left = size * MIB
    while left > 0:
        ends = socket.socketpair()
        held.append(ends)
        left -= sum(end.send(PIECE[: min(left, MIB)], socket.MSG_DONTWAIT) for end in ends)


def worker(size):
    ready, tell = os.pipe()
    if not os.fork():
        heap(size)
        os.write(tell, b"1")
        time.sleep(60)
        os._exit(0)
    os.read(ready, 1)


# These take none.


def given_up(size):
    for _ in range(size // 8):
        fill(mmap.mmap(-1, 8 * MIB, flags=mmap.MAP_PRIVATE), 8).madvise(MADV_FREE)


def spawns(count):
    for _ in range(count):
        subprocess.run(["true"], check=True)


def forks(count):
    for _ in range(count):
        if not os.fork():
            time.sleep(60)
            os._exit(0)


resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
for step in sys.argv[2:]:
    kind, amount = step.split("=")
    globals()[kind](int(amount))
time.sleep(float(sys.argv[1]))
