"""The Python package, against the same interpreter with no sandbox."""

import contextlib
import functools
import gc
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import kern_sandbox as kern
from processes import cpu_seconds, descendants, is_template, status_mib
from timing import (
    PYTHON,
    Job,
    bound_row,
    bubblewrap,
    output,
    row,
    runner,
    stored_image,
    sustained,
    take_turns,
)

BASELINE = "bare Python"
PANDAS = "import pandas as pd, matplotlib.pyplot as plt\nprint(1)"


@functools.cache
def interpreter() -> str:
    """The Python image's own, which runs on the host as it is. The host's may be slowed by .pth files."""
    root = stored_image()
    await_bytecode()
    # A copy: its sitecustomize links into /etc, so out here it renews bytecode that the boxes still need.
    copy = f"{os.environ['TMPDIR']}/baseline"
    output(
        f"rm -rf {copy}; mkdir {copy}; cd {root}; cp -a --parents usr/bin/python3* usr/lib/python3* {copy}"
    )
    python = f"{copy}/usr/bin/python3"
    baseline(python)
    log = output(f"{python} -v -c 'import sys; print(*sys.path, sep=chr(10))' 2>&1")
    if re.search(r"^/usr|code object from .*\.py$", log, re.MULTILINE):
        raise SystemExit(f"{python} uses the host's modules, or has no bytecode, so it is no fair baseline")
    return python


def baseline(python: str = "") -> None:
    subprocess.run([python or interpreter(), "-c", "print(1)"], stdout=subprocess.DEVNULL, check=True)


def prints_one(run_code: Callable[[str], kern.ExecutionResult], code: str = "print(1)") -> Job:
    def job() -> None:
        result = run_code(code)
        if result.stdout != "1\n" or not result:
            raise SystemExit(f"wrong result of {code}: {result}")

    return job


def runs_true(sandbox: kern.Sandbox) -> Job:
    def job() -> None:
        result = sandbox.run(["true"])
        if not result:
            raise SystemExit(f"wrong result of true: {result}")

    return job


def rest(seconds: float) -> Job:
    """Clean-up and refilling follow the answer, and must not slow the peer whose turn is next."""
    return lambda: time.sleep(seconds)


def milliseconds(value: float) -> str:
    return f"{value:.{3 if value < 1 else 2 if value < 10 else 1}f} ms"


def share_row(what: str, own: float, peer_name: str, peer: float, most: float | None = None) -> None:
    ratio, target = own / peer, "" if most is None else f"at most {most:g}×"
    result = f"{ratio:.{4 if ratio < 0.02 else 3 if ratio < 0.2 else 2}f}×"
    row(what, f"{milliseconds(own)} ({result})", peer_name, target, ratio <= (most or 0))


def faster_row(what: str, own: float, peer_name: str, peer: float, least: float | None = None) -> None:
    ratio, target = peer / own, "" if least is None else f"at least {least:g}×"
    result = f"{ratio:.{2 if ratio < 10 else 1}f}× faster"
    row(what, f"{milliseconds(own)} ({result})", peer_name, target, ratio >= (least or 0))


def in_a_row(job: Job, count: int) -> float:
    """The mean milliseconds, with no pause."""
    began = time.perf_counter()
    for _ in range(count):
        job()
    return (time.perf_counter() - began) * 1000 / count


def await_bytecode() -> None:
    output(
        'for file in "$KERN_HOME"/images/*/image.json "$KERN_HOME"/images/*/boot; do [ ! -e "$file" ] || flock "$file" true; done'
    )


def bench_run() -> None:
    bwrap = runner(bubblewrap(stored_image()))
    with kern.Sandbox(PYTHON) as sandbox:
        own, peer = sustained(9, 1, runs_true(sandbox), bwrap)
    share_row("`true` in a fresh box", own, "bubblewrap", peer, 0.6)


def forks(run_code: Callable[[str], kern.ExecutionResult], code: str = "print(1)") -> Job:
    """As prints_one, for a row whose name promises a forked call."""
    if run_code(code).started != "forked":
        raise SystemExit("the call was not forked; kern doctor says why")
    return prints_one(run_code, code)


def one_shot(code: str) -> kern.ExecutionResult:
    return kern.run_code(code, image=PYTHON)


def bench_calls() -> None:
    interpreter()
    with kern.Sandbox(PYTHON) as image, kern.Sandbox(PYTHON, warm=False) as cold:
        jobs = forks(image.run_code), forks(one_shot), prints_one(cold.run_code), baseline
        own, once, unforked, peer = sustained(7, 0.5, *jobs)
    share_row("`print(1)` in a fresh box", own, BASELINE, peer, 0.33)
    share_row("`kern.run_code` without a `Sandbox`", once, BASELINE, peer, 0.5)
    share_row("`print(1)` with `warm=False`", unforked, BASELINE, peer)


