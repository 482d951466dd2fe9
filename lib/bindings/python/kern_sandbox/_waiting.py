"""How a call waits.

The logic of this package is written once, as coroutines that wait only through a Waiter. LOOP suspends them.
BLOCKING never does, so `finish` runs them with no event loop, and asyncio, which is slow to import, stays out.
"""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import weakref

from ._errors import SandboxError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ._inlet import Inlet
    from ._types import T, Work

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

    def admit(self, work: Work[T]) -> Work[T]:
        """For the holder of `lock`, which a callback or a signal handler gets a second time."""
        # Not a flag, which a Ctrl-C at the wrong moment would leave set.
        if self.latest and (self.latest.cr_running or self.latest.cr_await):
            work.close()
            raise SandboxError("this thread is in the middle of a call here; wait for it to return")
        self.latest = work
        return work


class Latch(threading.Event):
    """An event that tasks can wait for too, whichever thread sets it."""

    def __init__(self) -> None:
        super().__init__()
        self.wakers: set[Callable[[], object]] = set()

    def set(self) -> None:
        super().set()
        for wake in self.wakers.copy():
            with contextlib.suppress(RuntimeError):  # its event loop is closed
                wake()


class Waiter:
    can_await = False

    async def send(self, link: socket.socket, data: bytes) -> bool:
        """False if the other end is gone."""
        try:
            link.sendall(data, socket.MSG_NOSIGNAL)
        except ConnectionError:
            return False
        return True

    async def receive(self, inlet: Inlet) -> bytes | None:
        return inlet.read()

    async def call(self, blocking: Callable[..., T], *args: Any) -> T:
        return blocking(*args)

    async def in_turn(self, turn: Turn, work: Callable[..., Work[T]], *args: Any) -> T:
        """Calls work(self, *args) when nobody else has the turn."""
        with turn.lock:
            return await turn.admit(work(self, *args))

    async def until(self, latch: Latch, timeout_s: float | None = None) -> None:
        """Returns when it is set, or the time is up."""
        latch.wait(timeout_s and min(timeout_s, threading.TIMEOUT_MAX))

    def detach(self, work: Work[None], at_end: Callable[[], None]) -> Callable[[], bool]:
        """Runs it in the background. Returns a test of whether the caller is within that work."""

        def run() -> None:
            try:
                finish(work)
            finally:
                at_end()

        thread = threading.Thread(target=run, name="kern-process", daemon=True)
        thread.start()
        return lambda: threading.current_thread() is thread

    def after(self, error: BaseException) -> Waiter:
        """The one to clean up with. A coroutine that is being closed may not suspend."""
        return BLOCKING if isinstance(error, GeneratorExit) else self


async def _until_writable(fd: int) -> None:
    import asyncio

    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_writer(fd, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_writer(fd)


class _LoopWaiter(Waiter):
    """It leaves the socket blocking, and keeps no loop, so threads and loops can use one sandbox in turn."""

    can_await = True

    def __init__(self) -> None:
        self._tasks: set[object] = set()  # an event loop refers to them only weakly

    async def send(self, link: socket.socket, data: bytes) -> bool:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[link.send(rest, socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                await _until_writable(link.fileno())
            except ConnectionError:
                return False
        return True

    async def receive(self, inlet: Inlet) -> bytes | None:
        import asyncio

        await inlet.arrival(asyncio.get_running_loop())
        return inlet.read()

    async def call(self, blocking: Callable[..., T], *args: Any) -> T:
        import asyncio

        # Shielded, or a cancellation would drop clean-up that is still in the executor's queue.
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, blocking, *args))

    async def in_turn(self, turn: Turn, work: Callable[..., Work[T]], *args: Any) -> T:
        import asyncio

        loop = asyncio.get_running_loop()
        known, queue = turn.queue
        if known is not loop:
            queue = asyncio.Lock()
            turn.queue = loop, queue
        async with queue:
            lock = turn.lock
            while not lock.acquire(False):  # another thread has it, and cannot wake this loop
                await asyncio.sleep(0.005)
            try:
                return await turn.admit(work(self, *args))
            finally:
                lock.release()

    async def until(self, latch: Latch, timeout_s: float | None = None) -> None:
        import asyncio

        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        latch.wakers.add(wake := lambda: loop.call_soon_threadsafe(woken.set))
        timer = None if timeout_s is None else loop.call_later(timeout_s, woken.set)
        try:
            if not latch.is_set():
                await woken.wait()
        finally:
            latch.wakers.remove(wake)
            if timer:
                timer.cancel()

    def detach(self, work: Work[None], at_end: Callable[[], None]) -> Callable[[], bool]:
        import asyncio

        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: at_end())
        return lambda: asyncio.current_task() is task


BLOCKING, LOOP = Waiter(), _LoopWaiter()


def finish(work: Work[T]) -> T:
    """Runs a coroutine that waits through BLOCKING."""
    try:
        work.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    raise AssertionError("a blocking call was suspended")
