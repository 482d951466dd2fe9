"""The module `kern`, through which a cell calls the tools of its caller."""

import _frozen_importlib as importlib
import _thread
import sys

from .aside import Unshadowed, borrow
from .cell import cell
from .channel import TOOL_ANSWER, TOOL_CALL, channel, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

with Unshadowed():
    import json

select = borrow("select")

# A thread that waits looks this often whether its cell has ended.
PATIENCE_MS = 50
# Arguments are cut here. kern-cell refuses far less, and would not hear of a frame that is too long.
TEXT_MAX = 16 << 20


class ToolError(Exception):
    """A tool has raised an exception, or the call was refused."""

    __module__ = "kern"


class Answer:
    """What one thread waits for."""

    def __init__(self) -> None:
        self.text = bytearray()
        self.outcome = "more"
        self.bell = _thread.allocate_lock()  # released to wake that thread
        self.bell.acquire()

    def ring(self) -> None:
        try:
            self.bell.release()
        except RuntimeError:  # it has been rung already
            pass


awaited: "dict[bytes, Answer]" = {}
tags = iter(range(sys.maxsize))
incoming = select.poll()
incoming.register(channel.fd, select.POLLIN)


def read_for_all() -> None:
    kind, fields = channel.receive()
    answer = awaited.get(bytes(fields[0])) if kind == TOOL_ANSWER else None
    if answer:
        answer.text += fields[2]
        answer.outcome = text_of(fields[1])
        answer.ring()


def wait(answer: Answer, token: bytes) -> None:
    """One of the threads that wait reads the channel, and wakes the others."""
    while answer.outcome == "more":
        is_reader = channel.reading.acquire(False)
        try:
            if not channel.takes_tool_calls or channel.token != token:
                raise ToolError("the cell that made this call has ended")
            if not is_reader:
                answer.bell.acquire(timeout=PATIENCE_MS / 1000)
            elif answer.outcome == "more" and incoming.poll(PATIENCE_MS):
                read_for_all()
        finally:
            if is_reader:
                channel.reading.release()


def as_json(value: "Any") -> object:
    """numpy's and pandas' values say themselves what they are in plain Python."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not JSON")


encode = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=as_json).encode


def call(name: str, args: "tuple[object, ...]", kwargs: "dict[str, object]") -> object:
    if channel.is_in_worker():
        raise ToolError(f"{name}: only the cell's own process can call tools; use threads, not processes")
    try:
        arguments = encode(args), encode(kwargs) if kwargs else "{}"
    except (TypeError, ValueError) as error:
        raise ToolError(f"{name}: the arguments must be JSON: {error}") from None
    tag, token = b"%d" % next(tags), channel.token
    answer = awaited[tag] = Answer()
    try:
        sent = [text[:TEXT_MAX].encode() for text in arguments]
        if not channel.takes_tool_calls or not channel.send(TOOL_CALL, tag, name.encode(), *sent):
            raise ToolError(f"{name}: tools can be called only while a cell runs")
        wait(answer, token)
    finally:
        del awaited[tag]
        for other in list(awaited.values())[:1]:  # which becomes the reader, if this thread was
            other.ring()
    text = answer.text.decode("utf-8", "replace")
    if answer.outcome == "error":
        raise ToolError(f"{name}: {text}")
    return json.loads(text)


class Described:
    """What a stand-in claims to wrap, so that help() shows the real tool's signature. inspect is slow to load."""

    def __init__(self, signature: str) -> None:
        self.text = signature

    def __call__(self, *args: object, **kwargs: object) -> None:
        """Has the parameters that any tool may be called with."""

    @property
    def __signature__(self) -> "Any":
        import inspect

        def show(*_: object, **__: object) -> str:
            return self.text

        shown = type("Signature", (inspect.Signature,), {"__str__": show, "format": show})
        return shown(list(inspect.signature(self.__call__).parameters.values()))


def stand_in(name: str, facts: "dict[str, str]") -> "Any":
    def tool(*args: object, **kwargs: object) -> object:
        return call(name, args, kwargs)

    tool.__name__ = tool.__qualname__ = name
    tool.__module__ = "kern.tools"
    tool.__doc__ = facts.get("doc")
    vars(tool)["__wrapped__"] = Described(facts.get("signature", "(...)"))
    return tool


offers: "dict[bytes, dict[str, Any]]" = {}  # only the latest, as each cell of a kernel brings its own


def offered() -> "dict[str, Any]":
    if cell.tools not in offers:
        made = {name: stand_in(name, facts) for name, facts in json.loads(cell.tools or b"{}").items()}
        offers.clear()
        offers[cell.tools] = made
    return offers[cell.tools]


def find_tool(name: str) -> "Any":
    tools = offered()
    if name == "__all__":
        return list(tools)
    if name not in tools:
        raise AttributeError(f"there is no tool {name!r}; there are: {', '.join(tools)}")
    return tools[name]


class Loader:
    def create_module(self, _spec: object) -> None:
        """The usual kind will do."""

    def exec_module(self, kern: "Any") -> None:
        kern.ToolError = ToolError
        kern.tools = sys.modules["kern.tools"] = type(sys)("kern.tools", "The caller's functions.")
        vars(kern.tools).update(__getattr__=find_tool, __dir__=lambda: list(offered()))


def module_spec() -> "Any":
    loader: Any = Loader()
    return importlib.ModuleSpec("kern", loader, is_package=True)
