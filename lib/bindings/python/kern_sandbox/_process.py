"""A program in the background of a lasting sandbox. PROCESSES in kern-cell(1) has the protocol."""

from __future__ import annotations

import os
from binascii import b2a_base64

from ._errors import SandboxError, WaitTimeout
from ._protocol import Call, request_line, result_maker
from ._source import Source
from ._waiting import LOOP, Latch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Self

    from ._base import SandboxBase
    from ._results import ExecutionResult
    from ._session import Session
    from ._types import Callback, Data, Message, Work
    from ._waiting import Waiter

STDERR_SHOWN = 2000


class LiveCall(Call):
    """The request, which a thread or task follows to its end. That keeps no Process or Sandbox alive."""

    started: Message | None = None
    outcome: ExecutionResult | str = (
        "the event loop that followed the process has ended, so its end is unknown"
    )
    refusal: SandboxError | None = None
    _has_passed = False  # some output was shown and not kept

    def __init__(self, line: bytes, on_stdout: Callback | None, on_stderr: Callback | None) -> None:
        super().__init__(line, on_stdout, on_stderr)
        self.begun, self.ended = Latch(), Latch()

    def take(self, event: Message, waiter: Waiter) -> Work[None] | None:
        self._has_passed |= "passing" in event
        if event["event"] == "started":
            self.started = event
            self.begun.set()
        return super().take(event, waiter)

    async def follow(self, session: Session, waiter: Waiter) -> None:
        try:
            await session.ask(waiter, self)
        except SandboxError as error:
            if not self.started:
                self.refusal = error
                return
            if not session.owns_box():
                self.outcome = "this client of the sandbox was closed, and the process may still run there"
                return
            fault = {"type": "killed", "message": "the sandbox was closed, which ended the process"}
            text = f"[sandbox: killed] {fault['message']}"
            self.cut_off({**session.ready["if_killed"], "fault": fault, "text": text})
        self.last["truncated"] |= self._has_passed and self.was_cut_off
        self.outcome = result_maker()(self)
        self.stdout, self.stderr = [], []

    def end(self) -> None:
        self.ended.set()
        self.begun.set()


class ProcessBase:
    _waiter: Waiter = LOOP

    def __init__(
        self, sandbox: SandboxBase, request: Message, out: Callback | None, err: Callback | None
    ) -> None:
        self._sandbox, self._session, self._owner = sandbox, sandbox._opened(), os.getpid()
        request = {**request, "pty": request["pty"] or None, "background": True}
        self._call = LiveCall(request_line(**request), *sandbox._callbacks(out, err))
        self._call.wants_text = bool(request["text"])

    async def _begin(self) -> Self:
        call, waiter = self._call, self._waiter
        self._is_reader = waiter.detach(call.follow(self._session, waiter), call.end)
        try:
            await waiter.until(call.begun)
        except GeneratorExit:  # its event loop runs no more
            raise
        except BaseException:  # nobody would have a handle on the process
            await waiter.until(call.begun)
            await self._act(signal=9)
            raise
        if call.refusal:
            raise call.refusal
        return self

    async def _act(self, timeout_s: float | None = None, **action: object) -> bool:
        """False if the process is known to be gone. What it has left may still listen on a port."""
        has_ended = not isinstance(self._call.outcome, str) and "port" not in action
        if not self._call.started or has_ended or (self._session.closed and self._session.owns_box()):
            return False
        call = Call(request_line(timeout_s=timeout_s, process=self._call.started["process"], **action))
        call.only_for = self._call.cell
        try:
            await self._session.ask(self._waiter, call)
        except SandboxError:
            if not hasattr(call, "last") or call.last.get("kind") != "ended":
                raise
            return False
        return not call.was_cut_off

    def _result(self) -> ExecutionResult | None:
        if not self._call.ended.is_set():
            if self._owner != os.getpid():
                raise SandboxError("only the Python process that called start() can learn how that ends")
            return None
        if isinstance(self._call.outcome, str):
            raise SandboxError(self._call.outcome)
        return self._call.outcome

    @property
    def pid(self) -> int | None:
        """Its id in the box, or None if it got no process."""
        return self._call.started["pid"] if self._call.started else None

    def poll(self) -> int | None:
        """None while it runs, and then its exit code. It never waits."""
        result = self._result()
        return None if result is None else result.exit_code

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.pid}>"


class AsyncProcess(ProcessBase):
    """Process, with calls to await, except for poll(). Cancelling one leaves the program running."""

    async def write(self, data: Data) -> None:
        """Returns when its stdin has taken it all. Text becomes UTF-8."""
        source = Source("data", data)
        while piece := await source.read(self._waiter):
            if not await self._act(stdin_base64=b2a_base64(piece, newline=False).decode()):
                raise SandboxError("the process has ended, and takes no more input")

    async def close_stdin(self) -> None:
        """Ends its input. A terminal is sent Ctrl-D."""
        await self._act(close_stdin=True)

    async def resize(self, cols: int, rows: int) -> None:
        """Sets the size of its terminal."""
        await self._act(size=[cols, rows])

    async def kill(self, signal: int = 9) -> None:
        """Sends a signal, unless it has ended. SIGKILL also ends all that it has started."""
        await self._act(signal=signal)

    async def wait_for_port(self, port: int, timeout_s: float = 30) -> None:
        """Returns when something in the box listens on that TCP port. Raises if the process ends first."""
        if await self._act(timeout_s, port=port):
            return
        result = await AsyncProcess.wait(self)
        how = (
            f"{result.fault.type}: {result.fault.message}"
            if result.fault
            else f"exit code {result.exit_code}"
        )
        said = (result.stderr or result.stdout)[-STDERR_SHOWN:].strip()  # a terminal has only stdout
        raise SandboxError(
            f"nothing listens on port {port}, and the process has ended with {how}"
            + (said and f"; it said:\n{said}"),
            setting=result.fault.setting if result.fault else None,
        )

    async def wait(self, timeout_s: float | None = None) -> ExecutionResult:
        """Its result. Raises WaitTimeout after `timeout_s`, and leaves it running."""
        if timeout_s is not None and not (isinstance(timeout_s, (int, float)) and timeout_s >= 0):
            raise SandboxError(f"timeout_s must be None or a number of seconds, not {timeout_s!r}")
        if self._result() is None:
            if self._is_reader():
                raise SandboxError(
                    "a process cannot be waited for in its own callback; let that return first"
                )
            await self._waiter.until(self._call.ended, timeout_s)
        if (result := self._result()) is None:
            raise WaitTimeout(f"the process still runs after {timeout_s:g} s; wait again, or call kill()")
        return result
