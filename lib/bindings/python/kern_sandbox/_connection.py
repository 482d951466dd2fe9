"""A socket to kern-cell, which carries one call at a time.

kern-cell's own stdin and stdout are such a socket too, and no pipes. Shutting it down ends the process and
lets go of a private workspace, whoever else has a copy; and a write to it raises no SIGPIPE.
"""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess

from ._errors import SandboxError
from ._inlet import CHUNK, Inlet
from ._protocol import Call, from_json, result_maker
from ._waiting import Waiter, fork_aware

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._types import Message

CLOSED = "the sandbox or kernel was closed during the call"


class Connection:
    process: subprocess.Popen[bytes] | None = None  # whose stdin and stdout this is
    ready: Message  # of the kern-cell at its other end, or empty before that has come
    has_kernel = False
    state_lost = False  # and no result has said so yet
    hung_up = False
    _asking = False
    _in_step = True  # every request has had its answer read

    def __init__(self, link: socket.socket, all_open: dict[Connection, None]) -> None:
        """The caller holds `starting`. The connection is in `all_open` until it is closed."""
        self.link, self.owner, self._all_open = link, os.getpid(), all_open
        self._inlet = Inlet(link)
        self._partial: list[bytes] = []
        all_open[self] = None
        fork_aware.add(self)

    def _is_usable(self) -> bool:
        # A fork may bypass Python's hooks, so the owner is checked.
        return not self.hung_up and self.owner == os.getpid()

    async def ask(self, waiter: Waiter, call: Call) -> bool:
        """Sends the request and gathers its answer. Ctrl-C or the like meanwhile interrupts a kernel's cell.

        False means that kern-cell is dead or another process's, and the call can be made again elsewhere.
        """
        try:
            self._asking = True
            heard = sent = call.was_cut_off = False
            if self._is_usable() and (self._in_step or await self._interrupt(waiter, catch_up=True)):
                self._in_step = False
                sent = await call.send(waiter, self.link)
            if not self.process:  # a box is starting meanwhile
                result_maker()
            try:
                while sent and (chunk := await waiter.receive(self._inlet)) and not self.hung_up:
                    heard = True
                    if await self._hear(waiter, call, chunk):
                        return True
            finally:
                if call.answering:
                    call.answering.end()
            if self.hung_up:
                raise SandboxError(CLOSED)
            call.cut_off(self.ready.get("if_killed", {}), state_lost=self.has_kernel)
            was_read = sent and (heard or chunk is not None)
            return was_read or call.stdin is not None
        except BaseException as error:
            if self.has_kernel and self._is_usable():
                await self._interrupt(waiter.after(error), catch_up=False)
            raise
        finally:
            self._inlet.unwatch()
            self._asking = False
            if self not in self._all_open:
                self.link.close()

    async def _hear(self, waiter: Waiter, call: Call, chunk: bytes) -> bool:
        """Returns whether the answer is whole."""
        for text in self._lines(chunk):
            event = from_json(text.decode())[0]
            if event["event"] in ("verdict", "ready", "done", "error"):
                call.last, self._in_step = event, True
                return True
            if event["event"] != "tool_call":
                if telling := call.take(event, waiter):
                    await telling
            elif not self.hung_up:
                call.run_tool(event, waiter, self.link)
        return False

    def _lines(self, chunk: bytes) -> list[bytes]:
        """Those that it completes."""
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if lines and self._partial:
            lines[0], self._partial = b"".join([*self._partial, lines[0]]), []
        if rest:
            self._partial.append(rest)
        return lines

    async def _interrupt(self, waiter: Waiter, catch_up: bool) -> bool:
        """Cancels the kernel's cell, and skips its events. Returns False if the connection has ended.

        An exception can strike anywhere: half of the request may be unsent, or its verdict read and dropped.
        So this ends the line, and follows the cancel with an empty cell, whose verdict repeats a mark. That
        cell may have to wait for other calls, so without `catch_up` the first verdict is enough.
        """
        mark = os.urandom(12).hex().encode()
        self._in_step = stopped = False
        sent = await waiter.send(self.link, b'\n{"cancel":true}\n{"id":"%b","code":""}\n' % mark)
        while sent and not stopped and (chunk := await waiter.receive(self._inlet)):
            for text in self._lines(chunk):
                # Not parsed, as a part of the line may be missing. Inside a string the quotes are escaped,
                # but the code chooses the keys in a tool's arguments.
                if b'"state_lost":' in text and not text.startswith(b'{"event":"tool_call"'):
                    self.state_lost |= b'"state_lost":true' in text
                    self._in_step |= mark in text
                    stopped = self._in_step or not catch_up
        return stopped

    def hang_up(self) -> None:
        """Has kern-cell end what runs for this connection."""
        self.hung_up = True
        if self.owner != os.getpid():
            self.after_fork()
        with contextlib.suppress(OSError):  # closed already
            self.link.shutdown(socket.SHUT_WR)

    def close(self, wait: bool = True) -> None:
        """Hangs up, and with `wait` returns only when what ran for this connection is gone."""
        self.hang_up()
        with contextlib.suppress(OSError):
            while wait and self.link.recv(CHUNK):
                pass
        self._all_open.pop(self, None)
        # The number of a socket that a call still waits on must not be used again. That call closes it.
        if not self._asking:
            self.link.close()
        if self.process:
            self.process.wait()

    async def end(self, waiter: Waiter) -> None:
        """Closes it, and hangs up first, as the waiter may have no thread free."""
        self.hang_up()
        await waiter.call(self.close)

    def after_fork(self) -> None:
        """kern-cell is the parent's. A copy of its socket would let it outlive a parent that is killed."""
        self.link.close()
        if self.process:
            self.process.returncode = 0
