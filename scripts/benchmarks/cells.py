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
from processes import descendants, status_mib
from timing import PYTHON, Job, bubblewrap, output, row, runner, stored_image, sustained, take_turns

BASELINE = "`python3 -c 'print(1)'`"
PANDAS = "import pandas; print(pandas.Series([1]).sum())"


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
    row(what, milliseconds(own), f"{peer_name}, {milliseconds(peer)}", result, target, ratio <= (most or 0))


def faster_row(what: str, own: float, peer_name: str, peer: float, least: float | None = None) -> None:
    ratio, target = peer / own, "" if least is None else f"at least {least:g}×"
    result = f"{ratio:.{2 if ratio < 10 else 1}f}× faster"
    row(what, milliseconds(own), f"{peer_name}, {milliseconds(peer)}", result, target, ratio >= (least or 0))


def in_a_row(job: Job, count: int) -> float:
    """The mean milliseconds, with no pause."""
    began = time.perf_counter()
    for _ in range(count):
        job()
    return (time.perf_counter() - began) * 1000 / count


def await_bytecode() -> None:
    output('for file in "$KERN_HOME"/images/*/image.json; do [ ! -e "$file" ] || flock "$file" true; done')


def bench_run() -> None:
    bwrap = runner(bubblewrap(stored_image()))
    with kern.Sandbox(PYTHON) as sandbox:
        own, peer = sustained(9, 1, runs_true(sandbox), bwrap)
    share_row('`Sandbox.run(["true"])`, call after call', own, "bubblewrap", peer, 0.6)


def bench_calls() -> None:
    interpreter()
    with kern.Sandbox(PYTHON) as image, kern.Sandbox("host") as host:
        calls = map(
            prints_one, [image.run_code, lambda code: kern.run_code(code, image=PYTHON), host.run_code]
        )
        own, once, on_host, peer, hosts_peer = take_turns(
            80, *calls, baseline, lambda: baseline(sys.executable), between=rest(0.005)
        )
    share_row('`run_code("print(1)")` in an open `Sandbox`', own, BASELINE, peer, 1.5)
    share_row("the one-shot `run_code`", once, BASELINE, peer, 1.7)
    share_row("`run_code` in an open `Sandbox` on `host`", on_host, "the host's `python3`", hosts_peer)


def bench_prewarm() -> None:
    interpreter()
    with kern.Sandbox(PYTHON, prewarm=2) as warm, kern.Sandbox(PYTHON) as plain:
        jobs = prints_one(warm.run_code), prints_one(plain.run_code), baseline
        own, cold, peer = take_turns(50, *jobs, between=rest(0.04))
        share_row("with `prewarm`, while the pool keeps up", own, BASELINE, peer, 0.07)
        faster_row("with `prewarm`, against a call without", own, "a plain call", cold, 21)
        own, cold, peer = (in_a_row(job, 100) for job in jobs)
    rates = f"{1000 / own:.0f} a second", f"plain calls, {1000 / cold:.0f} a second"
    row("with `prewarm`, call after call", *rates, f"{cold / own:.2f}× the rate")
    row(
        "plain calls, call after call",
        f"{1000 / cold:.0f} a second",
        f"{BASELINE}, {1000 / peer:.0f} a second",
        f"{peer / cold:.2f}× the rate",
    )

    with kern.Sandbox("host", prewarm=1, preload=["pandas"]) as warm, kern.Sandbox("host") as plain:
        jobs_with_pandas = prints_one(warm.run_code, PANDAS), prints_one(plain.run_code, PANDAS)
        pause = 1.5 * take_turns(1, jobs_with_pandas[1])[0] / 1000
        own, cold = take_turns(5, *jobs_with_pandas, between=rest(pause))
    share_row('a pandas cell on `host`, with `preload=["pandas"]`', own, "a plain call", cold, 0.1)


def bench_kernel() -> None:
    interpreter()
    with kern.Sandbox(PYTHON) as sandbox, sandbox.kernel() as kernel:
        cell = prints_one(kernel.run_code)
        cell()
        own, peer = take_turns(40, lambda: in_a_row(cell, 200), baseline)
    share_row("a kernel's cell", own / 200, BASELINE, peer, 0.01)


def bench_import() -> None:
    interpreter()
    spans: list[float] = []
    timed = "import time; t = time.perf_counter(); import kern_sandbox; print(time.perf_counter() - t)"

    def python(code: str) -> bytes:
        return subprocess.check_output([interpreter(), "-c", code], cwd=os.path.dirname(__file__))

    _, script, peer = take_turns(
        30,
        lambda: spans.append(float(python(timed)) * 1000),
        lambda: python(f"import kern_sandbox; assert kern_sandbox.run_code('print(1)', image={PYTHON!r})"),
        baseline,
    )
    share_row("`import kern_sandbox`", statistics.median(spans), BASELINE, peer, 1)
    share_row("a whole script that imports it and makes one call", script, BASELINE, peer)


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
    what = "2,000 calls on one `Sandbox` from 8 threads"
    row(what, f"{2000 / span:.0f} a second", "", f"{count:,} right", "all right", count == 2000)
    growth = f"{processes:+} processes, {fds:+} fds, {memory:+.2f} MiB"
    row(
        "what they leave",
        growth,
        "",
        "",
        "nothing, and under 1 MiB",
        processes <= 0 and fds <= 0 and memory < 1,
    )
