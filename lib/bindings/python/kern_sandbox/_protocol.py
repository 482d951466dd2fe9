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

from ._errors import MountRefused, SandboxError
from ._source import Source

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable
    from typing import Any

    from ._results import ExecutionResult
    from ._types import Callback, Data, Message
    from ._waiting import Waiter

# More than a socket holds, so a kern-cell that has taken this much of a request was still alive.
REPEATABLE_BYTES = 1 << 20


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
    try:
        return _to_json(message).encode()
    except (TypeError, ValueError):
        pass
    # The slow way converts what it can, and names what it cannot.
    converted = {}
    for name, value in message.items():
        try:
            converted[name] = plain(value)
            _to_json(converted[name]).encode()
        except (TypeError, ValueError, RecursionError) as error:
            setting = name if are_settings else None
            raise SandboxError(f"{name} cannot be passed to kern: {error}", setting=setting) from None
    return _to_json(converted).encode()


def open_line(settings: Message) -> bytes:
    return b'{"open":%b}\n' % _encode(settings, are_settings=True)


def request_line(request: Message) -> bytes:
    return _encode(request) + b"\n"


def cell_line(code: str, timeout_s: float | None) -> bytes:
    """A kernel's cell is so quick that the general way would show in its time."""
    if timeout_s is None and type(code) is str and code.isascii():
        return b'{"code":%b}\n' % json.encoder.encode_basestring(code).encode()
    return request_line({"code": code, "timeout_s": timeout_s})


def _report_progress(message: str) -> None:
    import logging

    log = logging.getLogger("kern_sandbox")
    log.info("%s", message)
    # Someone who waits at a terminal would take a silent download for a hang.
    if not log.hasHandlers() and sys.stderr and sys.stderr.isatty():
        print(message, file=sys.stderr)


@functools.cache
def result_maker() -> Callable[[Call], ExecutionResult]:
    """The first call loads dataclasses, which is slow, so it is made while the first box runs."""
    from ._results import from_call

    return from_call


class Call:
    """One request, and the events that answer it."""

    last: Message  # the verdict, or "ready"

    def __init__(
        self,
        line: bytes,
        stdin: Data | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> None:
        self._stdin = None if stdin is None else Source("stdin", stdin)
        self._line = line if stdin is None else bytearray(line[:-2] + b',"stdin_base64":"')
        self._made = time.monotonic()
        self.is_opening, self.can_repeat = line.startswith(b'{"open"'), True
        self._callbacks = {"stdout": on_stdout, "stderr": on_stderr}
        if not (on_stdout is None or callable(on_stdout)) or not (on_stderr is None or callable(on_stderr)):
            raise SandboxError("on_stdout and on_stderr must be functions that take bytes")
        self.output: dict[str, list[bytes]] = {"stdout": [], "stderr": []}
        self.results: list[dict[str, str]] = []

    async def send(self, waiter: Waiter, link: socket.socket) -> bool:
        """False if kern-cell is gone. A stream can be read only once, so its start is held for another try."""
        while self._stdin:
            if len(self._line) > REPEATABLE_BYTES or not self.can_repeat:
                if not await waiter.send(link, self._line):
                    return False
                self._line, self.can_repeat = bytearray(), False
            if piece := await self._stdin.read(waiter):
                self._line += b2a_base64(piece, newline=False)
            else:
                self._line += b'"}\n'
                self._stdin = None
        return await waiter.send(link, self._line)

    async def take(self, event: Message, can_await: bool) -> None:
        """Any event but the last."""
        kind = event["event"]
        if kind == "result":
            self.results.append(event["data"])
        elif kind == "progress":
            _report_progress(event["message"])
        elif kind in self.output:
            piece = event["text"].encode() if "text" in event else a2b_base64(event["base64"])
            self.output[kind].append(piece)
            if piece and (callback := self._callbacks[kind]) is not None:
                try:
                    outcome = callback(piece)
                    if can_await and hasattr(outcome, "__await__"):
                        await outcome
                except Exception as error:  # noqa: BLE001 - the code's result is still wanted
                    warnings.warn(f"on_{kind} raised {error!r}", RuntimeWarning, stacklevel=1)

    def cut_off(self, state_lost: bool) -> None:
        """Stands in for the verdict of a kern-cell that was killed."""
        message = "kern-cell was killed during the call, and the box with it; the next call starts a new one"
        self.last = {key: [] for key in ("files", "notes", "egress_denied", "images")}
        self.last |= dict.fromkeys(("error", "image", "peak_memory_bytes", "cpu_ms"))
        self.last.update(event="verdict", exit_code=137, truncated=False, state_lost=state_lost, limits={})
        self.last["fault"] = {"type": "killed", "message": message, "setting": None}
        self.last["duration_ms"] = 1000 * (time.monotonic() - self._made)
        self.last["text"] = f"[sandbox: killed] {message}"

    def raise_if_refused(self) -> None:
        if self.last["event"] == "error":
            kind = MountRefused if self.last["kind"] == "mount_refused" else SandboxError
            raise kind(self.last["message"], setting=self.last["setting"])

    def result(self) -> ExecutionResult:
        return result_maker()(self)
