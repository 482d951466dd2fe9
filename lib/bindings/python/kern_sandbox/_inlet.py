"""The reading side of a socket, for threads and for tasks."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    import socket

CHUNK = 1 << 16


class Inlet:
    """An event loop watches the socket from one chunk to the next, which makes a tool call a fifth quicker.

    So whoever has awaited a chunk calls `unwatch` in the end, before the socket can be closed.
    """

    def __init__(self, link: socket.socket) -> None:
        self._link, self._fd = link, link.fileno()
        self._ahead: list[bytes | None] = []  # a chunk that the loop has read, which outlasts a cancellation
        self._arrival: asyncio.Future[None] | None = None  # None while no loop watches

    def read(self) -> bytes | None:
        """Empty at the end, or None if the other end went without reading all that it was sent."""
        try:
            return self._ahead.pop() if self._ahead else self._link.recv(CHUNK)
        except ConnectionResetError:
            return None

    async def arrival(self, loop: asyncio.AbstractEventLoop) -> None:
        """Returns when `read` will not block. Other tasks get their turn meanwhile, even during a flood."""
        if self._ahead:
            return
        if not self._arrival:
            loop.add_reader(self._fd, self._read_ahead)
        self._arrival = loop.create_future()
        await self._arrival

    def _read_ahead(self) -> None:
        assert self._arrival
        if self._arrival.done():  # the task is busy with something else
            self.unwatch()
            return
        try:
            self._ahead.append(self.read())
        except OSError as error:
            self._arrival.set_exception(error)
        else:
            self._arrival.set_result(None)

    def unwatch(self) -> None:
        if self._arrival:
            self._arrival.get_loop().remove_reader(self._fd)
            self._arrival = None
