"""Running, timing and reporting commands."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence

Command = Sequence[str]
Job = Callable[[], object]

PYTHON = os.environ["REGISTRY"] + "/kern/python"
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


def header() -> None:
    print("| what | kern | peer | result | target |\n|---|---|---|---|---|", flush=True)


def row(what: str, own: str, peer: str, result: str, target: str = "", met: bool = True) -> None:
    verdict = target and f"{target}: {'met' if met else 'MISSED'}"
    print(f"| {what} | {own} | {peer} | {result} | {verdict} |", flush=True)


def ratio_row(what: str, own: float, peer_name: str, peer: float, most: float | None = None) -> None:
    ratio = own / peer
    target = "" if most is None else f"at most {most:.2g}×"
    row(what, f"{own:.1f} ms", f"{peer_name}, {peer:.1f} ms", f"{ratio:.2f}×", target, ratio <= (most or 0))


def bound_row(what: str, value: float, unit: str, most: float) -> None:
    row(what, f"{value:.2f} {unit}", "", "", f"under {most:g} {unit}", value < most)
