"""What the blocking and the asyncio classes share: their settings, and how they open and close."""

from __future__ import annotations

import sys
import weakref

from ._connection import CLOSED, Connection
from ._errors import SandboxError
from ._protocol import Call, open_line, plain, request_line, tools_of
from ._session import Session, check
from ._waiting import Turn, Waiter

TYPE_CHECKING = False
if TYPE_CHECKING:
    import dataclasses
    from collections.abc import Mapping, Sequence
    from dataclasses import dataclass
    from typing import Any

    from typing_extensions import Self

    from ._tools import Tools
    from ._types import Callback, Data, Functions, Message, Path, Text
else:

    def dataclass(eq):
        """The real one is slow to import, and has no keyword-only fields in Python 3.9."""

        def add_constructor(cls):
            first, *others = (f"{name}={getattr(cls, name)!r}" for name in cls.__annotations__)
            source = f"def __init__(self, {first}, *, {', '.join(others)}): self._take(locals())"
            exec(source, scope := {})  # noqa: S102 - so that help() and inspect see real parameters
            cls.__init__ = scope["__init__"]
            cls.__init__.__annotations__ = cls.__annotations__
            return cls

        return add_constructor


NOT_OPEN = "the {} is not open; use it in a with statement, or call open()"


@dataclass(eq=False)
class SandboxBase:
    """Each field is a setting, which kern-sdk(3) explains. Only `image` can be given by position."""

    image: str | None = None
    if TYPE_CHECKING and sys.version_info >= (3, 10):
        _: dataclasses.KW_ONLY
    isolation: str | None = None
    setup: str | None = None
    setup_files: Sequence[Path] | None = None
    setup_env: Sequence[str] | None = None
    workspace: Path | None = None
    project: Path | None = None
    draft: bool = False
    persist: bool = False
    writable: bool = False
    name: str | None = None
    persist_ttl_s: float = 3600
    memory_mb: int | None = 512
    cpus: float | None = None
    pids: int | None = 256
    disk_mb: int | None = 4096
    timeout_s: float = 30
    cpu_timeout_s: float | None = None
    interrupt_grace_s: float = 1
    network: bool = False
    egress_allow: Sequence[str] | None = None
    mounts: Mapping[Any, str | tuple[str, str]] | None = None
    allow_git_writes: bool = False
    tmpfs: Sequence[str] | Mapping[str, str | int] | None = None
    env: Mapping[str, str] | None = None
    user: str | int | None = None
    max_output_bytes: int = 64 << 20
    require_limits: bool = False
    pyc_cache: bool = True
    track_files: bool = True
    concurrency: int | None = None
    warm: bool = True
    prewarm: int = 0
    preload: Sequence[str] = ()
    args: Sequence[str] = ()
    tools: Functions | None = None
    on_stdout: Callback | None = None
    on_stderr: Callback | None = None
    security_profile: str | None = "untrusted"
    cap_drop: Sequence[str] = ("ALL",)
    deps_readonly: bool = True
    enforce_limits: bool = True

    _resumes = True  # a new kern-cell takes up the workspace of one that has ended
    _attaches = False  # it takes the named sandbox as that is

    def _take(self, arguments: Message) -> None:
        """The body of the constructor. It checks the settings, and makes nothing yet."""
        vars(self).update((name, arguments[name]) for name in SandboxBase.__annotations__)
        self._session: Session | None = None
        self._turn = Turn()
        Call(b"", self.on_stdout, self.on_stderr)  # refuses a callback that is no function
        self._check()

    def _settings(self) -> Message:
        # A copy, so that a process that is started later gets what the first got.
        names = (name for name in SandboxBase.__annotations__ if not name.startswith("on_"))
        settings = {name: plain(getattr(self, name)) for name in names if name != "tools"}
        self._tools: Tools | None = tools_of(self.tools)
        return {**settings, "tools": self._tools and self._tools.facts}

    def _check(self) -> None:
        ready = check(self._settings())
        self.image, self.persist = ready["image"], ready["settings"]["persist"]
        self.description: str = ready["description"]  # tells a model what the sandbox is like

    def _facts(self, **changes: object) -> Message:
        """The "ready" that kern-cell would give with those other settings."""
        # A private workspace that is open already would be refused as a setting.
        return check({**(self._session.settings if self._session else self._settings()), **changes})

    @classmethod
    def _attaching(cls, name: str) -> Self:
        """One whose other settings are not known until it is open."""
        self = cls.__new__(cls)
        self.name, self._attaches, self._session, self._turn = name, True, None, Turn()
        return self

    def _callbacks(
        self, out: Callback | None, err: Callback | None
    ) -> tuple[Callback | None, Callback | None]:
        """A call's own take the place of the sandbox's."""
        return self.on_stdout if out is None else out, self.on_stderr if err is None else err

    def _run_call(
        self,
        request: Message,
        timeout_s: float | None = None,
        cpu_timeout_s: float | None = None,
        out: Callback | None = None,
        err: Callback | None = None,
        stdin: Data | None = None,
        text: Text = False,
        tools: Functions | None = None,
    ) -> Call:
        """For a request that runs code or a program to its end. Its own `tools` take the place of the sandbox's."""
        offered = None if "argv" in request else self._tools if tools is None else tools_of(tools)
        limits = {"timeout_s": timeout_s, "cpu_timeout_s": cpu_timeout_s}
        line = request_line(**request, **limits, text=text or None, tools=offered and offered.facts)
        call = Call(line, *self._callbacks(out, err), stdin)
        call.wants_text, call.tools = bool(text), offered
        return call

    def _opened(self) -> Session:
        if self._session is None:
            raise SandboxError(NOT_OPEN.format("sandbox"))
        return self._session

    async def _open(self, waiter: Waiter) -> None:
        """For the holder of the turn."""
        if self._session is None:
            settings = {"name": self.name, "attach": True} if self._attaches else self._settings()
            session = Session(settings, self._resumes)
            self._finalizer = weakref.finalize(self, session.close)
            await session.start(waiter, listen=True)
            if self._attaches:
                theirs = session.ready["settings"]
                vars(self).update(
                    (name, theirs[name]) for name in SandboxBase.__annotations__.keys() & theirs
                )
                session.settings = self._settings()
            if self.workspace is None:
                self.workspace = session.ready["workspace"]
            self.description = session.ready["description"]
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
    _connection: Connection | None = None
    _was_killed = False  # as the last result said, so the next need not say it again

    def __init__(
        self,
        sandbox: SandboxBase,
        *,
        timeout_s: float | None = None,
        interrupt_grace_s: float | None = None,
        init: str | None = None,
    ) -> None:
        self.timeout_s, self.interrupt_grace_s, self.init = timeout_s, interrupt_grace_s, init
        self._sandbox = sandbox
        self._turn = Turn()
        if limits := self._limits():
            check(limits)

    def _limits(self) -> Message:
        limits = {"timeout_s": self.timeout_s, "interrupt_grace_s": self.interrupt_grace_s}
        return {name: value for name, value in limits.items() if value is not None}

    @property
    def description(self) -> str:
        """Tells a model what the kernel is like."""
        return str(self._sandbox._facts(kernel=True, **self._limits())["description"])

    def __del__(self) -> None:
        if self._connection and not self._connection.hung_up:
            self._connection.close()

    async def _open(self, waiter: Waiter) -> None:
        """For the holder of the turn, as are _deliver and _ask."""
        if self._connection is None or self._connection.hung_up:
            await self._start(waiter, self._connection)
            if self.init is not None:
                await self._try_init(waiter)

    async def _try_init(self, waiter: Waiter) -> None:
        """kern-cell runs it ahead of an interpreter's first cell, so an empty cell shows whether it works."""
        call = self._sandbox._run_call({"code": ""})
        try:
            await self._ask(waiter, call)
            if not call.last["completed"]:
                fault, error = call.last["fault"], call.last["error"]
                why = fault["message"] if fault else error["traceback"].rstrip() if error else "it exited"
                raise SandboxError(f"the kernel's init did not complete: {why}", setting="init")
        except BaseException as failure:
            await self._close(waiter.after(failure))
            raise

    async def _start(self, waiter: Waiter, old: Connection | None) -> Connection:
        """Starts an interpreter on a new connection, in place of the `old` one."""
        line = open_line({"kernel": True, "init": self.init, **self._limits()})
        connection = await self._sandbox._opened().deliver(waiter, Call(line))
        if self._connection is not old:
            connection.close()
            raise SandboxError(CLOSED)
        connection.has_kernel, self._connection = True, connection
        if old:
            old.close()
        return connection

    async def _close(self, waiter: Waiter) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.end(waiter)

    async def _deliver(self, waiter: Waiter, call: Call) -> Connection:
        connection = self._connection
        if connection is None or connection.hung_up:
            raise SandboxError(NOT_OPEN.format("kernel"))
        if not await connection.ask(waiter, call):
            connection = await self._start(waiter, connection)
            connection.state_lost = not self._was_killed
            await connection.ask(waiter, call)
        call.raise_if_refused()
        return connection

    async def _ask(self, waiter: Waiter, call: Call) -> None:
        connection = await self._deliver(waiter, call)
        verdict = call.last
        self._was_killed = verdict["state_lost"] and verdict["fault"] and verdict["fault"]["type"] == "killed"
        if connection.state_lost:
            verdict["state_lost"], connection.state_lost = True, False
