"""Runs a fresh box's one cell, and ends as a script ends.

The interpreter is taken down only if something could tell the difference.
"""

import _frozen_importlib_external as importer
import _io
import _thread
import _weakref
import gc
import sys

from . import cell
from .channel import DONE, channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

BUFFERED = (_io.TextIOWrapper, _io.BufferedWriter, _io.BufferedRandom)
# To close one of these does no more than to flush it and exit.
MERE_FILES = {*BUFFERED, _io.BufferedReader, _io.FileIO, _io.StringIO, _io.BytesIO}
BARE_SCOPE = 8  # the names that a script starts with
GENERATOR: "Any" = type(0 for _ in ())


class Inheritance:
    """What imports ahead of the cell have left, which the collector no longer lists."""

    files: "Iterable[Any]" = ()
    has_native_code = False
    exit_from_c: "Callable[[int], None] | None" = None  # exit(3), where there is a way to call it


inherited = Inheritance()


def begin() -> None:
    cell.scope["__loader__"] = importer.SourceFileLoader("__main__", cell.cell.path)
    cell.cell.save()


def run() -> None:
    begin()
    known = len(sys.modules)
    status = cell.run()
    try:
        if finish(known, status) and channel.send(DONE, b"%d" % status):
            channel.token = b""
            while True:  # until the box is killed
                channel.receive()
    finally:
        cell.scope = {}
        del cell.main_module
        gc.unfreeze()
        sys.exit(status)


def finish(known: int, status: int) -> bool:
    """Does what an exit would, unless that takes a real one. The first `known` modules are not the cell's."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    if "atexit" in sys.modules:
        sys.modules["atexit"]._run_exitfuncs()
    new = list(sys.modules)[known:] if len(sys.modules) != known else []
    if not flush_for_quick_end(new):
        return False
    # An object of a C library may do its last work as it is freed.
    names = len(cell.scope)
    cell.scope.clear()
    if new or names > BARE_SCOPE or inherited.has_native_code:
        gc.collect()
    if inherited.has_native_code and inherited.exit_from_c:
        inherited.exit_from_c(status)
    return True


def flush_for_quick_end(new: "list[str]") -> bool:
    """False if only a real exit will do. `new` are the modules that the cell has imported."""
    objects = gc.get_objects()
    kinds = set(map(type, objects))
    # Python itself can lose what such a file holds, if it is in a cycle and its raw file is closed first.
    for file in (*inherited.files, *(unflushed(objects) if kinds.intersection(BUFFERED) else ())):
        try:
            file.flush()
        except Exception:
            pass
    source = cell.cell.source
    if channel.is_in_worker() or _thread._count() or has_finalizers(objects, kinds):
        return False
    if "ctypes" in source or "cffi" in source or has_native_code(new):
        return False
    # A module that the cell has imported may hold an object of that code, which only a real exit frees.
    if inherited.has_native_code and (not inherited.exit_from_c or not all(map(is_installed, new))):
        return False
    sys.stdout.flush()
    sys.stderr.flush()
    return True


def unflushed(objects: "list[Any]") -> "list[Any]":
    files = []
    for file in [item for item in objects if type(item) in BUFFERED]:
        try:
            # A pipe may be full, or locked by a thread that waits on it.
            if file.writable() and file.seekable():
                files.append(file)
        except Exception:
            pass
    return files


def file_of(name: str) -> str:
    module = sys.modules.get(name)
    return str(vars(module).get("__file__")) if type(module) is type(sys) else ""


def is_installed(name: str) -> bool:
    return not file_of(name).startswith(cell.workspace + "/")


def has_native_code(names: "Iterable[str]") -> bool:
    """Whether those modules bring in C or Fortran, whose buffers are written only by exit(3)."""
    standard = getattr(sys, "stdlib_module_names", ())
    return any(name.partition(".")[0] not in standard and file_of(name).endswith(".so") for name in names)


def has_finalizers(objects: "list[Any]", kinds: "set[type]") -> bool:
    if [kind for kind in kinds - MERE_FILES if kind is not GENERATOR and hasattr(kind, "__del__")]:
        return True
    if GENERATOR in kinds and [item for item in objects if type(item) is GENERATOR and item.gi_frame]:
        return True
    references = [item for item in objects if type(item) is _weakref.ref] if _weakref.ref in kinds else []
    return any(getattr(item.__callback__, "__globals__", None) is cell.scope for item in references)
