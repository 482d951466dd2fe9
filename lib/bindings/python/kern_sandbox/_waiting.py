"""How a call waits.

The logic of this package is written once, as coroutines that wait only through a Waiter. The one here blocks
and never suspends, so `finish` runs such a coroutine with no event loop. _async has the other.
"""

from __future__ import annotations

import os
import socket
import threading
import weakref

from ._errors import SandboxError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Coroutine
    from typing import Any

    from ._types import T

CHUNK = 1 << 16


# Held while a process is started, so that a fork in another thread copies no socket that is not listed yet.
starting = threading.RLock()
fork_aware: weakref.WeakSet[Any] = weakref.WeakSet()  # each has the method after_fork


def _in_forked_child() -> None:
    starting.release()
    for item in list(fork_aware):
        item.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=starting.acquire, after_in_parent=starting.release, after_in_child=_in_forked_child
    )


class Turn:
    """Lets threads and tasks in one at a time."""

    def __init__(self) -> None:
        self.after_fork()
        fork_aware.add(self)

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        self.latest: Any = None  # the coroutine that was let in last
        self.queue: tuple[object, Any] = (None, None)  # an event loop, and the lock at which its tasks wait

    def admit(self, work: Callable[..., Awaitable[T]], *args: Any) -> Awaitable[T]:
        """For the holder of `lock`, which a callback or a signal handler gets a second time."""
        # Not a flag, which a Ctrl-C at the wrong moment would leave set.
        if self.latest and (self.latest.cr_running or self.latest.cr_await):
            raise SandboxError("this thread is in the middle of a call here; wait for it to return")
        self.latest = call = work(*args)
        return call


class Waiter:
    can_await = False

    async def send(self, link: socket.socket, data: bytes | bytearray) -> bool:
        """False if the other end is gone."""
        try:
            link.sendall(data, socket.MSG_NOSIGNAL)
        except ConnectionError:
            return False
        return True

    async def receive(self, link: socket.socket) -> bytes | None:
        """Empty at the end, or None if the other end went without reading all that it was sent."""
        try:
            return link.recv(CHUNK)
        except ConnectionResetError:
            return None

    async def call(self, blocking: Callable[..., T], *args: Any) -> T:
        return blocking(*args)

    async def in_turn(self, turn: Turn, work: Callable[..., Awaitable[T]], *args: Any) -> T:
        with turn.lock:
            return await turn.admit(work, *args)

    def after(self, error: BaseException) -> Waiter:
        """The one to clean up with. A coroutine that is being closed may not suspend."""
        return BLOCKING if isinstance(error, GeneratorExit) else self


BLOCKING = Waiter()


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that waits through BLOCKING."""
    try:
        work.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    raise AssertionError("a blocking call was suspended")
