"""Many calls at once, and large requests."""

import json
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kern_sandbox as kern
from processes import kern_processes, status_mib
from timing import PYTHON, bound_row, row, stored_image

CALLS, ROUNDS = 64, 3
BUSY = "import time\nend = time.process_time() + 0.05\nwhile time.process_time() < end: pass"
ASLEEP = "import time; time.sleep(1)"
MOST_MIB = 32


def at_once(code: str, timeout_s: float) -> tuple[float, int]:
    """The seconds of the slowest round, and the timeouts of all. Each round has a new sandbox."""
    spans, timeouts = [], 0
    # Without this, the first boxes would take the cores from the thread that starts the others.
    together = threading.Barrier(CALLS)

    def call(sandbox: kern.Sandbox) -> kern.ExecutionResult:
        together.wait()
        return sandbox.run_code(code)

    for _ in range(ROUNDS):
        with kern.Sandbox(PYTHON, timeout_s=timeout_s) as sandbox, ThreadPoolExecutor(CALLS) as threads:
            began = time.perf_counter()
            results = list(threads.map(call, [sandbox] * CALLS))
            spans.append(time.perf_counter() - began)
        for result in results:
            if result.fault and result.fault.type == "timeout":
                timeouts += 1
            elif not result:
                raise SystemExit(f"wrong result of one of {CALLS} calls at once: {result}")
    return max(spans), timeouts


def bench_at_once() -> None:
    stored_image()
    span, timeouts = at_once(BUSY, 2)
    what = f"{CALLS} calls at once, each with 50 ms of CPU and a 2 s deadline"
    row(what, f"{span:.2f} s, {timeouts} timeouts", target="no timeouts", met=not timeouts)
    span, _ = at_once(ASLEEP, 30)
    bound_row(f"{CALLS} calls at once that each sleep a second", span, "s", 2)


def peak_mib(pid: int) -> float:
    """The highest peak among kern's processes from `pid` down, so that memory cannot hide in another."""
    return max(status_mib(process, "VmHWM") for process in kern_processes(pid))


def growth_for(sandbox: kern.Sandbox, stdin: str | bytes) -> float:
    """The MiB by which this process, which holds `stdin` already, grows at its peak while it sends that."""
    myself = Path("/proc/self")
    # This resets the peak to the present size.
    (myself / "clear_refs").write_text("5")
    before = status_mib(myself, "VmRSS")
    result = sandbox.run(["wc", "-c"], stdin=stdin, timeout_s=120)
    if result.stdout != f"{len(stdin)}\n":
        raise SystemExit(f"the program did not get {len(stdin)} bytes of stdin: {result}")
    return status_mib(myself, "VmHWM") - before


def peak_for_refusing(array: str) -> float:
    """The answer to the last request shows that kern-cell has read all of the others."""
    requests = f'{array}\n{{"argv":{array}}}\n{{"argv":["true"]}}\n'
    with subprocess.Popen(["kern", "cell", PYTHON], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cell:
        assert cell.stdin and cell.stdout
        cell.stdin.write(requests.encode())
        cell.stdin.flush()
        events = [json.loads(cell.stdout.readline())["event"] for _ in range(3)]
        if events != ["error", "error", "verdict"]:
            raise SystemExit(f"kern-cell was to refuse two requests and run one, but its events are {events}")
        return peak_mib(cell.pid)


def bench_memory() -> None:
    stored_image()
    size = 150_000_000
    with kern.Sandbox(PYTHON) as sandbox:
        growth = max(growth_for(sandbox, os.urandom(size)), growth_for(sandbox, "a line.\n" * (size // 8)))
        bound_row("kern-cell's peak memory for 150 MB of stdin", peak_mib(os.getpid()), "MiB", MOST_MIB)
    bound_row("what the Python caller grows by for that stdin", growth, "MiB", MOST_MIB)
    peak = peak_for_refusing("[" + "0," * 5_000_000 + "0]")
    bound_row("kern-cell's peak memory for refusing a JSON array of 10 MB", peak, "MiB", MOST_MIB)
