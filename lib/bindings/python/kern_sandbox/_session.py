"""An open sandbox: its kern-cell, the connections to it, and a new one when it is killed."""

from __future__ import annotations

import os
import socket
import subprocess

from . import __version__
from ._binary import locate
from ._connection import CLOSED, Connection
from ._errors import SandboxError
from ._protocol import Call, open_line
from ._waiting import BLOCKING, Turn, Waiter, finish, starting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._types import Message

PROTOCOL = 2
IDLE_MAX = 8
# An idle connection may be stale, and a kern-cell that is dying may still take a new one.
ATTEMPTS = 8


class Session:
    ready: Message
    pid: int  # of the current kern-cell
    lasts = False  # its calls share one box
    name: str | None = None  # then the kern-cell is only a client, and the socket is the named sandbox's
    _cell: Connection  # the current kern-cell's stdin and stdout

    def __init__(self, settings: Message, resumes: bool = False) -> None:
        self.binary, self.environment = locate()
        self.settings, self._resumes = settings, resumes
        self.closed = False
        self._connections: dict[Connection, None] = {}  # oldest first
        self._idle: list[Connection] = []
        self._restarting = Turn()
        self._directory = os.path.realpath("/proc/self/cwd")  # os.getcwd fails in one that was removed

    def spawn(
        self, command: list[Any], unread: bytes = b"", **options: Any
    ) -> tuple[subprocess.Popen[bytes], socket.socket]:
        """Starts an applet, with one socket for its stdin and stdout."""
        try:
            with starting:
                near, far = socket.socketpair()
                with near, far:
                    far.setblocking(True)  # whatever socket.setdefaulttimeout says
                    far.send(unread)
                    options.update(stdin=far, stdout=far, env=self.environment)
                    # In a session of its own, so that a terminal's Ctrl-C reaches only Python.
                    process = subprocess.Popen([self.binary, *command], start_new_session=True, **options)
                    link = socket.socket(fileno=near.detach())
            link.setblocking(True)
            return process, link
        except OSError as error:
            raise SandboxError(f"start {self.binary}: {error.strerror}") from None

    async def start(self, waiter: Waiter, directory: str | None = None, **more: object) -> None:
        """Starts a kern-cell, with `more` settings, and makes it the current one when it is ready."""
        call = Call(open_line({"protocol": PROTOCOL, **self.settings, **more}))
        with starting:
            if self.closed:
                raise SandboxError(CLOSED)
            process, link = self.spawn(["cell"], cwd=directory)
            cell = Connection(link, self._connections)
            cell.process, cell.ready = process, {}
        try:
            await cell.ask(waiter, call)
            if "event" not in call.last:
                code = await waiter.call(process.wait)
                how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
                raise SandboxError(f"kern-cell {how} before it answered; any reason is on stderr")
            if (spoken := call.last.get("protocol")) != PROTOCOL:
                raise SandboxError(
                    f"the Python package kern_sandbox {__version__} speaks protocol {PROTOCOL}, but"
                    f" {self.binary} speaks {f'protocol {spoken}' if spoken else 'an older one'}; install"
                    " both from one release, or set KERN_BIN to the kern of the package's release"
                )
            call.raise_if_refused()
        except BaseException as error:
            process.terminate()  # the end of its input does not stop a pull or a set-up
            await cell.end(waiter.after(error))
            raise
        self.ready, self._cell, self.pid = call.last, cell, process.pid
        self.lasts, self.name = self.ready["settings"]["persist"], self.ready["settings"]["name"]

    async def _replace(self, waiter: Waiter, old: Connection) -> None:
        if self.name:
            raise SandboxError(
                f"the sandbox {self.name} has ended: it was stopped or killed; close this Sandbox, and open"
                " one with that name for a new one",
                setting="name",
            )
        if self._cell is old:  # or else another call came first
            directory = self._directory if os.access(self._directory, os.X_OK) else "/"
            # The old one's stdout holds a private workspace until the new one has taken it up.
            await self.start(
                waiter, directory, listen=True, resume=self.ready["resume"] if self._resumes else None
            )
            await waiter.call(old.close)

    def _connect(self, cell: Connection) -> Connection | None:
        """None if that kern-cell is dead, or is the parent's after a fork and has no box to share."""
        try:
            with starting:
                if self.closed:
                    raise SandboxError(CLOSED)
                connection = Connection(socket.socket(socket.AF_UNIX), self._connections)
            connection.link.setblocking(True)
            connection.ready = self.ready
            may_use = self.lasts or cell.owner == os.getpid()
            if may_use and connection.link.connect_ex(connection.ready["socket"]) == 0:
                return connection
        except OSError as error:
            raise SandboxError(f"connect to kern-cell: {error}") from None
        connection.close()
        return None

    async def deliver(self, waiter: Waiter, call: Call, connection: Connection | None = None) -> Connection:
        """Has the call answered over that connection or a new one, and returns the one that it took."""
        for _ in range(ATTEMPTS):
            cell = self._cell
            if not (connection := connection or self._connect(cell)):
                await waiter.in_turn(self._restarting, self._replace, cell)
                continue
            call.cell = connection.ready
            if call.only_for and call.only_for is not call.cell:  # this one numbers its processes anew
                call.cut_off(call.only_for["if_killed"])
                return connection
            try:
                if await connection.ask(waiter, call):
                    call.raise_if_refused()
                    return connection
            except BaseException as error:
                await connection.end(waiter.after(error))
                raise
            connection.close()
            connection = None
        raise SandboxError("kern-cell keeps ending before it takes the request; any reason is on stderr")

    async def ask(self, waiter: Waiter, call: Call) -> None:
        """Has the call answered over an idle connection or a new one."""
        try:
            idle = self._idle.pop()
        except IndexError:
            idle = None
        if call.stdin:  # it can be read only once, so make sure that kern-cell is alive
            idle = await self.deliver(waiter, Call(open_line({})), idle)
        connection = await self.deliver(waiter, call, idle)
        if len(self._idle) < IDLE_MAX:
            self._idle.append(connection)
        else:
            connection.close(wait=False)

    def owns_box(self) -> bool:
        """Whether closing ends a lasting box, which it does not for a named one or in a forked child."""
        return not self.name and self._cell.owner == os.getpid()

    def hang_up(self) -> None:
        with starting:
            self.closed = True
        # The calls come before their kern-cell, or they would take its end for a kill.
        for connection in reversed(self._connections.copy()):
            connection.hang_up()

    def close(self) -> None:
        """Returns when the boxes and a private workspace are gone."""
        self.hang_up()
        for connection in reversed(self._connections.copy()):
            connection.close()


def check(settings: Message) -> Message:
    """Raises if kern-cell would refuse the settings, and else returns its "ready". Nothing is made."""
    session = Session(settings)
    finish(session.start(BLOCKING, check=True))
    session.close()
    return session.ready
