"""Batches on a local Dask cluster. Dask is in an environment of its own, whose Python runs this file."""

import functools
import importlib
import logging
import os
import subprocess
import sys
from concurrent.futures import Executor

import kern_sandbox as kern
from cells import interpreter, rest, share_row
from timing import PYTHON, take_turns

JOBS, ROUNDS = 800, 3
GROUP = 16  # the most quick jobs that run_many sends in one task


def bench() -> None:
    subprocess.run([f"{os.environ['TOOLS']}/dask/bin/python", "-B", __file__, interpreter()], check=True)


def unsandboxed_jobs(python: str, count: int, _token: bytes) -> list[str]:
    """Without the token, Dask would run the same call only once."""
    command = [python, "-c", "print(1)"]
    return [subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(count)]


def compare(executor: Executor, python: str) -> None:
    def check(outputs: list[str]) -> None:
        if outputs != ["1\n"] * JOBS:
            raise SystemExit(f"wrong results on the cluster: {set(outputs)}")

    def batch() -> None:
        check(
            [result.stdout for result in kern.run_many(["print(1)"] * JOBS, executor=executor, image=PYTHON)]
        )

    def unsandboxed(group: int) -> None:
        task = functools.partial(unsandboxed_jobs, python, group)
        futures = [executor.submit(task, os.urandom(16)) for _ in range(JOBS // group)]
        check([output for future in futures for output in future.result()])

    own, single, grouped = take_turns(
        ROUNDS, batch, lambda: unsandboxed(1), lambda: unsandboxed(GROUP), between=rest(0.5)
    )
    what = "a job of `run_many` on a local Dask cluster"
    share_row(what, own / JOBS, "a subprocess in a task of its own", single / JOBS, 0.5)
    share_row(what, own / JOBS, f"subprocesses, {GROUP} to a task", grouped / JOBS, 0.5)


def main(python: str) -> None:
    distributed = importlib.import_module("distributed")
    cluster = distributed.LocalCluster(
        n_workers=len(os.sched_getaffinity(0)),
        threads_per_worker=1,
        silence_logs=logging.CRITICAL,
        # Dask would otherwise ask for the route to a public address, to learn the machine's own.
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, distributed.Client(cluster) as client:
        compare(client.get_executor(), python)


if __name__ == "__main__":
    main(sys.argv[1])
