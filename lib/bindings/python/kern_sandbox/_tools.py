"""The caller's functions, which code in a box calls as tools. kern-cell checks each call before it comes here."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import json
import os
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ._errors import SandboxError
from ._results import ToolCall
from ._types import Message

Answer = Callable[..., None]  # takes the result, or error=

_to_json = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


class _Text(str):
    """Shows in a signature without quotes."""

    __slots__ = ()
    __repr__ = str.__str__


def _shown_type(annotation: object) -> object:
    return _Text(annotation) if isinstance(annotation, str) else annotation


def _shown(parameter: inspect.Parameter) -> inspect.Parameter:
    """A default such as `key=API_KEY` must not reach the model or the box."""
    is_harmless = parameter.default is parameter.empty or type(parameter.default) in (
        type(None),
        bool,
        int,
        float,
    )
    default = parameter.default if is_harmless else _Text("...")
    return parameter.replace(default=default, annotation=_shown_type(parameter.annotation))


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = inner = function
        self._fixed: set[str] = set()  # by functools.partial, and so not the code's to choose
        while isinstance(inner, functools.partial):
            self._fixed.update(inner.keywords)
            inner = inner.func
        self.is_async = any(map(inspect.iscoroutinefunction, (inner, type(inner).__call__)))
        try:
            whole = inspect.signature(function)
        except ValueError:  # some built-in functions have none
            whole = inspect.signature(lambda *args, **kwargs: None)
        parameters = [_shown(each) for each in whole.parameters.values() if each.name not in self._fixed]
        shown = whole.replace(parameters=parameters, return_annotation=_shown_type(whole.return_annotation))
        self.facts = {"signature": str(shown), "doc": inspect.getdoc(inner) or ""}

    def __call__(self, call: ToolCall) -> Any:
        for name in self._fixed.intersection(call.kwargs):
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        return self.function(*call.args, **call.kwargs)


class Tools:
    def __init__(self, functions: object) -> None:
        if not isinstance(functions, Mapping) or not all(
            isinstance(name, str) and callable(function) for name, function in functions.items()
        ):
            raise SandboxError('tools must map names to functions, as in {"query": query}', setting="tools")
        self.by_name = {name: Tool(function) for name, function in functions.items()}
        self.facts = {name: tool.facts for name, tool in self.by_name.items()}


@functools.cache
def _loop_of_process(_pid: int) -> asyncio.AbstractEventLoop:
    """For the blocking API. There is one, since a client library may tie itself to the loop that it meets first."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="kern-tools", daemon=True).start()
    return loop


def _fail(answer: Answer, error: BaseException) -> None:
    """The code must hear of any error, or it would wait for ever. What a signal may have raised ends the call."""
    if threading.current_thread() is threading.main_thread() and isinstance(
        error, (KeyboardInterrupt, SystemExit)
    ):
        raise error
    answer(error=error)


async def _await(answer: Answer, work: Awaitable[object]) -> None:
    try:
        result = await work
    except BaseException as error:  # noqa: BLE001 - see _fail
        _fail(answer, error)
    else:
        answer(result)


class Answering:
    """The tool calls of one request. Plain functions run one at a time, and coroutines side by side."""

    def __init__(self, tools: Tools, link: socket.socket, in_event_loop: bool) -> None:
        self.calls: list[ToolCall] = []
        self._tools, self._link = tools, link
        self._loop = asyncio.get_running_loop() if in_event_loop else None
        # Without it, a plain function runs in the caller's thread, where a database connection expects it.
        self._worker = ThreadPoolExecutor(1, "kern-tool") if in_event_loop else None
        self._sending = threading.Lock()
        self._has_ended = False
        self._tasks: set[asyncio.Task[None]] = set()

    def begin(self, event: Message) -> None:
        call = ToolCall(event["name"], event["args"], event["kwargs"], "the call ended before the tool did")
        self.calls.append(call)
        tool = self._tools.by_name[call.name]
        answer = functools.partial(self._answer, event["call"], call, time.monotonic())
        if self._worker and not tool.is_async:
            self._worker.submit(contextvars.copy_context().run, self._run, tool, call, answer)
        else:
            self._run(tool, call, answer)

    def _run(self, tool: Tool, call: ToolCall, answer: Answer) -> None:
        try:
            result = tool(call)
        except BaseException as error:  # noqa: BLE001 - see _fail
            _fail(answer, error)
            return
        if not inspect.isawaitable(result):
            answer(result)
        elif self._loop and tool.is_async:
            self._start_task(answer, result)
        else:
            (self._loop or _loop_of_process(os.getpid())).call_soon_threadsafe(
                self._start_task, answer, result
            )

    def _start_task(self, answer: Answer, work: Awaitable[object]) -> None:
        self._tasks.add(task := asyncio.ensure_future(_await(answer, work)))
        task.add_done_callback(self._tasks.discard)
        if self._has_ended:
            task.get_loop().call_soon(task.cancel)

    def _answer(
        self,
        number: int,
        call: ToolCall,
        began: float,
        result: object = None,
        error: BaseException | None = None,
    ) -> None:
        failure = None if error is None else f"{type(error).__name__}: {error}"
        try:
            text = failure or _to_json(result)
        except (TypeError, ValueError, RecursionError) as cause:
            text = failure = f"the result is not JSON: {cause}"
        member = f'"error":{_to_json(text[:4000])}' if failure else f'"result":{_to_json(text)}'
        line = f'{{"call":{number},{member}}}\n'.encode()
        # kern-cell always reads, so this does not hold an event loop up, and no cancel can cut the line in two.
        with self._sending, contextlib.suppress(OSError):
            if not self._has_ended:
                call.error, call.duration_ms = failure, 1000 * (time.monotonic() - began)
                self._link.sendall(line, socket.MSG_NOSIGNAL)

    def end(self) -> None:
        """Nothing is written to the connection after this."""
        with self._sending:
            self._has_ended = True
        if self._worker:
            self._worker.shutdown(wait=False, cancel_futures=True)
        for task in self._tasks.copy():
            with contextlib.suppress(RuntimeError):  # its event loop is closed
                task.get_loop().call_soon_threadsafe(task.cancel)
