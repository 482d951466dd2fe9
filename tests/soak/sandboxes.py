"""One sandbox that is used over connections, outlives its processes, and does not grow."""

import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cells
import kills
import leftovers
import talks
from client import Cell, Ended, Wrong, require

CONNECTIONS = 5
SETTINGS = {"image": "host", "memory_mb": 48, "timeout_s": 50, "concurrency": None}
# How many fds the boxes that wait or are being closed can account for, and how many KiB the allocator can.
FD_SLACK, MEMORY_SLACK = 16, 128
# Otherwise glibc keeps as much as the largest buffers ever took, which is a matter of timing.
PROMPT_FREEING = {"MALLOC_MMAP_THRESHOLD_": "16384", "MALLOC_TRIM_THRESHOLD_": "0", "MALLOC_TOP_PAD_": "0"}


def kill_supervisor(cell):
    if pid := cell.supervisor():
        leftovers.kill_descendant(pid)


def hold(cell, talk, kill):
    """Returns what went wrong."""
    try:
        with cell.connect() as stream:
            talk(stream, talks.expecting(cells.ENDINGS_AFTER.get(kill, ())))
    except (Ended, ConnectionError, FileNotFoundError) as error:
        return [] if kill in kills.FATAL else [f"{talk.__name__}: the connection ended: {error!r}"]
    except (Wrong, TimeoutError) as error:
        return [f"{talk.__name__}: {error}"]
    return []


def converse(cell, chosen, kill=None, disturb=lambda: None):
    with ThreadPoolExecutor(len(chosen)) as threads:
        held = [threads.submit(hold, cell, talk, kill) for talk in chosen]
        with kills.at_a_random_moment("connections", kill, disturb):
            return [line for future in held for line in future.result()]


def shell(cell, code):
    with cell.connect() as stream:
        verdict = stream.ask({"language": "sh", "code": code})
    talks.expecting()(verdict, (None, 0))
    return verdict["output"]


def resume(old, settings, kill):
    """The supervisor keeps the workspace for as long as the old stream is held."""
    status = old.process.wait(leftovers.PATIENCE)
    require(status == (143 if kill == "SIGTERM" else -signal.SIGKILL), f"exit {status}")
    new = Cell(settings | {"resume": old.ready["resume"]})
    old.close()
    return new


def close(cell):
    status = cell.close()
    require(status == 0, f"exit {status}")
    require(not os.path.exists(cell.ready["workspace"]), "the workspace outlasts the stream")


def connections(kill):
    settings = SETTINGS | random.choice(({}, {"prewarm": 1}, {"egress_allow": ["a.example"]}))
    cell, kept = Cell(settings), f"{random.random()}\n"
    shell(cell, f"printf '{kept}' >kept")

    def disturb():
        if kill == "SIGKILL to a stage" and random.random() < 0.5:
            kill_supervisor(cell)
        else:
            kills.KILLS[kill](cell.process)

    yield from converse(cell, random.choices(talks.TALKS, k=CONNECTIONS), kill, disturb)
    if kill in kills.FATAL:
        cell = resume(cell, settings, kill)
    require(shell(cell, "cat kept") == kept, "the workspace has lost a file")
    close(cell)


def holdings(cell):
    """The fds and the KiB of kern-cell and of its supervisor, and the number of processes."""
    found = {"processes": len(leftovers.descendants(cell.process.pid))}
    for name, pid in (("kern-cell", cell.process.pid), ("kern-supervisor", cell.supervisor())):
        found[f"fds of {name}"] = len(os.listdir(f"/proc/{pid}/fd"))
        memory = Path(f"/proc/{pid}/smaps_rollup").read_text()
        found[f"KiB of {name}"] = int(memory.partition("Anonymous:")[2].split()[0])
    return found


def grown(before, after):
    slack = {"processes": 4, "fds": FD_SLACK, "KiB": MEMORY_SLACK}
    return [
        f"the {name} grew from {before[name]} to {after[name]}"
        for name in before
        if after[name] > before[name] + slack[name.split()[0]]
    ]


def long_life(rounds):
    """The first rounds take the heaps to the size that this work needs."""
    cell = Cell(SETTINGS | {"egress_allow": ["a.example"]}, PROMPT_FREEING)
    samples = []
    for _ in range(2 * rounds):
        for talk in talks.TALKS:
            yield from hold(cell, talk, None)
        shell(cell, "true")
        samples.append(holdings(cell))
    before = {name: max(sample[name] for sample in samples[:rounds]) for name in samples[0]}
    give_up = time.monotonic() + 5
    while (growth := grown(before, holdings(cell))) and time.monotonic() < give_up:
        time.sleep(0.1)
    yield from growth
    close(cell)


def checked(steps):
    """Returns what went wrong."""
    wrong = []
    try:
        wrong.extend(steps)
    except (Wrong, Ended, OSError, subprocess.TimeoutExpired) as error:
        wrong.append(repr(error))
    return wrong


def run(_name, _image, kill):
    """Returns about how many boxes that was, an exit code, and what went wrong."""
    return CONNECTIONS + 2, -signal.SIGKILL if kill in kills.FATAL else 0, checked(connections(kill))


def run_long(boxes):
    rounds = max(10, boxes // (2 * len(talks.TALKS)))
    return 2 * rounds * len(talks.TALKS), 0, checked(long_life(rounds))
