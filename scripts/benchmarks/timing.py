"""Running, timing and reporting commands."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence

Command = Sequence[str]
Job = Callable[[], object]

# The guest has no registry, and does not use this image.
PYTHON = os.environ.get("REGISTRY", "") + "/kern/python"
QUIET = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]


def spawn(command: Command) -> int:
    return os.posix_spawnp(command[0], list(command), os.environ, file_actions=QUIET)


def check(status: int, command: Command, expected: int = 0) -> None:
    code = os.waitstatus_to_exitcode(status)
    if code != expected:
        raise SystemExit(f"exit code {code} from: {' '.join(command)}")


def run(command: Command, expected: int = 0) -> None:
    check(os.waitpid(spawn(command), 0)[1], command, expected)


def runner(command: Command, expected: int = 0) -> Job:
    return lambda: run(command, expected)


def output(script: str) -> str:
    return subprocess.check_output(["sh", "-ec", script], text=True).strip()


def stored_image() -> str:
    """The root of the Python image, once it is in the store and its bytecode job has ended."""
    image = output(f"kern pull -q {PYTHON} | kern unpack")
    run(["kern", "run", PYTHON, "/bin/true"])
    run(["flock", f"{image}/image.json", "true"])
    run(["flock", f"{image}/boot", "true"])
    return f"{image}/rootfs"


def bubblewrap(root: str) -> Command:
    """The peer of a start."""
    isolation = ["--unshare-all", "--die-with-parent", "--new-session"]
    mounts = ["--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    return ["bwrap", *isolation, *mounts, "/bin/true"]


def take_turns(rounds: int, *jobs: Job, between: Job = lambda: None) -> list[float]:
    """The median milliseconds of each job. Each round starts with another, so none always follows the same."""
    times: list[list[float]] = [[] for _ in jobs]
    for turn in range(rounds):
        for offset in range(len(jobs)):
            index = (turn + offset) % len(jobs)
            between()
            began = time.perf_counter()
            jobs[index]()
            times[index].append((time.perf_counter() - began) * 1000)
    return [statistics.median(own) for own in times]


def sustained(rounds: int, seconds: float, *jobs: Job) -> list[float]:
    """The milliseconds that each job takes when it is repeated with no pause, so that work between calls counts.

    The jobs take turns at runs of so many seconds. A run gives a mean, and the result is the median of those.
    """
    means: list[list[float]] = [[] for _ in jobs]
    for job in jobs:
        job()
    for _ in range(rounds):
        for job, own in zip(jobs, means):
            # The kernel frees a box's namespaces later, which must not slow the job whose turn is next.
            time.sleep(0.1)
            count, began = 0, time.perf_counter()
            while time.perf_counter() - began < seconds:
                job()
                count += 1
            own.append((time.perf_counter() - began) * 1000 / count)
    return [statistics.median(own) for own in means]


def row(what: str, figure: str, peer: str = "", target: str = "", met: bool = True) -> None:
    """Prints a line for table.py. The page may show any row without the others, so `what` must stand alone."""
    found = {"what": what, "peer": peer, "root": os.getuid() == 0, "figure": figure}
    print(json.dumps(found | {"missed": "" if met else target}), flush=True)


def ratio_row(what: str, own: float, peer_name: str, peer: float, most: float | None = None) -> None:
    ratio = own / peer
    row(
        what,
        f"{own:.1f} ms ({ratio:.2f}×)",
        peer_name,
        f"at most {most:.2g}×" if most else "",
        ratio <= (most or 0),
    )


def bound_row(what: str, value: float, unit: str, most: float) -> None:
    row(
        what, f"{value:.{2 if most >= 0.1 else 4}f} {unit}", target=f"under {most:g} {unit}", met=value < most
    )
