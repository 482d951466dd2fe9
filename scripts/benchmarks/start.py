"""Starting boxes, and what a running one costs."""

import os
import signal
import time
from pathlib import Path

from processes import kern_processes
from timing import (
    PYTHON,
    Command,
    bound_row,
    bubblewrap,
    check,
    ratio_row,
    runner,
    spawn,
    stored_image,
    take_turns,
)


def many(command: Command, total: int = 200, at_once: int = 8) -> None:
    for started in range(total + at_once):
        if started >= at_once:
            check(os.wait()[1], command)
        if started < total:
            spawn(command)


def pss_mib(processes: list[Path]) -> float:
    """PID 1 is closed to an ordinary user, and is then counted as the mean of the others."""
    # The keeper has no memory of its own, and shows the supervisor's.
    processes = [process for process in processes if (process / "comm").read_text() != "kern-keeper\n"]
    sizes = []
    for process in processes:
        try:
            sizes.append(int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0]))
        except PermissionError:
            continue
    return sum(sizes) / len(sizes) * len(processes) / 1024


def cpu_seconds(processes: list[Path]) -> float:
    tasks = [task for process in processes for task in process.glob("task/*")]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def idle_boxes(count: int) -> tuple[float, float]:
    """The MiB of PSS and the percent of a core that kern takes for each of so many sleeping boxes."""
    boxes = [
        spawn(["kern", "run", "-v", f"{os.environ['TMPDIR']}:/w", PYTHON, "sleep", "20"])
        for _ in range(count)
    ]
    time.sleep(1)
    processes = [process for box in boxes for process in kern_processes(box)]
    before, began = cpu_seconds(processes), time.monotonic()
    time.sleep(3)
    share = (cpu_seconds(processes) - before) / (time.monotonic() - began)
    memory = pss_mib(processes)
    for box in boxes:
        os.kill(box, signal.SIGTERM)
        os.waitpid(box, 0)
    return memory / count, 100 * share / count


def bench() -> None:
    kern, bwrap = ["kern", "run", PYTHON, "/bin/true"], bubblewrap(stored_image())
    own, on_host, peer = take_turns(
        400, runner(kern), runner(["kern", "run", "host", "/bin/true"]), runner(bwrap)
    )
    ratio_row("`kern run IMAGE /bin/true`", own, "bubblewrap", peer, 0.8)
    ratio_row("`kern run host /bin/true`", on_host, "bubblewrap", peer)
    own, peer = take_turns(7, lambda: many(kern), lambda: many(bwrap), between=lambda: time.sleep(0.5))
    ratio_row("200 boxes, 8 at a time", own, "bubblewrap", peer, 1)

    spin = ["kern", "run", "--timeout", "0.2", PYTHON, "sh", "-c", "while :; do :; done"]
    late = max(take_turns(1, runner(spin, 137))[0] for _ in range(15)) - 200
    bound_row("overrun of a 200 ms deadline, worst of 15", late, "ms", 20)
    memory, cpu = idle_boxes(1)
    bound_row("kern's memory (PSS) for one box", memory, "MiB", 1)
    bound_row("kern's memory (PSS) for each of 8 boxes", idle_boxes(8)[0], "MiB", 1)
    bound_row("CPU use of an idle box", cpu, "%", 1)
