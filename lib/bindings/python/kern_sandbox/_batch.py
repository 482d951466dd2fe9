"""run_many and run_many_async: a stream of jobs in, their results out in the same order."""

from __future__ import annotations

import functools
import os
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Mapping, Sized
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from ._errors import SandboxError
from ._jobs import GROUP_SECONDS, Runner, fields_of
from ._progress import REDRAW_SECONDS, Progress
from ._protocol import plain
from ._results import ExecutionResult
from ._types import Message, Work
from ._waiting import BLOCKING, LOOP, Latch, Waiter, finish

# An executor does not say how many workers it has.
EXECUTOR_JOBS = 256
# Groups stay so small that an executor has at least this many to spread over its workers.
GROUPS_MIN = 16
# At first it gets no more than those, which show how quick the jobs are.
TRIAL_SECONDS = 0.5
# Later jobs go on while an earlier one runs into its deadline, until so much waits behind it.
AHEAD_JOBS, AHEAD_BYTES = 1024, 128 << 20


def _size(result: ExecutionResult) -> int:
    shown = sum(len(text) for item in result.results for text in item.data.values())
    collected = sum(map(len, result.collected.values()))
    return len(result.stdout) + len(result.stderr) + shown + collected + 200 * len(result.files)


def _task(work: Work[Any]) -> Any:
    import asyncio

    return asyncio.ensure_future(work)


class _Place:
    """A job's place in the order."""

    result: ExecutionResult | None = None
    size = 0
    broken: Any = None  # the future that has an exception in place of its result

    def __init__(self, job: Message) -> None:
        self.job, self.id = job, job.pop("id", None)  # which stays here, so it need not be picklable


class _Batch:
    """Keeps the order and the bounds. Jobs run on the executor, or else in threads or in tasks."""

    def __init__(
        self,
        waiter: Waiter,
        jobs: Any,
        workers: int | None,
        executor: Executor | None,
        progress: bool,
        sandbox_args: Message,
    ) -> None:
        self.awaits_jobs = waiter.can_await and isinstance(jobs, AsyncIterable)
        if isinstance(jobs, AsyncIterable) and not (self.awaits_jobs or isinstance(jobs, Iterable)):
            raise SandboxError("an async iterable of jobs needs run_many_async")
        if isinstance(jobs, (str, bytes, Mapping)) or not (self.awaits_jobs or isinstance(jobs, Iterable)):
            raise SandboxError("jobs must be an iterable of jobs; put a single one in a list")
        if workers is not None and (not isinstance(workers, int) or workers < 1):
            raise SandboxError(f"workers must be a whole number above 0, not {workers!r}")
        if any(sandbox_args.get(name) is not None for name in ("workspace", "project")):
            raise SandboxError(
                "each job has a private workspace; share files through mounts, or a job's files"
            )
        self.waiter, self.executor = waiter, executor
        self.runner = Runner(plain(sandbox_args), BLOCKING if executor else waiter)
        self.progress = Progress(progress, len(jobs) if isinstance(jobs, Sized) else None)
        self.at_once = workers or (EXECUTOR_JOBS if executor else len(os.sched_getaffinity(0)))
        self.pool = executor
        if not executor and not waiter.can_await:
            self.pool = ThreadPoolExecutor(self.at_once, thread_name_prefix="kern")
            self.at_once *= 2  # so that each thread finds its next job waiting

        self.jobs: Any = jobs.__aiter__() if self.awaits_jobs else iter(jobs)  # None once it has ended
        self.failure: Exception | None = None  # with which it has ended
        self.reader: Any = None  # the task that waits for it
        self.line: deque[_Place] = deque()  # every job whose result has not been given out
        self.unsent: deque[_Place] = deque()
        self.sent: dict[Any, list[_Place]] = {}  # by future
        self.ended: deque[Any] = deque()  # the futures that are done
        self.news = Latch()
        self.held_jobs = self.held_bytes = 0  # of the results in the line
        self.pace = GROUP_SECONDS  # what a job has lately taken
        self.trial_end = 0.0

    async def open(self) -> None:
        """Raises what would fail every job. The image is fetched and set up once, ahead of them."""
        if self.executor:
            future = self._submit([])
            future.add_done_callback(lambda _: self.news.set())
            await self.waiter.until(self.news)
            future.result()
            self.trial_end = time.monotonic() + TRIAL_SECONDS
        else:
            await self.runner.run([])
        self.progress.begin()

    async def next(self) -> ExecutionResult | None:
        """None after the last result."""
        while True:
            self.news.clear()
            must_look_again = self.progress.is_shown or time.monotonic() < self.trial_end
            while self.ended:
                self._settle(self.ended.popleft())
            await self._feed()
            self.progress.draw()
            if self.line and self.line[0].broken:
                self.line[0].broken.result()
            if self.line and self.line[0].result is not None:
                place = self.line.popleft()
                self.held_jobs -= 1
                self.held_bytes -= place.size
                return place.result
            if not self.line and self.jobs is None:
                if self.failure:
                    raise self.failure
                return None
            await self.waiter.until(self.news, REDRAW_SECONDS if must_look_again else None)

    async def _feed(self) -> None:
        # A task of an executor can cost more than a quick job does.
        most = self.at_once // GROUPS_MIN if self.executor else 1
        group = max(1, min(most, int(GROUP_SECONDS / self.pace)))
        self._send(group)
        while self._has_room(group) and self.jobs is not None and (not self.reader or self.reader.done()):
            if self.awaits_jobs:  # in a task, as the next job may depend on a result that is still to come
                self.reader = _task(self._read(group))
            else:
                await self._read(group)
                self._send(group)

    def _has_room(self, count: int) -> bool:
        if len(self.sent) >= GROUPS_MIN and time.monotonic() < self.trial_end:
            return False
        unfinished = len(self.line) - self.held_jobs
        is_held_up = self.held_jobs >= AHEAD_JOBS or self.held_bytes >= AHEAD_BYTES
        return unfinished + count <= self.at_once and not is_held_up

    async def _read(self, count: int) -> None:
        try:
            for _ in range(count):
                place = _Place(
                    fields_of(await self.jobs.__anext__() if self.awaits_jobs else next(self.jobs))
                )
                self.line.append(place)
                self.unsent.append(place)
                self.news.set()
        except (StopIteration, StopAsyncIteration):
            self.jobs = None
        except Exception as error:  # noqa: BLE001 - the jobs before it still get their results
            self.jobs, self.failure = None, error
        self.news.set()

    def _submit(self, jobs: list[Message]) -> Any:
        if not self.pool:
            return _task(self.runner.run(jobs))
        # Dask looks inside plain arguments, and without the token would run a repeated job once.
        return self.pool.submit(functools.partial(self.runner.run_blocking, jobs), os.urandom(16))

    def _send(self, group: int) -> None:
        while self.unsent:
            places = [self.unsent.popleft() for _ in range(min(group, len(self.unsent)))]
            future = self._submit([place.job for place in places])
            self.sent[future] = places
            future.add_done_callback(self._hear)

    def _hear(self, future: Any) -> None:
        """In any thread."""
        self.ended.append(future)
        self.news.set()

    def _settle(self, future: Any) -> None:
        places = self.sent.pop(future)
        if future.cancelled() or future.exception():
            places[0].broken = future
            return
        results, seconds = future.result()
        self.pace += (seconds / len(results) - self.pace) / 8
        self.unsent.extend(places[len(results) :])
        for place, result in zip(places, results):
            result.id, place.job, place.result, place.size = place.id, {}, result, _size(result)
            self.held_jobs += 1
            self.held_bytes += place.size
            self.progress.count(result.success)

    async def close(self) -> None:
        tasks = [task for task in (self.reader, *(() if self.pool else self.sent)) if task]
        try:
            if tasks:
                import asyncio

                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            self.progress.draw(is_last=True)
            await self.waiter.call(self._stop)

    def _stop(self) -> None:
        for future in self.sent if self.pool else ():
            future.cancel()
        self.runner.stop()
        if self.pool and not self.executor:
            self.pool.shutdown(wait=False)


