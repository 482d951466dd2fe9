"""Runs each suite on every side, and compares the boxes with the control. tests/programs/run starts it."""

import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
# The longest come first.
MODULES = [
    "test_asyncio",
    "test_multiprocessing_spawn",
    "test_multiprocessing_forkserver",
    "test_multiprocessing_fork",
    "test_subprocess",
    "test_signal",
    "test_socket",
    "test_threading",
    "test_os",
    "test_posix",
    "test_pty",
    "test_mmap",
    "test_tempfile",
    "test_shutil",
]
WORKLOADS = sorted(path.stem for path in HERE.glob("workloads/*.sh"))
BOXES = ["nobody", "root", "landlock"]
# These listen on a port, which under Landlock takes the host's network. A forked worker would wait for ever on a
# parent that could not.
SERVERS = {"test_asyncio", "test_multiprocessing_fork", "test_socket", "go", "java", "node"}
KNOWN = tomllib.loads((HERE / "known.toml").read_text())["difference"]
RETRIES = 2
SECONDS = 900


class Result(NamedTuple):
    outcome: str
    detail: str = ""


MISSING = Result("missing")


def execute(side, command):
    """Returns the exit code, the output and the box's fault."""
    with tempfile.NamedTemporaryFile() as verdict:
        done = subprocess.run(
            [HERE / "side", side, verdict.name, str(SECONDS), *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        fault = None if side == "control" else json.loads(verdict.read() or '{"fault":"no verdict"}')["fault"]
    return done.returncode, done.stdout, fault


def run(suite, side, picked):
    """Returns each case's result, and what went wrong with the run as a whole."""
    if side == "landlock" and suite in SERVERS:
        side = "landlock-network"
    if suite in WORKLOADS:
        code, output, fault = execute(side, ["bash", HERE / f"workloads/{suite}.sh"])
        # A JVM announces the variable through which the box tells it the caps.
        output = re.sub(r"(?m)^Picked up JAVA_TOOL_OPTIONS: .*\n", "", output)
        results = {suite: Result("fail" if code else "pass", output)}
    else:
        code, output, fault = execute(side, ["/usr/bin/python3", HERE / "cpython.py", suite, *picked])
        results = {}
        for line in output.splitlines():
            if line.startswith("@case "):
                case, outcome, detail = json.loads(line.removeprefix("@case "))
                if results.get(case, MISSING).outcome != "fail":
                    results[case] = Result(outcome, detail)
    if fault or (code and suite not in WORKLOADS):
        return results, f"exit code {code}, fault {fault}\n{output[-1500:]}"
    return results, None


def judge(suite, case, side, control, box):
    """Returns "same", "known", or None for a difference that nothing explains."""
    # A workload prints only what it has computed, so a warning is a difference too.
    if control == box if suite in WORKLOADS else control.outcome == box.outcome:
        return "same"
    for known in KNOWN:
        if (
            side in known.get("sides", BOXES)
            and box.outcome == known["outcome"]
            and known.get("says", "") in box.detail
            and any(fnmatchcase(case, pattern) for pattern in known["cases"])
        ):
            return "known"
    return None


def compare(suite):
    """Returns the counts, and a report for each failure."""
    counts, failures, differing = Counter(), [], {}
    for attempt in range(1 + RETRIES):
        sides = ["control", *(sorted({side for side, _ in differing}) or BOXES)]
        picked = sorted({case for _, case in differing})
        with ThreadPoolExecutor(len(sides)) as pool:
            jobs = {side: pool.submit(run, suite, side, picked) for side in sides}
        results = {}
        for side, job in jobs.items():
            results[side], trouble = job.result()
            if trouble:
                failures.append(f"{suite} ({side}): {trouble}")
        control = results["control"]
        if attempt == 0:
            differing = {(side, case): "" for side in BOXES for case in control | results[side]}
            if not any(result.outcome == "pass" for result in control.values()):
                failures.append(f"{suite}: nothing passes in the control\n{list(control.values())[:1]}")
        for side, case in list(differing):
            outside, inside = control.get(case, MISSING), results[side].get(case, MISSING)
            # A failed class fixture is reported under a name that no retry can ask for.
            if outside == inside == MISSING:
                continue
            verdict = judge(suite, case, side, outside, inside)
            if verdict:
                counts[inside.outcome if verdict == "same" else verdict] += 1
                counts["retried"] += attempt > 0
                del differing[side, case]
            else:
                differing[side, case] = (
                    f"{case} ({side}): {outside.outcome} in the control, {inside.outcome} in the box\n"
                    f"{outside.detail}\n{inside.detail}"
                )
        if failures or not differing:
            break
    failures += differing.values()
    lines = [f"{'not ok' if failures else 'ok'} {suite}: {describe(counts)}"]
    for failure in failures:
        title, _, detail = failure.partition("\n")
        lines += [f"not ok {title}", textwrap.indent(detail.strip(), "#   ")]
    print("\n".join(lines), flush=True)
    return counts + Counter(failures=len(failures))


def describe(counts):
    return (
        f"{counts['pass']} pass, {counts['skip']} skip and {counts['fail']} fail as in the control; "
        f"{counts['known']} known differences; {counts['retried']} needed a retry"
    )


def main(suites):
    # CPython's tests mostly sleep.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        total = sum(pool.map(compare, suites or MODULES + WORKLOADS), Counter())
    print(f"\nIn {len(BOXES)} boxes: {describe(total)}")
    print(f"{total['pass']} passed, {total['failures']} failed")
    return total["failures"] or not total["pass"]


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:])))
