"""The lines of kern-cell(1): arguments into requests, and events into results. kern-cell judges values."""

from __future__ import annotations

import functools
import json
import operator
import os
import sys
import time
import warnings
from binascii import a2b_base64, b2a_base64
from collections.abc import Collection, Mapping

from ._errors import MountRefused, SandboxError, WaitTimeout
from ._source import Source

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable
    from typing import Any

    from ._results import ExecutionResult
    from ._tools import Answering, Tools
    from ._types import Callback, Data, Message, Work
    from ._waiting import Waiter


def plain(value: Any) -> Any:
    """`value` in JSON's own types. Paths may also be keys."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (os.PathLike, bytes)):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, Collection):  # not an iterator, which the constructor's check would use up
        return [plain(item) for item in value]
    return operator.index(value) if hasattr(value, "__index__") else value


_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
from_json = json.JSONDecoder().raw_decode


def _encode(message: Message, are_settings: bool = False) -> bytes:
    """Member by member, so that an error can name the one at fault."""
    members = []
    for name, value in message.items():
        try:
            members.append(f'"{name}":{_to_json(plain(value))}'.encode())
        except (TypeError, ValueError, RecursionError) as error:
            setting = name if are_settings else None
            raise SandboxError(f"{name} cannot be passed to kern: {error}", setting=setting) from None
    return b"{%b}" % b",".join(members)


def open_line(settings: Message) -> bytes:
    return b'{"open":%b}\n' % _encode(settings, are_settings=True)


def request_line(**request: object) -> bytes:
    return _encode({key: value for key, value in request.items() if value is not None}) + b"\n"


def tools_of(functions: object) -> Tools | None:
    if functions is None:
        return None
    from ._tools import Tools

    return Tools(functions)


def _report_progress(message: str) -> None:
    import logging

    log = logging.getLogger("kern_sandbox")
    log.info("%s", message)
    # Someone who waits at a terminal would take a silent download for a hang.
    if not log.hasHandlers() and sys.stderr and sys.stderr.isatty():
        print(message, file=sys.stderr)


async def _tell(waiter: Waiter, callback: Callback, stream: str, piece: bytes) -> None:
    try:
        outcome = callback(piece)
        if waiter.can_await and hasattr(outcome, "__await__"):
            await outcome
    except Exception as error:  # noqa: BLE001 - the code's result is still wanted
        warnings.warn(f"on_{stream} raised {error!r}", RuntimeWarning, stacklevel=1)


@functools.cache
def result_maker() -> Callable[[Call], ExecutionResult]:
    """The first call loads dataclasses, which is slow, so it is made while the first box runs."""
    from ._results import from_call

    return from_call


class Call:
    """One request, and the events that answer it."""

    last: Message  # the verdict, "ready", "done" or an error
    was_cut_off = False  # so `last` only stands for an answer
    cell: Message  # the "ready" of the kern-cell that it was sent to
    only_for: Message | None = None  # the same, of the only one that may get it
    wants_text = False
    tools: Tools | None = None
    answering: Answering | None = None  # from the first call of a tool on

    def __init__(
        self,
        line: bytes,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
        stdin: Data | None = None,
    ) -> None:
        if not (on_stdout is None or callable(on_stdout)) or not (on_stderr is None or callable(on_stderr)):
            raise SandboxError("on_stdout and on_stderr must be functions that take bytes")
        self._line = line
        self.stdin = None if stdin is None else Source("stdin", stdin)
        self.stdout: list[bytes] = []
        self.stderr: list[bytes] = []
        self.results: list[dict[str, str]] = []
        self._on_stdout, self._on_stderr = on_stdout, on_stderr
        self._made = time.monotonic()

    def send(self, waiter: Waiter, link: socket.socket) -> Work[bool]:
        """False if kern-cell is gone."""
        return self._stream(waiter, link, self.stdin) if self.stdin else waiter.send(link, self._line)

    async def _stream(self, waiter: Waiter, link: socket.socket, stdin: Source) -> bool:
        sent = await waiter.send(link, self._line[:-2] + b',"stdin_base64":"')
        while sent and (piece := await stdin.read(waiter)):
            sent = await waiter.send(link, b2a_base64(piece, newline=False))
        return sent and await waiter.send(link, b'"}\n')

    def take(self, event: Message, waiter: Waiter) -> Work[None] | None:
        """Any event but the last. Returns the call of a callback, if one is due."""
        kind = event["event"]
        if kind == "result":
            self.results.append(event["data"])
        elif kind == "progress":
            _report_progress(event["message"])
        elif kind in ("stdout", "stderr"):
            piece = event["text"].encode() if "text" in event else a2b_base64(event["base64"])
            if "passing" not in event:
                (self.stdout if kind == "stdout" else self.stderr).append(piece)
            callback = self._on_stdout if kind == "stdout" else self._on_stderr
            if piece and callback is not None and "repeated" not in event:
                return _tell(waiter, callback, kind, piece)
        return None

    def run_tool(self, event: Message, waiter: Waiter, link: socket.socket) -> None:
        if not self.answering:
            from ._tools import Answering

            assert self.tools
            self.answering = Answering(self.tools, link, waiter.can_await)
        self.answering.begin(event)

    def cut_off(self, if_killed: Message, state_lost: bool = False) -> None:
        self.last = {**if_killed, "duration_ms": 1000 * (time.monotonic() - self._made)}
        self.was_cut_off = True
        if state_lost:
            self.last["state_lost"] = True

    def host(self) -> str:
        """From the answer to a request that publishes a port."""
        if self.was_cut_off:
            raise SandboxError("kern-cell was killed before it had published the port; try again")
        return str(self.last["host"])

    def raise_if_refused(self) -> None:
        if self.last["event"] == "error":
            kind = {"mount_refused": MountRefused, "timeout": WaitTimeout}.get(
                self.last["kind"], SandboxError
            )
            raise kind(self.last["message"], setting=self.last["setting"])
