"""What the blocking and the asyncio classes share: their settings, and how they open and close."""

from __future__ import annotations

import weakref

from ._connection import CLOSED, Connection, Gone
from ._errors import SandboxError
from ._protocol import Call, open_line, plain
from ._session import Session, check
from ._waiting import Turn, Waiter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from ._types import Callback, Data, Message, Path

NOT_OPEN = "the {} is not open; use it in a with statement, or call open()"


class SandboxBase:
    _waiter: Waiter
    image: str | None
    workspace: Path | None

    if TYPE_CHECKING:  # each parameter of the constructor is also an attribute

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def __init__(
        self,
        image: str | None = None,
        *,
        setup: str | None = None,
        setup_files: Sequence[Path] | None = None,
        workspace: Path | None = None,
        memory_mb: int | None = 512,
        cpus: float | None = None,
        pids: int | None = 256,
        disk_mb: int | None = 4096,
        timeout_s: float = 30,
        network: bool = False,
        egress_allow: Sequence[str] | None = None,
        mounts: Mapping[Any, str | tuple[str, str]] | None = None,
        tmpfs: Sequence[str] | Mapping[str, str | int] | None = None,
        env: Mapping[str, str] | None = None,
        user: str | int | None = None,
        max_output_bytes: int = 64 << 20,
        require_limits: bool = False,
        pyc_cache: bool = True,
        track_files: bool = True,
        concurrency: int | None = None,
        prewarm: int = 0,
        preload: Sequence[str] = (),
        args: Sequence[str] = (),
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
        security_profile: str = "untrusted",
        cap_drop: Sequence[str] = ("ALL",),
        deps_readonly: bool = True,
        enforce_limits: bool = True,
    ) -> None:
        """Checks the settings, and makes nothing yet. kern-python(3) explains each."""
        given = {name: value for name, value in locals().items() if name != "self"}
        vars(self).update(given)
        self._setting_names = [name for name in given if name not in ("on_stdout", "on_stderr")]
        self._session: Session | None = None
        self._turn = Turn()
        Call(b"", None, on_stdout, on_stderr)  # refuses a callback that is no function
        self._check()

    def _settings(self) -> Message:
        # A copy, so that a process that is started later gets what the first got.
        return {name: plain(getattr(self, name)) for name in self._setting_names}

    def _check(self) -> None:
        self.image = check(self._settings())["image"]

    def _call(self, line: bytes, stdin: Data | None, out: Callback | None, err: Callback | None) -> Call:
        """A call's own callbacks take the place of the sandbox's."""
        out = self.on_stdout if out is None else out
        return Call(line, stdin, out, self.on_stderr if err is None else err)

    def _opened(self) -> Session:
        if self._session is None:
            raise SandboxError(NOT_OPEN.format("sandbox"))
        return self._session

    async def _open(self, waiter: Waiter) -> None:
        """For the holder of the turn."""
        if self._session is not None:
            return
        session = Session(self._settings())
        self._finalizer = weakref.finalize(self, session.close)
        try:
            await session.start(waiter, listen=True)
        except BaseException:
            self._finalizer()
            raise
        if self.workspace is None:
            self.workspace = session.ready["workspace"]
        self._session = session

    async def _close(self, waiter: Waiter) -> None:
        session, self._session = self._session, None
        if session is not None:
            if session.settings["workspace"] is None:
                self.workspace = None
            session.hang_up()
            await waiter.call(self._finalizer)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.image!r}, {'open' if self._session else 'not open'}>"


class KernelBase:
    _waiter: Waiter

    def __init__(self, sandbox: SandboxBase, *, timeout_s: float | None = None) -> None:
        self.timeout_s = timeout_s
        self._sandbox = sandbox
        self._seat: tuple[Session, Connection] | None = None
        self._finalizer: Callable[[], object] = lambda: None
        self._turn = Turn()
        self._was_killed = False  # as the last result said, so the next need not say it again
        if timeout_s is not None:
            check({"timeout_s": timeout_s})

    async def _open(self, waiter: Waiter) -> None:
        """For the holder of the turn, as is _ask."""
        if self._seat is None or self._seat[0].closed:
            await self._start(waiter, self._sandbox._opened(), self._seat, state_lost=False)

    async def _start(self, waiter: Waiter, session: Session, old: object, state_lost: bool) -> Connection:
        """Takes a new seat in place of the `old` one."""
        own = {} if self.timeout_s is None else {"timeout_s": self.timeout_s}
        call = Call(open_line({"kernel": True, **own}))
        connection = await session.deliver(waiter, call)
        connection.has_kernel, connection.state_lost = True, state_lost
        if call.last["event"] == "error" or self._seat is not old:  # it may have been closed meanwhile
            connection.close()
            call.raise_if_refused()
            raise SandboxError(CLOSED)
        ended, self._finalizer = self._finalizer, weakref.finalize(self, connection.close)
        self._seat = session, connection
        ended()
        return connection

    async def _close(self, waiter: Waiter) -> None:
        seat, self._seat = self._seat, None
        if seat is not None:
            seat[1].hang_up()
            await waiter.call(self._finalizer)

    async def _ask(self, waiter: Waiter, call: Call) -> None:
        if self._seat is None or self._seat[0].closed:
            raise SandboxError(NOT_OPEN.format("kernel"))
        session, connection = seat = self._seat
        try:
            await connection.ask(waiter, call)
        except Gone:  # its kern-cell was killed, or belongs to the process that this was forked from
            connection = await self._start(waiter, session, seat, state_lost=not self._was_killed)
            try:
                await connection.ask(waiter, call)
            except Gone:
                call.cut_off(state_lost=True)
        call.raise_if_refused()
        verdict, fault = call.last, call.last["fault"]
        self._was_killed = verdict["state_lost"] and fault and fault["type"] == "killed"
        if connection.state_lost:
            verdict["state_lost"], connection.state_lost = True, False
