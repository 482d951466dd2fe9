"""One job of a batch, in this process or on an executor's worker."""

from __future__ import annotations

import os
import time
from binascii import a2b_base64
from collections.abc import Mapping
from typing import Any

from ._applets import kern_files
from ._errors import SandboxError
from ._protocol import Call, open_line, request_line, tools_of
from ._results import ExecutionResult, SandboxFault, from_call
from ._shelf import Shared, Shelf, shelf
from ._source import Source
from ._types import Message, Work
from ._waiting import BLOCKING, Waiter, finish

REQUEST_KEYS = ("env", "collect", "timeout_s", "cpu_timeout_s")  # which kern-cell takes as they are
JOB_KEYS = ("id", "code", "language", "argv", "stdin", "files", "memory_mb", *REQUEST_KEYS)
# The templates outlast a pause, such as one for a step of training.
IDLE_SECONDS = 300
# Quick jobs go to an executor in groups that should take about so long.
GROUP_SECONDS = 0.2

# The results of a group's first jobs, and the seconds that they took together.
Report = tuple[list[ExecutionResult], float]


def fields_of(job: object) -> Message:
    if isinstance(job, str):
        return {"code": job}
    if isinstance(job, Mapping):
        return dict(job)
    return {key: getattr(job, key) for key in JOB_KEYS if hasattr(job, key)}


def _request_line(job: Message, tools: Message | None) -> bytes:
    if ("code" in job) == ("argv" in job):
        raise SandboxError("a job is a string of code, or has either code or argv")
    if not isinstance(job.get("files", {}), Mapping):
        raise SandboxError("a job's files must map paths to their data")
    program = ("argv",) if "argv" in job else ("code", "language")
    return request_line(**{key: job.get(key) for key in (*program, *REQUEST_KEYS)}, tools=tools)


class _JobCall(Call):
    collected: dict[str, list[bytes]]

    def take(self, event: Message, waiter: Waiter) -> Work[None] | None:
        if event["event"] == "collected":
            self.collected.setdefault(event["path"], []).append(a2b_base64(event["base64"]))
        return super().take(event, waiter)

    def result(self) -> ExecutionResult:
        result = from_call(self)
        if not self.was_cut_off:  # or the last file could be a part
            result.collected = {path: b"".join(pieces) for path, pieces in self.collected.items()}
        return result


async def _ask_with_files(sandbox: Any, call: Call, files: Mapping[Any, Any]) -> None:
    """A connection's open line is answered with the workspace of its next request."""
    opening, waiter = Call(open_line({})), sandbox._waiter
    connection = await sandbox._opened().deliver(waiter, opening)
    try:
        for path, data in files.items():
            await kern_files(sandbox, ["write"], path, Source("data", data), opening.last["workspace"])
        await connection.ask(waiter, call)
        call.raise_if_refused()
    except BaseException as error:
        await connection.end(waiter.after(error))
        raise
    connection.close(wait=False)


class Runner:
    """Runs jobs: here on sandboxes of its own, or pickled elsewhere on those that the process shares."""

    def __init__(self, sandbox_args: Message, waiter: Waiter, batch: bytes = b"") -> None:
        """Only a copy in another process is given the name of its `batch`."""
        self.sandbox_args, self.waiter, self.batch = sandbox_args, waiter, batch or os.urandom(16)
        self.tools = tools_of(sandbox_args.get("tools"))  # these go with each job, as a sandbox may be shared
        self.shelf = shelf if batch else Shelf()
        self.stopped = False
        self.running: list[Shared] = []  # the sandbox of each job, which may have left the shelf
        self.usual: Shared | None = None  # that of the jobs with no cap of their own

    def __reduce__(self) -> tuple[object, ...]:
        return _runner_elsewhere, (self.sandbox_args, self.batch)

    async def _sandbox(self, **caps: Any) -> Shared:
        if self.usual and not caps:
            return self.usual
        wanted = Shared(**{**self.sandbox_args, **caps, "tools": None})
        wanted._idle_seconds, wanted._waiter = IDLE_SECONDS, self.waiter
        sandbox = self.shelf.find(wanted, self.batch if wanted._names_more() else None)
        await self.waiter.in_turn(sandbox._turn, sandbox._open)
        if not caps:
            self.usual = sandbox
        return sandbox

    async def run(self, jobs: list[Message]) -> Report:
        """Leaves the rest of the jobs when the first are slow, so that they can go to other workers.

        With no jobs it fetches and sets up the image, and raises what would fail every job.
        """
        if not jobs:
            await self._sandbox()
        results, began = [], time.monotonic()
        for job in jobs:
            try:
                results.append(await self._run_one(job))
            except SandboxError as error:
                fault = SandboxFault("startup_failed", str(error), error.setting)
                results.append(ExecutionResult("", "", 1, 0, fault))
            if self.stopped or time.monotonic() - began > 2 * GROUP_SECONDS:
                break
        return results, time.monotonic() - began

    def run_blocking(self, jobs: list[Message], _token: bytes) -> Report:
        return finish(self.run(jobs))

    async def _run_one(self, job: Message) -> ExecutionResult:
        for key in job.keys() - JOB_KEYS:
            raise SandboxError(f"a job has no {key!r}; its keys are {', '.join(JOB_KEYS)}")
        job = {key: value for key, value in job.items() if value is not None}
        line = _request_line(job, self.tools.facts if self.tools else None)
        sandbox = await self._sandbox(**{key: job[key] for key in job.keys() & {"memory_mb"}})
        call = _JobCall(line, *sandbox._callbacks(None, None), job.get("stdin"))
        call.collected, call.tools = {}, self.tools
        try:
            self.running.append(sandbox)
            if self.stopped:
                await sandbox._close(self.waiter)
            if job.get("files"):
                await _ask_with_files(sandbox, call, job["files"])
            else:
                await sandbox._opened().ask(self.waiter, call)
        finally:
            self.running.remove(sandbox)
        return call.result()

    def stop(self) -> None:
        """Ends the jobs that run in this process."""
        self.stopped = True
        for sandbox in filter(None, [self.usual, *self.running, *self.shelf.sandboxes.values()]):
            finish(sandbox._close(BLOCKING))


def _runner_elsewhere(sandbox_args: Message, batch: bytes) -> Runner:
    return Runner(sandbox_args, BLOCKING, batch)
