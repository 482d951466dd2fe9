"""Keeps the runner's own work apart from the cell's: its output, and its imports."""

import _thread
import os
import sys

from . import cell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Diverted:
    """Within `with`, what this thread writes to a stream of sys lands in `written`. Others write on."""

    def __init__(self, name: str) -> None:
        self.stream_name, self.stream, self.thread = name, getattr(sys, name, None), _thread.get_ident()
        self.written: list[str] = []

    def __enter__(self) -> "list[str]":
        setattr(sys, self.stream_name, self)
        return self.written

    def __exit__(self, *_: object) -> None:
        self.thread = 0
        if getattr(sys, self.stream_name, None) is self:
            setattr(sys, self.stream_name, self.stream)
        # print() in another thread may be in mid-call on this object, and holds no reference of its own.
        if _thread._count():
            retired.append(self)
            del retired[:-64]

    def write(self, text: str) -> "Any":
        if _thread.get_ident() != self.thread:
            return self.stream and self.stream.write(text)
        self.written.append(text)
        return len(text)

    def flush(self) -> None:
        if _thread.get_ident() != self.thread and self.stream:
            self.stream.flush()

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.stream, name)


retired: "list[Diverted]" = []


class Unshadowed:
    """Within `with`, the standard library wins over a json.py in the workspace, and leaves it no trace."""

    def __enter__(self) -> None:
        standard = getattr(sys, "stdlib_module_names", ("json",))
        self.hidden = {
            name: sys.modules.pop(name)
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in standard
            and str(getattr(module, "__file__", "")).startswith(cell.workspace + "/")
        }
        self.before, self.search = set(sys.modules), sys.path
        sys.path = sorted(sys.path, key=lambda entry: entry in (cell.workspace, "", "."))

    def __exit__(self, *_: object) -> None:
        sys.path = self.search
        for name in set(sys.modules) - self.before:
            stem = f"{cell.workspace}/{name.partition('.')[0]}"
            if os.path.exists(stem + ".py") or os.path.exists(stem + "/__init__.py"):
                del sys.modules[name]
        sys.modules.update(self.hidden)


def borrow(name: str) -> "Any":
    """A module of the standard library, whose name stays free for the workspace's own."""
    was_loaded = name in sys.modules
    with Unshadowed():
        module = __import__(name)
        if not was_loaded:
            del sys.modules[name]
    return module
