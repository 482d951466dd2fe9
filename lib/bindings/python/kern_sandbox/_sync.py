"""The blocking API."""

from __future__ import annotations

import functools

from ._base import KernelBase, SandboxBase
from ._calls import KernelCalls, SandboxCalls
from ._waiting import BLOCKING, Turn, Waiter, finish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Coroutine
    from typing import Any

    from typing_extensions import Concatenate, ParamSpec, Self

    from ._results import ExecutionResult
    from ._types import Data, T

    P = ParamSpec("P")


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self, *args, **kwargs))

    return call


class _Blocking:
    _waiter: Waiter = BLOCKING
    _turn: Turn
    _open: Callable[[Waiter], Awaitable[None]]
    _close: Callable[[Waiter], Coroutine[Any, Any, None]]

    def open(self) -> Self:
        """Makes it ready for calls, unless it is open already."""
        finish(BLOCKING.in_turn(self._turn, self._open, BLOCKING))
        return self

    def close(self) -> None:
        """Ends all that it runs. A sandbox also removes a private workspace."""
        finish(self._close(BLOCKING))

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

    run_code = _blocking(SandboxCalls.run_code)
    run = _blocking(SandboxCalls.run)
    write_file = _blocking(SandboxCalls.write_file)
    read_file = _blocking(SandboxCalls.read_file)
    list_files = _blocking(SandboxCalls.list_files)
    snapshot = _blocking(SandboxCalls.snapshot)
    restore = _blocking(SandboxCalls.restore)

    def kernel(self, *, timeout_s: float | None = None) -> Kernel:
        """A Python interpreter on this workspace whose variables last. Use it in a with statement."""
        return Kernel(self, timeout_s=timeout_s)


class Kernel(KernelBase, _Blocking):
    """One interpreter that runs cell after cell. Sandbox.kernel() makes it."""

    run_code = _blocking(KernelCalls.run_code)


class ThrowAway(Sandbox):
    """For one that is opened at once: opening checks the settings too."""

    def _check(self) -> None:
        pass


def run_code(
    code: str, *, language: str = "python", stdin: Data | None = None, **sandbox_args: Any
) -> ExecutionResult:
    """Runs source text in a Sandbox(**sandbox_args) that lasts for this call."""
    with ThrowAway(**sandbox_args) as sandbox:
        return sandbox.run_code(code, language=language, stdin=stdin)
