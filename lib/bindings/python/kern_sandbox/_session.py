"""An open sandbox: its kern-cell, the connections to it, and a new one when it is killed."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess

from . import __version__
from ._binary import locate
from ._connection import CLOSED, Connection, Gone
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


def _hold_cwd() -> int | None:
    """An fd, as the directory may be renamed or removed. None if it is closed to this user anyway."""
    import fcntl

    try:
        fd = os.open(".", os.O_PATH)
        try:
            return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3)  # a child's stdio replaces 0 to 2
        finally:
            os.close(fd)
    except PermissionError:
        return None
    except OSError as error:
        raise SandboxError(f"open the working directory: {error.strerror}") from None


class Session:
    ready: Message
    _cell: Connection  # the current kern-cell's stdin and stdout

    def __init__(self, settings: Message) -> None:
        self.binary, self.environment = locate()
        self.settings = settings
        self.closed = False
        self._connections: dict[Connection, None] = {}  # oldest first
        self._idle: list[Connection] = []
        self._restarting = Turn()
        self._cwd = _hold_cwd()

    def spawn(
        self, command: list[Any], unread: bytes = b"", **options: Any
    ) -> tuple[subprocess.Popen[bytes], socket.socket]:
        """Starts an applet, with one socket for its stdin and stdout."""
        try:
            with starting, contextlib.ExitStack() as unless_started:
                near, far = socket.socketpair()
                with far:
                    for end in unless_started.enter_context(near), far:
                        end.setblocking(True)  # whatever socket.setdefaulttimeout says
                    far.send(unread)
                    options.update(stdin=far, stdout=far, env=self.environment)
                    # In a session of its own, so that a terminal's Ctrl-C reaches only Python.
                    process = subprocess.Popen([self.binary, *command], start_new_session=True, **options)
                unless_started.pop_all()
                return process, near
        except OSError as error:
            raise SandboxError(f"start {self.binary}: {error.strerror}") from None

    async def start(self, waiter: Waiter, **more: object) -> None:
        """Starts a kern-cell, with `more` settings, and makes it the current one when it is ready."""
        call = Call(open_line({"protocol": PROTOCOL, **self.settings, **more}))
        with starting:
            if self.closed:
                raise SandboxError(CLOSED)
            directory = None if self._cwd is None else f"/proc/self/fd/{self._cwd}"
            process, link = self.spawn(["cell"], cwd=directory)
            cell = Connection(link, self._connections)
            cell.process = process
        try:
            await cell.ask(waiter, call)
            if (spoken := call.last.get("protocol")) != PROTOCOL:
                raise SandboxError(
                    f"the Python package kern_sandbox {__version__} speaks protocol {PROTOCOL}, but"
                    f" {self.binary} speaks {f'protocol {spoken}' if spoken else 'an older one'}; install"
                    " both from one release, or set KERN_BIN to the kern of the package's release"
                )
            call.raise_if_refused()
        except Gone:
            await waiter.call(cell.close)
            code = process.returncode
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise SandboxError(f"kern-cell {how} before it answered; any reason is on stderr") from None
        except BaseException as error:
            process.terminate()  # the end of its input does not stop a pull or a set-up
            await waiter.after(error).call(cell.close)
            raise
        self.ready, self._cell = call.last, cell

    async def _replace(self, waiter: Waiter, old: Connection) -> None:
        if self._cell is old:  # or else another call came first
            # The old one's stdout holds a private workspace until the new one has taken it up.
            await self.start(waiter, listen=True, resume=self.ready["resume"])
            await waiter.call(old.close)

    def _connect(self, cell: Connection) -> Connection | None:
        """None if that kern-cell is dead, or is the parent's after a fork."""
        try:
            with starting:
                if self.closed:
                    raise SandboxError(CLOSED)
                connection = Connection(socket.socket(socket.AF_UNIX), self._connections)
            connection.link.setblocking(True)
            if cell.owner == os.getpid() and connection.link.connect_ex(self.ready["socket"]) == 0:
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
                await waiter.in_turn(self._restarting, self._replace, waiter, cell)
                continue
            try:
                await connection.ask(waiter, call)
                return connection
            except BaseException as error:
                connection.hang_up()
                await waiter.after(error).call(connection.close)
                if not isinstance(error, Gone):
                    raise
            connection = None
        raise SandboxError("kern-cell keeps ending before it takes the request; any reason is on stderr")

    async def ask(self, waiter: Waiter, call: Call) -> None:
        """Runs a call in a fresh box."""
        try:
            idle = self._idle.pop()
        except IndexError:
            idle = None
        connection = await self.deliver(waiter, call, idle)
        if len(self._idle) < IDLE_MAX:
            self._idle.append(connection)
        else:
            connection.close(wait=False)
        call.raise_if_refused()

    def hang_up(self) -> None:
        with starting:
            self.closed = True
            cwd, self._cwd = self._cwd, None
            if cwd is not None:
                os.close(cwd)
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
    try:
        finish(session.start(BLOCKING, check=True))
    finally:
        session.close()
    return session.ready
