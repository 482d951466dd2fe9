"""The blocking API."""

from __future__ import annotations

import functools

from ._async import AsyncKernel, AsyncSandbox, Awaited, named_sandboxes
from ._base import KernelBase, SandboxBase
from ._process import AsyncProcess, ProcessBase
from ._protocol import result_maker
from ._session import Session
from ._waiting import BLOCKING, Waiter, finish

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from typing_extensions import Concatenate, ParamSpec, Self

    from ._results import ExecutionResult, SandboxInfo
    from ._types import Callback, Functions, Path, T, Text, Work

    P = ParamSpec("P")


def _blocking(method: Callable[Concatenate[Any, P], Work[T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self, *args, **kwargs))

    return call


class _Blocking:
    _waiter = BLOCKING
    close = _blocking(Awaited.close)

    def open(self) -> Self:
        """Makes it ready for calls, unless it is open already."""
        _blocking(Awaited.open)(self)
        return self

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *_: object) -> None:
        self.close()


class Sandbox(SandboxBase, _Blocking):
    """One workspace, and a fresh box for each call, or with `persist` one for all. Many threads may call at once.

    with Sandbox(memory_mb=256) as sandbox:
        sandbox.write_file("data.txt", "1 2 3")
        print(sandbox.run_code("print(open('data.txt').read())").stdout)
    """

    run_code = _blocking(AsyncSandbox.run_code)
    run = _blocking(AsyncSandbox.run)
    get_host = _blocking(AsyncSandbox.get_host)
    write_file = _blocking(AsyncSandbox.write_file)
    read_file = _blocking(AsyncSandbox.read_file)
    list_files = _blocking(AsyncSandbox.list_files)
    stat = _blocking(AsyncSandbox.stat)
    list_dir = _blocking(AsyncSandbox.list_dir)
    realpath = _blocking(AsyncSandbox.realpath)
    make_dir = _blocking(AsyncSandbox.make_dir)
    remove = _blocking(AsyncSandbox.remove)
    snapshot = _blocking(AsyncSandbox.snapshot)
    restore = _blocking(AsyncSandbox.restore)
    changes = _blocking(AsyncSandbox.changes)
    diff = _blocking(AsyncSandbox.diff)
    apply = _blocking(AsyncSandbox.apply)
    discard = _blocking(AsyncSandbox.discard)
    destroy = _blocking(AsyncSandbox.destroy)

    def start(
        self,
        argv: Sequence[Path],
        *,
        timeout_s: float | None = None,
        pty: bool | tuple[int, int] = False,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        text: Text = False,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> Process:
        """Starts a program, which runs until `timeout_s` or the sandbox's end. Needs `persist`."""
        request = {"argv": argv, "timeout_s": timeout_s, "pty": pty, "cwd": cwd, "env": env, "text": text}
        return finish(Process(self, request, on_stdout, on_stderr)._begin())

    def kernel(
        self,
        *,
        timeout_s: float | None = None,
        interrupt_grace_s: float | None = None,
        init: str | None = None,
    ) -> Kernel:
        """A Python interpreter on this workspace whose variables last. Use it in a with statement.

        `init` is code that runs as it opens, and again in each interpreter that replaces it.
        """
        return Kernel(self, timeout_s=timeout_s, interrupt_grace_s=interrupt_grace_s, init=init)

    def as_async(self) -> AsyncSandbox:
        """This same sandbox, with calls to await. Opening or closing either does so for both."""
        return _AsyncView(self)

    @classmethod
    def connect(cls, name: str) -> Self:
        """Opens the running sandbox of that name, whatever its settings. Raises if there is none."""
        return cls._attaching(name).open()

    @staticmethod
    def list() -> builtins.list[SandboxInfo]:
        """The named sandboxes that are running, the oldest first."""
        return finish(named_sandboxes(Session({}), BLOCKING))


class _AsyncView(AsyncSandbox):
    """Its attributes are those of the Sandbox, which it keeps from being collected and so closed."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Sandbox) -> None:
        self._owner, self.__dict__ = owner, vars(owner)

    async def _open(self, waiter: Waiter) -> None:
        await self._owner._open(waiter)  # or the sandbox would end with this view


class Process(ProcessBase):
    """A program in the background. Sandbox.start() makes it, and its callbacks run in a thread."""

    _waiter = BLOCKING
    write = _blocking(AsyncProcess.write)
    close_stdin = _blocking(AsyncProcess.close_stdin)
    resize = _blocking(AsyncProcess.resize)
    kill = _blocking(AsyncProcess.kill)
    wait_for_port = _blocking(AsyncProcess.wait_for_port)
    wait = _blocking(AsyncProcess.wait)


class Kernel(KernelBase, _Blocking):
    """One interpreter that runs cell after cell. Sandbox.kernel() makes it."""

    get_host = _blocking(AsyncKernel.get_host)

    def run_code(
        self,
        code: str,
        *,
        timeout_s: float | None = None,
        cpu_timeout_s: float | None = None,
        text: Text = False,
        tools: Functions | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> ExecutionResult:
        """Runs a cell. Variables outlast an exception or a timeout, unless the result has `state_lost`."""
        call = self._sandbox._run_call(
            {"code": code}, timeout_s, cpu_timeout_s, on_stdout, on_stderr, None, text, tools
        )
        with self._turn.lock:  # BLOCKING.in_turn would show in a cell's time
            finish(self._turn.admit(self._ask(BLOCKING, call)))
        return result_maker()(call)