def _results(batch: _Batch) -> Generator[ExecutionResult, None, None]:
    try:
        while (result := finish(batch.next())) is not None:
            yield result
    finally:
        finish(batch.close())


async def _awaited_results(batch: _Batch) -> AsyncGenerator[ExecutionResult, None]:
    try:
        await batch.open()
        while (result := await batch.next()) is not None:
            yield result
    finally:
        await batch.close()


def run_many(
    jobs: Iterable[object],
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
    **sandbox_args: Any,
) -> Generator[ExecutionResult, None, None]:
    """Runs each job in a fresh box with a private workspace, and yields the results in the jobs' order.

    A job is a string of Python, or a dict or object with `code` (and `language`) or `argv`, and any of
    `id`, `stdin`, `env`, `files` ({path: data}), `collect` ([path]), `timeout_s`, `cpu_timeout_s` and
    `memory_mb`. Its result has that `id`, and the files in `collected`. A malformed job gets startup_failed.

    `workers` jobs run at once, by default one for each core. With an `executor` they run there. `jobs` is
    read only as far ahead as is needed, and closing the iterator cancels what has been started. With
    `progress`, one line counts the jobs if stderr is a terminal.
    """
    batch = _Batch(BLOCKING, jobs, workers, executor, progress, sandbox_args)
    finish(batch.open())
    return _results(batch)


def run_many_async(
    jobs: Iterable[object] | AsyncIterable[object],
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
    **sandbox_args: Any,
) -> AsyncGenerator[ExecutionResult, None]:
    """run_many for `async for`. Cancelling or closing it ends its jobs. Bad settings raise at the first step."""
    return _awaited_results(_Batch(LOOP, jobs, workers, executor, progress, sandbox_args))
