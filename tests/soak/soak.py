"""Runs mixed boxes side by side, kills kern at random moments, and checks every verdict and what is left.

It works in the current directory. The store must hold the image already.
"""

import argparse
import collections
import multiprocessing
import os
import random
import sys
from pathlib import Path

import boxes
import cells
import kills
import lasting
import leftovers
import sandboxes

JOBS = dict.fromkeys(boxes.KINDS, boxes.run) | dict.fromkeys(cells.KINDS, cells.run)
JOBS["connections"] = sandboxes.run
JOBS |= dict.fromkeys(lasting.JOBS, lasting.run)
# The first workers begin with one of these each, which has a tenth of the boxes and is never disturbed.
LONG_LIVES = {"long life": sandboxes.run_long, "long lasting": lasting.run_long}


def check_job(name, kill, options, cgroups):
    image = options.image
    count, status, wrong = (
        LONG_LIVES[name](options.boxes // 10) if name in LONG_LIVES else JOBS[name](name, image, kill)
    )
    died = status != "hung" and status < 0
    wrong += leftovers.processes(at_once=not died and kill != "SIGKILL to a stage")
    if kill == "SIGKILL to its group" and name in boxes.KINDS:
        # That takes the process that would remove the cgroup too, which leaves it to the next run.
        wrong += boxes.run("clean", image, None)[2]
    # So does a run under Landlock its temporary directory, if its init was killed too, or had yet to report it.
    if (name in cells.KINDS and died and not count) or (name in boxes.KINDS and "Landlock" in name and kill):
        wrong += cells.sweep(image)
    wrong += leftovers.cgroups(cgroups)
    Path("w/file").unlink(missing_ok=True)
    for path in sorted(leftovers.files(".") - {"w", "tmp"}, reverse=True):
        wrong.append(f"file left: {path}")
        (os.rmdir if os.path.isdir(path) else os.unlink)(path)
    return count, wrong


def choose_jobs(number, options):
    """Yields pairs of a kind and a kill."""
    names = [name for name in options.kind or JOBS if name not in LONG_LIVES]
    for name in list(LONG_LIVES)[number :: options.workers]:
        if name in (options.kind or LONG_LIVES):
            yield name, None
    while names:
        [name] = random.choices(names, [1 / cells.REQUESTS if name in cells.KINDS else 1 for name in names])
        yield name, random.choice(list(kills.KILLS)) if random.random() < options.killed else None


def work(number, options, cgroups, results):
    for cgroup in cgroups:
        (cgroup / "cgroup.procs").write_text("0")
    leftovers.become_subreaper()
    for directory in ("w", "tmp"):
        os.makedirs(f"worker-{number}/{directory}")
    os.chdir(f"worker-{number}")
    os.environ["TMPDIR"] = os.path.abspath("tmp")
    tally = collections.Counter()
    for name, kill in choose_jobs(number, options):
        count, wrong = check_job(name, kill, options, cgroups)
        tally.update(boxes=count, kills=int(bool(kill)), failures=int(bool(wrong)))
        for line in wrong:
            print(f"# {name}, {kill or 'undisturbed'}: {line}", flush=True)
        if tally["boxes"] * options.workers >= options.boxes:
            break
    results.put(tally)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="one with busybox")
    parser.add_argument("--boxes", type=int, default=10000)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--killed", type=float, default=0.3, help="the share of the runs that are disturbed")
    parser.add_argument("--kind", action="append", choices=[*JOBS, *LONG_LIVES])
    options = parser.parse_args()
    cgroups = [leftovers.make_cgroups(f"soak-{os.getpid()}-{number}") for number in range(options.workers)]

    def on_the_host():
        abandoned = set() if cgroups[0] else leftovers.abandoned_cgroups()
        mounts = {f"mount {nth} on {point}" for nth, point in enumerate(leftovers.mounts(Path.cwd()))}
        names = {f"{os.environ['KERN_HOME']}/sandboxes"}  # the directory stays, empty
        return (
            leftovers.files(os.environ["KERN_HOME"]) - names
            | leftovers.files(Path.home())
            | mounts
            | abandoned
        )

    before, results = on_the_host(), multiprocessing.SimpleQueue()
    workers = [
        multiprocessing.Process(target=work, args=(number, options, own, results))
        for number, own in enumerate(cgroups)
    ]
    try:
        for worker in workers:
            worker.start()
    finally:
        for worker, own in zip(workers, cgroups):
            worker.join()
            for cgroup in own:
                cgroup.rmdir()
    tally = sum((results.get() for worker in workers if worker.exitcode == 0), collections.Counter())
    for thing in sorted(on_the_host() - before):
        print(f"# left on the host: {thing}")
        tally["failures"] += 1
    failed = tally["failures"] or any(worker.exitcode for worker in workers)
    print(
        "not ok" if failed else "ok",
        ", ".join(f"{tally[key]} {key}" for key in ("boxes", "kills", "failures")),
    )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
