"""The blocking API."""

from __future__ import annotations

import functools

from ._async import AsyncSandbox, Awaited
from ._base import KernelBase, SandboxBase
from ._protocol import request_line, result_maker
from ._waiting import BLOCKING, finish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from typing_extensions import Concatenate, ParamSpec, Self

    from ._results import ExecutionResult
    from ._types import Callback, T, Work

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
    """One workspace, and a fresh box for each call. Many threads may call at once.

    with Sandbox(memory_mb=256) as sandbox:
        sandbox.write_file("data.txt", "1 2 3")
        print(sandbox.run_code("print(open('data.txt').read())").stdout)
    """

    run_code = _blocking(AsyncSandbox.run_code)
    run = _blocking(AsyncSandbox.run)
    write_file = _blocking(AsyncSandbox.write_file)
    read_file = _blocking(AsyncSandbox.read_file)
    list_files = _blocking(AsyncSandbox.list_files)
    snapshot = _blocking(AsyncSandbox.snapshot)
    restore = _blocking(AsyncSandbox.restore)
    changes = _blocking(AsyncSandbox.changes)
    diff = _blocking(AsyncSandbox.diff)
    apply = _blocking(AsyncSandbox.apply)
    discard = _blocking(AsyncSandbox.discard)

    def kernel(self, *, timeout_s: float | None = None) -> Kernel:
        """A Python interpreter on this workspace whose variables last. Use it in a with statement."""
        return Kernel(self, timeout_s=timeout_s)


class Kernel(KernelBase, _Blocking):
    """One interpreter that runs cell after cell. Sandbox.kernel() makes it."""

    def run_code(
        self,
        code: str,
        *,
        timeout_s: float | None = None,
        cpu_timeout_s: float | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> ExecutionResult:
        """Runs a cell. Variables outlast an exception or a timeout, unless the result has `state_lost`."""
        call = self._sandbox._call(request_line(timeout_s, cpu_timeout_s, code=code), on_stdout, on_stderr)
        with self._turn.lock:  # BLOCKING.in_turn would show in a cell's time
            finish(self._turn.admit(self._ask(BLOCKING, call)))
        return result_maker()(call)
