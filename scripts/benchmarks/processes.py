"""Finding kern's processes, and reading what they use."""

import contextlib
from pathlib import Path


def descendants(pid: int) -> list[Path]:
    """The /proc directories of `pid` and of every process below it."""
    found = [Path(f"/proc/{pid}")]
    for task in found[0].glob("task/*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in (task / "children").read_text().split():
                found += descendants(int(child))
    return found


def kern_processes(pid: int) -> list[Path]:
    """Those of kern from `pid` down, without the client and the programs."""
    found = []
    for process in descendants(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (process / "comm").read_text().startswith("kern"):
                found.append(process)
    if not found:
        raise SystemExit(f"no process of kern runs at or below {pid}, so there is nothing to measure")
    return found


def status_mib(process: Path, key: str) -> float:
    """A size from /proc/PID/status. A process that has ended holds no memory, and lists no sizes."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for line in (process / "status").read_text().splitlines():
            if line.startswith(f"{key}:"):
                return int(line.split()[1]) / 1024
    return 0


def is_template(process: Path) -> bool:
    """Of the interpreters in boxes, only a template has a capability."""
    status = (process / "status").read_text()
    return "Name:\tpython" in status and "CapAmb:\t0000000000000000" not in status


def cpu_seconds(process: Path) -> float:
    return sum(int(task.read_text().split()[0]) for task in process.glob("task/*/schedstat")) / 1e9
