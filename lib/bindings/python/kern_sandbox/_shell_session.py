"""LangChain's shell in a sandbox, behind as much of a Popen as LangChain uses.

LangChain knows that a command has ended only by a marker line from the shell. If the shell ends first, as at
the memory cap, LangChain would wait out its deadline and tell the model that the command timed out. So this
prints the real cause and the marker, and starts a new shell in the same sandbox.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import tempfile
import threading
from collections.abc import Callable, Sequence
from typing import Any, TextIO

from ._errors import SandboxError
from ._results import ExecutionResult
from ._sync import Process, Sandbox

MARKER = re.compile(r"printf '(__LC_SHELL_DONE__\w+) [^\n]*\n\Z")
RESTARTED = (
    "[sandbox hint] The shell has ended, and the command with it. The next command gets a new shell, with"
    " none of this one's variables. Files and installed packages are kept.\n"
)


class _Pipe:
    def __init__(self) -> None:
        near, far = os.pipe()
        self.reader: TextIO = open(near, encoding="utf-8", errors="replace")  # noqa: SIM115 - LangChain's
        self._writer = open(far, "wb")  # noqa: SIM115

    def write(self, piece: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._writer.write(piece)
            self._writer.flush()

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._writer.close()


class FreshShell:
    """Stands in for a Process where no box lasts: one long call, in a thread.

    A call takes its stdin whole and shows only so much output. So the shell's streams are FIFOs in the
    sandbox's private workspace, and this holds each one's far end too until the call is over.
    """

    _outcome: ExecutionResult | SandboxError

    def __init__(
        self,
        sandbox: Sandbox,
        command: Sequence[str],
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None],
        **options: Any,
    ) -> None:
        # No code runs in the sandbox meanwhile that could put a symlink in their place.
        try:
            place = tempfile.mkdtemp(dir=str(sandbox.workspace))
            (unread, stdin), (out, far_out), (err, far_err) = (_fifo(f"{place}/{fd}") for fd in range(3))
        except OSError as error:
            raise SandboxError(f"cannot make the shell's pipes: {error}") from None
        self._stdin, self._writing = open(stdin, "wb", 0), threading.Lock()  # noqa: SIM115
        argv = ["/bin/sh", "-c", 'exec "$@" <"$0/0" >"$0/1" 2>"$0/2"', place, *command]

        def call() -> None:
            try:
                self._outcome = sandbox.run(argv, **options)
            except SandboxError as error:
                self._outcome = error
            finally:
                for fd in unread, far_out, far_err:
                    os.close(fd)
                with self._writing:
                    self._stdin.close()

        work = call, functools.partial(_pump, out, on_stdout), functools.partial(_pump, err, on_stderr)
        self._threads = [threading.Thread(target=each, name="kern-shell", daemon=True) for each in work]
        for thread in self._threads:
            thread.start()

    def write(self, data: bytes) -> None:
        with self._writing, contextlib.suppress(BrokenPipeError):
            while data and not self._stdin.closed:
                data = data[self._stdin.write(data) :]

    def wait(self) -> ExecutionResult:
        for thread in self._threads:
            thread.join()
        if isinstance(self._outcome, SandboxError):
            raise self._outcome
        return self._outcome


def _fifo(path: str) -> tuple[int, int]:
    """Makes one, and returns its ends as os.pipe does."""
    os.mkfifo(path, 0o600)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    return reader, os.open(path, os.O_WRONLY)


def _pump(fd: int, show: Callable[[bytes], None]) -> None:
    with open(fd, "rb", 0) as stream:
        while piece := stream.read(1 << 16):
            show(piece)


class ShellSession:
    """It is its own `stdin`, and closes the sandbox at its end."""

    returncode: int | None = None

    def __init__(self, sandbox: Sandbox, start: Callable[..., Process | FreshShell]) -> None:
        self._sandbox, self._out, self._err = sandbox, _Pipe(), _Pipe()
        self.stdin, self.stdout, self.stderr = self, self._out.reader, self._err.reader
        # LangChain may kill the process group of `pid`, so that is kern-cell's, and no id of the box.
        self.pid = sandbox._opened().pid
        self._changed = threading.Condition()
        self._unsent, self._seen = "", b""
        self._marker = b""  # of the command that has no answer yet
        self._is_ending = False
        self._start = functools.partial(start, on_stdout=self._show, on_stderr=self._err.write)
        self._shell = self._start()
        self._keeper = threading.Thread(target=self._keep, name="kern-shell", daemon=True)
        self._keeper.start()

    def write(self, text: str) -> None:
        self._unsent += text

    def flush(self) -> None:
        """A command and its marker go to one shell. If that has ended, the command is dropped."""
        text, self._unsent = self._unsent, ""
        with self._changed:
            shell, found = self._shell, MARKER.search(text)
            self._marker = found[1].encode() if found else b""
            self._changed.notify()
        with contextlib.suppress(SandboxError):
            shell.write(text.encode("utf-8", "replace"))

    def _show(self, piece: bytes) -> None:
        with self._changed:
            seen = self._seen + piece
            if self._marker in seen:
                self._marker = b""
            self._seen = seen[-100:]
        self._out.write(piece)

    def _keep(self) -> None:
        code = 1
        try:
            while True:
                result = self._shell.wait()
                code = result.exit_code
                with self._changed:
                    self._changed.wait_for(lambda: self._marker or self._is_ending)
                    if self._is_ending:
                        return
                    self._shell, marker, self._marker = self._start(), self._marker, b""
                self._out.write(b"%b%b %d\n" % (_report(result).encode(), marker, code))
        except SandboxError as error:
            if self._is_ending:  # to close the sandbox cuts a FreshShell's call off
                code = 137
            else:
                self._err.write(f"{error}\n".encode())
        finally:
            self._sandbox.close()
            self._out.close()
            self._err.close()
            self.returncode = code

    def poll(self) -> int | None:
        return self.returncode

    def wait(self, timeout: float | None = None) -> int | None:
        """LangChain waits only for a shell that it is done with, so one that takes too long is ended."""
        with self._changed:
            self._is_ending = True
            self._changed.notify()
        self._keeper.join(timeout)
        self._sandbox.close()
        self._keeper.join()
        return self.returncode

    def kill(self) -> None:
        self.wait(0)

    close = kill


def _report(result: ExecutionResult) -> str:
    cause = f"[sandbox: {result.fault.type}] {result.fault.message}\n" if result.fault else ""
    return f"\n{cause}{RESTARTED}"
