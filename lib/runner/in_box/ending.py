"""Ends a cell as a script ends. The interpreter is taken down only if something could tell the difference."""

import gc
import os
import sys
from typing import Any

from core import known, need, pid, scope, source
from send import send

# ----
import _io
import _thread
import _weakref

need("send")

BUFFERED = (_io.TextIOWrapper, _io.BufferedWriter, _io.BufferedRandom)
# To close one of these does no more than to flush it and exit.
MERE_FILES = {*BUFFERED, _io.BufferedReader, _io.FileIO, _io.StringIO, _io.BytesIO}
GENERATOR: "Any" = type(0 for _ in ())
held_files: "list[Any]" = []  # those of preloaded modules, which the collector no longer lists


def end(status: int) -> None:
    """Returns once kern-cell has the exit code. Raises if the interpreter has to exit by itself."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    if "atexit" in sys.modules:
        sys.modules["atexit"]._run_exitfuncs()
    objects = gc.get_objects()
    kinds = set(map(type, objects))
    # Python itself can lose what such a file holds, if it is in a cycle and its raw file is closed first.
    for file in held_files + (unflushed(objects) if kinds.intersection(BUFFERED) else []):
        try:
            file.flush()
        except Exception:
            pass
    if os.getpid() != pid or _thread._count() or has_native_code() or has_finalizers(objects, kinds):
        raise SystemExit
    # An object of a C library may do its last work as it is freed.
    del objects
    sys.stdout.flush()
    sys.stderr.flush()
    scope.clear()
    gc.collect()
    if not send(b"D", b"%d" % status):
        raise SystemExit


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


def has_native_code() -> bool:
    """Whether the cell has brought in C or Fortran, whose buffers are written only by exit(3)."""
    if "ctypes" in source or "cffi" in source:
        return True
    if len(sys.modules) == known:
        return False
    names = list(sys.modules)
    old = {*names[:known], *getattr(sys, "stdlib_module_names", ())}
    return any(
        name.partition(".")[0] not in old
        and type(sys.modules[name]) is type(sys)
        and str(vars(sys.modules[name]).get("__file__")).endswith(".so")
        for name in names[known:]
    )


def has_finalizers(objects: "list[Any]", kinds: "set[type]") -> bool:
    if [kind for kind in kinds - MERE_FILES if kind is not GENERATOR and hasattr(kind, "__del__")]:
        return True
    if GENERATOR in kinds and [item for item in objects if type(item) is GENERATOR and item.gi_frame]:
        return True
    references = [item for item in objects if type(item) is _weakref.ref] if _weakref.ref in kinds else []
    return any(getattr(item.__callback__, "__globals__", None) is scope for item in references)
