"""run_many: a stream of jobs in, their results out in the same order."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import queue
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

from ._applets import kern_files
from ._errors import SandboxError
from ._protocol import Call, open_line, plain, request_line
from ._results import ExecutionResult, SandboxFault, from_call
from ._shelf import Shelf, shelf
from ._source import Source
from ._types import Message
from ._waiting import BLOCKING, finish

JOB_KEYS = ("code", "language", "argv", "stdin", "files", "timeout_s", "cpu_timeout_s", "memory_mb")
# An executor does not say how many workers it has.
EXECUTOR_JOBS = 256
# Later jobs go on while an earlier one runs into its deadline, until so much waits behind it.
AHEAD_JOBS, AHEAD_BYTES = 1024, 128 << 20


def _fields(job: object) -> Message:
    if isinstance(job, str):
        return {"code": job}
    if isinstance(job, Mapping):
        return dict(job)
    return {key: getattr(job, key) for key in JOB_KEYS if hasattr(job, key)}


async def _ask_with_files(sandbox: Any, call: Call, files: Mapping[Any, Any]) -> None:
    """A connection's open line is answered with the workspace of its next request."""
    opening = Call(open_line({}))
    connection = await sandbox._opened().deliver(BLOCKING, opening)
    try:
        for path, data in files.items():
            await kern_files(sandbox, ["write"], path, Source("data", data), opening.last["workspace"])
        await connection.ask(BLOCKING, call)
        call.raise_if_refused()
    finally:
        connection.close()


class _Runner:
    """Runs jobs: here on sandboxes of its own, or pickled elsewhere on those that the process shares."""

    def __init__(self, sandbox_args: Message, is_here: bool = False) -> None:
        self.sandbox_args, self.is_here = sandbox_args, is_here
        self.shelf = Shelf() if is_here else shelf
        self.stopped = False
        self.running: list[Any] = []  # the sandbox of each job, which may have left the shelf
        self.usual: Any = None  # here, that of the jobs with no cap of their own

    def __reduce__(self) -> tuple[type[_Runner], tuple[Message]]:
        return _Runner, (self.sandbox_args,)

    def prepare(self, _token: bytes = b"") -> None:
        """Raises what would fail every job. The image is fetched and set up once, ahead of them."""
        with self.shelf.lend(self.sandbox_args, self.is_here) as sandbox:
            self.usual = sandbox if self.is_here else None

    def _lend(self, caps: Message) -> contextlib.AbstractContextManager[Any]:
        if self.usual and not caps:
            return contextlib.nullcontext(self.usual)
        return self.shelf.lend({**self.sandbox_args, **caps}, self.is_here)

    def run(self, job: Message, _token: bytes) -> ExecutionResult:
        try:
            return self._run(job)
        except SandboxError as error:
            return ExecutionResult("", "", 1, 0, SandboxFault("startup_failed", str(error), error.setting))

    def _run(self, job: Message) -> ExecutionResult:
        for key in job.keys() - JOB_KEYS:
            raise SandboxError(f"a job has no {key!r}; its keys are {', '.join(JOB_KEYS)}")
        job = {key: value for key, value in job.items() if value is not None}
        if ("code" in job) == ("argv" in job):
            raise SandboxError("a job is a string of code, or has either code or argv")
        files = job.get("files", {})
        if not isinstance(files, Mapping):
            raise SandboxError("a job's files must map paths to their data")
        program = (
            {"argv": job["argv"]}
            if "argv" in job
            else {"code": job["code"], "language": job.get("language", "python")}
        )
        with self._lend({"memory_mb": job["memory_mb"]} if "memory_mb" in job else {}) as sandbox:
            line = request_line(job.get("timeout_s"), job.get("cpu_timeout_s"), **program)
            call = sandbox._call(line, stdin=job.get("stdin"))
            try:
                self.running.append(sandbox)
                if self.stopped:
                    sandbox.close()
                finish(
                    _ask_with_files(sandbox, call, files) if files else sandbox._opened().ask(BLOCKING, call)
                )
            finally:
                self.running.remove(sandbox)
        return from_call(call)

    def stop(self) -> None:
        """Ends the jobs that run in this process."""
        self.stopped = True
        for sandbox in filter(None, [self.usual, *self.running, *self.shelf.sandboxes.values()]):
            sandbox.close()


def _size(future: Future[ExecutionResult]) -> int:
    if future.cancelled() or future.exception():
        return 0
    result = future.result()
    shown = sum(len(text) for item in result.results for text in item.data.values())
    return len(result.stdout) + len(result.stderr) + shown + 200 * len(result.files)


def _in_order(
    jobs: Iterator[object], runner: _Runner, workers: int, executor: Executor | None
) -> Generator[ExecutionResult, None, None]:
    pool = executor or ThreadPoolExecutor(workers, thread_name_prefix="kern")
    at_once = workers if executor else 2 * workers  # so that each thread finds its next job waiting
    line: collections.deque[Future[ExecutionResult]] = collections.deque()
    news: queue.SimpleQueue[Future[ExecutionResult]] = queue.SimpleQueue()
    finished: dict[Future[ExecutionResult], int] = {}
    held = 0
    failure: Exception | None = None
    try:
        while True:
            while len(line) - len(finished) < at_once and len(finished) < AHEAD_JOBS and held < AHEAD_BYTES:
                try:
                    job = _fields(next(jobs))
                except StopIteration:
                    break
                except Exception as error:  # noqa: BLE001 - the jobs before it still get their results
                    failure, jobs = error, iter(())
                    break
                # Dask looks inside plain arguments, and without the token would run a repeated job once.
                line.append(pool.submit(functools.partial(runner.run, job), os.urandom(16)))
                line[-1].add_done_callback(news.put)
            if not line:
                break
            if line[0] in finished:
                held -= finished.pop(line[0])
                yield line.popleft().result()
            else:
                future = news.get()
                finished[future] = _size(future)
                held += finished[future]
    finally:
        for future in line:
            future.cancel()
        runner.stop()
        if pool is not executor:
            pool.shutdown(wait=False)
    if failure:
        raise failure


def run_many(
    jobs: Iterable[object],
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    **sandbox_args: Any,
) -> Generator[ExecutionResult, None, None]:
    """Runs each job in a fresh box with a private workspace, and yields the results in the jobs' order.

    A job is a string of Python, or a dict or object with `code` (and `language`) or `argv`, and any of
    `stdin`, `files` ({path: data}), `timeout_s`, `cpu_timeout_s` and `memory_mb`. A malformed one gets
    startup_failed.

    `workers` jobs run at once, by default one for each core. With an `executor` they run there. `jobs` is
    read only as far ahead as is needed, and closing the iterator cancels what has been started.
    """
    if isinstance(jobs, (str, bytes, Mapping)) or not isinstance(jobs, Iterable):
        raise SandboxError("jobs must be an iterable of jobs; put a single one in a list")
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise SandboxError(f"workers must be a whole number above 0, not {workers!r}")
    if any(sandbox_args.get(name) is not None for name in ("workspace", "project")):
        raise SandboxError("each job has a private workspace; share files through mounts, or a job's files")
    runner = _Runner({name: plain(value) for name, value in sandbox_args.items()}, is_here=True)
    if executor:
        executor.submit(runner.prepare, os.urandom(16)).result()
    else:
        runner.prepare()
    workers = workers or (EXECUTOR_JOBS if executor else len(os.sched_getaffinity(0)))
    return _in_order(iter(jobs), runner, workers, executor)
