"""The asyncio API. A call takes no thread while its code runs."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, Callable

from ._calls import KernelCalls, SandboxCalls
from ._types import T
from ._waiting import Turn, Waiter

if TYPE_CHECKING:
    from typing_extensions import Self


async def _until_ready(
    link: socket.socket, watch: Callable[..., object], unwatch: Callable[[int], object]
) -> None:
    fd, ready = link.fileno(), asyncio.Event()
    watch(fd, ready.set)
    try:
        await ready.wait()
    finally:
        unwatch(fd)


class _LoopWaiter(Waiter):
    """It leaves the socket blocking, and keeps no loop, so threads and loops can use one sandbox in turn."""

    can_await = True

    async def send(self, link: socket.socket, data: bytes | bytearray) -> bool:
        loop, rest = asyncio.get_running_loop(), memoryview(data)
        while rest:
            try:
                rest = rest[link.send(rest, socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                await _until_ready(link, loop.add_writer, loop.remove_writer)
            except ConnectionError:
                return False
        return True

    async def receive(self, link: socket.socket) -> bytes | None:
        # Waiting first gives other tasks their turn during a flood of output.
        loop = asyncio.get_running_loop()
        await _until_ready(link, loop.add_reader, loop.remove_reader)
        return await super().receive(link)

    async def call(self, blocking: Callable[..., T], *args: Any) -> T:
        # Shielded, or a cancellation would drop clean-up that is still in the executor's queue.
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, blocking, *args))

    async def in_turn(self, turn: Turn, work: Callable[..., Awaitable[T]], *args: Any) -> T:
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
                return await turn.admit(work, *args)
            finally:
                lock.release()


LOOP = _LoopWaiter()


class _Awaited:
    _waiter: Waiter = LOOP
    _turn: Turn
    _open: Callable[[Waiter], Awaitable[None]]
    _close: Callable[[Waiter], Awaitable[None]]

    async def open(self) -> Self:
        """Makes it ready for calls, unless it is open already."""
        await LOOP.in_turn(self._turn, self._open, LOOP)
        return self

    async def close(self) -> None:
        """Ends all that it runs. A sandbox also removes a private workspace."""
        await self._close(LOOP)

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSandbox(SandboxCalls, _Awaited):
    """Sandbox, with calls to await. Cancelling a task ends its box. Callbacks may be coroutine functions.

    async with AsyncSandbox() as sandbox:
        results = await asyncio.gather(*(sandbox.run_code(code) for code in snippets))
    """

    def kernel(self, *, timeout_s: float | None = None) -> AsyncKernel:
        """A Python interpreter on this workspace whose variables last. Use it in an async with statement."""
        return AsyncKernel(self, timeout_s=timeout_s)


class AsyncKernel(KernelCalls, _Awaited):
    """Kernel, with calls to await. Cells run in the order of their calls, and cancelling interrupts one."""