def bench_prewarm() -> None:
    interpreter()
    with kern.Sandbox(PYTHON, prewarm=2) as warm:
        own, peer = take_turns(50, forks(warm.run_code), baseline, between=rest(0.04))
    share_row("`print(1)` in a prewarmed box", own, BASELINE, peer, 0.07)


def bench_imports() -> None:
    """Only the host has pandas. The baseline is its interpreter without .pth files, and with a box's variables."""
    start = "import sys; sys.path += ['/usr/lib/python3/dist-packages']\n"
    cache = {"MPLCONFIGDIR": f"{os.environ['TMPDIR']}/matplotlib"}

    def bare() -> None:
        command = [sys.executable, "-S", "-c", start + PANDAS]
        subprocess.run(command, stdout=subprocess.DEVNULL, env=os.environ | cache, check=True)

    with kern.Sandbox("host") as sandbox:
        forks(sandbox.run_code)()
        calls = 1
        # A learned template shows in the child's memory, which is then only what the cell adds.
        while (sandbox.run_code(PANDAS).peak_memory_bytes or 0) > 20 << 20:
            calls += 1
            if calls > 20:
                raise SystemExit("the imports were not learned")
        own, peer = sustained(5, 1, prints_one(sandbox.run_code, PANDAS), bare)
        share_row("importing pandas and pyplot, once learned", own, BASELINE, peer, 0.04)
        row("the first call with pandas learned", f"number {calls}")
        time.sleep(3)
        processes = descendants(os.getpid())[1:]
        sizes = sorted(status_mib(each, "RssAnon") for each in processes if is_template(each))
        row(
            "a template's memory, without and with pandas",
            ", ".join(f"{size:.1f}" for size in sizes) + " MiB",
        )
        before = sum(map(cpu_seconds, processes))
        time.sleep(5)
        bound_row(
            "CPU use of idle templates", 100 * (sum(map(cpu_seconds, processes)) - before) / 5, "%", 0.001
        )


def bench_kernel() -> None:
    interpreter()
    with kern.Sandbox(PYTHON) as sandbox, sandbox.kernel() as kernel:
        cell = prints_one(kernel.run_code)
        cell()
        own, peer = take_turns(40, lambda: in_a_row(cell, 200), baseline)
    share_row("`print(1)` in a kernel", own / 200, BASELINE, peer, 0.01)


def bench_import() -> None:
    interpreter()
    spans: list[float] = []
    timed = "import time; t = time.perf_counter(); import kern_sandbox; print(time.perf_counter() - t)"

    def python(code: str) -> bytes:
        return subprocess.check_output([interpreter(), "-c", code], cwd=os.path.dirname(__file__))

    first_call = f"import kern_sandbox; assert kern_sandbox.run_code('print(1)', image={PYTHON!r}, warm=%s)"
    _, script, cold, peer = take_turns(
        30,
        lambda: spans.append(float(python(timed)) * 1000),
        lambda: python(first_call % True),
        lambda: python(first_call % False),
        baseline,
    )
    share_row("`import kern_sandbox`", statistics.median(spans), BASELINE, peer, 1)
    share_row("a whole script that makes one call", script, BASELINE, peer)
    share_row("a whole script that makes one call", script, "`warm=False`", cold, 1.2)


def footprint() -> tuple[int, int, float]:
    """The processes, fds and MiB of this process and those below it, once they are at rest."""
    time.sleep(0.3)
    gc.collect()
    processes, fds = descendants(os.getpid()), 0
    for process in processes:
        # An ordinary user cannot list the fds of a process that has made itself undumpable.
        with contextlib.suppress(PermissionError):
            fds += len(os.listdir(process / "fd"))
    return len(processes), fds, sum(status_mib(process, "RssAnon") for process in processes)


def bench_threads() -> None:
    interpreter()
    with kern.Sandbox(PYTHON) as sandbox, ThreadPoolExecutor(8) as threads:

        def right(first: int, count: int) -> int:
            numbers = range(first, first + count)
            return sum(sandbox.run_code(f"print({number})").stdout == f"{number}\n" for number in numbers)

        def all_threads(each: int) -> int:
            return sum(threads.map(right, range(0, 8 * each, each), [each] * 8))

        all_threads(10)
        before, began = footprint(), time.perf_counter()
        count = all_threads(250)
        span = time.perf_counter() - began
        processes, fds, memory = (now - then for now, then in zip(footprint(), before))
    if count != 2000:
        raise SystemExit(f"only {count} of 2,000 calls from threads gave the right output")
    row("calls a second, from 8 threads", f"{2000 / span:.0f}")
    growth = f"{processes:+} processes, {fds:+} fds, {memory:+.2f} MiB"
    row(
        "what 2,000 calls leave behind",
        growth,
        target="nothing, and under 1 MiB",
        met=processes <= 0 and fds <= 0 and memory < 1,
    )
