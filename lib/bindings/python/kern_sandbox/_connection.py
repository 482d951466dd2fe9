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
from ._protocol import Call, from_json, result_maker
from ._waiting import CHUNK, Waiter, fork_aware

CLOSED = "the sandbox or kernel was closed during the call"


class Gone(Exception):
    """The connection had ended before the request reached kern-cell, so it can be sent again."""


class Connection:
    process: subprocess.Popen[bytes] | None = None  # whose stdin and stdout this is
    has_kernel = False
    state_lost = False  # by a cancelled cell, whose verdict nobody got

    def __init__(self, link: socket.socket, all_open: dict[Connection, None]) -> None:
        """The caller holds `starting`. The connection is in `all_open` until it is closed."""
        self.link, self.owner, self._all_open = link, os.getpid(), all_open
        self._hung_up = self._closed = self._asking = False
        self._in_step = True
        self._partial = bytearray()
        all_open[self] = None
        fork_aware.add(self)

    async def ask(self, waiter: Waiter, call: Call) -> None:
        """Sends the request and gathers its answer. Ctrl-C or the like meanwhile interrupts a kernel's cell."""
        try:
            self._asking = True
            heard = reached = False
            # A fork may bypass Python's hooks, so the owner is checked.
            if not self._hung_up and self.owner == os.getpid():
                reached = self._in_step or await self._interrupt(waiter, catch_up=True)
                self._in_step = False
                reached = reached and await call.send(waiter, self.link)
            if not call.is_opening:
                result_maker()
            while reached and (chunk := await waiter.receive(self.link)) and not self._hung_up:
                heard = True
                for text in self._lines(chunk):
                    event = from_json(text.decode())[0]
                    if event["event"] in ("verdict", "ready", "error"):
                        call.last, self._in_step = event, True
                        return
                    await call.take(event, waiter.can_await)
            if self._hung_up:
                raise SandboxError(CLOSED)
            if call.is_opening or (call.can_repeat and not heard and (not reached or chunk is None)):
                raise Gone
            call.cut_off(state_lost=self.has_kernel)
        except BaseException as error:
            if self.has_kernel and not self._hung_up and self.owner == os.getpid():
                await self._interrupt(waiter.after(error), catch_up=False)
            raise
        finally:
            self._asking = False
            if self._closed:
                self.link.close()

    def _lines(self, chunk: bytes) -> list[bytearray]:
        """Those that it completes."""
        self._partial += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._partial = self._partial.split(b"\n")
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
        while sent and not stopped and (chunk := await waiter.receive(self.link)):
            for text in self._lines(chunk):
                # Not parsed, as a part of the line may be missing. Inside a string the quotes are escaped.
                if b'"state_lost":' in text:
                    self.state_lost |= b'"state_lost":true' in text
                    self._in_step |= mark in text
                    stopped = self._in_step or not catch_up
        return stopped

    def hang_up(self) -> None:
        """Has kern-cell end what runs for this connection."""
        self._hung_up = True
        if self.owner == os.getpid():
            with contextlib.suppress(OSError):  # closed already
                self.link.shutdown(socket.SHUT_WR)

    def close(self, wait: bool = True) -> None:
        """Hangs up, and with `wait` returns only when what ran for this connection is gone."""
        self.hang_up()
        if self.owner != os.getpid():
            return self.after_fork()
        with contextlib.suppress(OSError):
            while wait and self.link.recv(CHUNK):
                pass
        self._closed = True
        # The number of a socket that a call still waits on must not be used again. That call closes it.
        if not self._asking:
            self.link.close()
        if self.process:
            self.process.wait()
        self._all_open.pop(self, None)

    def after_fork(self) -> None:
        """kern-cell is the parent's. A copy of its socket would let it outlive a parent that is killed."""
        self.link.close()
        if self.process:
            self.process.returncode = 0
