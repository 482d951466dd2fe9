"""A kernel: one cell after another, in one namespace."""

import gc
import os
import sys
from typing import Any, NoReturn

from core import channel, need, pid, receive, run_cell, save, source, strict, token
from send import send

# ----
import _io
import _signal  # type: ignore[import-not-found]
import _warnings
import resource
import select

del sys.modules["resource"], sys.modules["select"]  # the workspace may have its own
need("send")
need("split")

FUTURE_FLAGS = 0x1FE0000
SAVED_MAX = 8 << 20
saved: "dict[str, int]" = {}  # the files of recent cells, with the memory that each takes
saved_size = 0
path, futures = "", 0


def stay_idle(*_: object) -> None:
    """Unlike SIG_IGN, a handler is not passed on to the programs that a thread starts between cells."""


_signal.signal(_signal.SIGINT, stay_idle)


def translate(text: str, how: "Any") -> "Any":
    """Replaces the core's: a kernel pays for compile() once, and its cells may have set a trace function."""
    filters = getattr(sys.modules.get("warnings", _warnings), "filters", [])
    filters.insert(0, strict)
    try:
        return compile(text, path, how.__name__, futures, True)
    except Exception:
        return None
    finally:
        filters.remove(strict)


def serve() -> "NoReturn":
    global path, futures
    waiting = select.poll()
    waiting.register(channel, select.POLLIN)
    streams = [os.dup2(fd, channel - 1 - fd, False) for fd in (0, 1, 2)]
    inodes = [os.fstat(fd).st_ino for fd in streams]
    translate("0", eval)
    number = 0
    while True:
        try:
            receive(True)
        except OSError:
            raise
        except BaseException:  # from a signal handler that an earlier cell has set
            continue
        number += 1
        path = f"/dev/shm/cell-{number}.py"
        # One line that defines nothing is needed again only if it fails, and report() saves it then.
        line = source.strip()
        if "\n" in line or "def" in line or "lambda" in line or "import" in line or "class" in line:
            keep_source()
        # The listing of a directory is trusted for as long as its coarse mtime stands.
        sys.path_importer_cache.clear()
        try:
            _signal.signal(_signal.SIGINT, _signal.default_int_handler)
            # FRAME_INTERRUPT: the signal came before the cell was read.
            status = 130 if waiting.poll(0) else run_cell()
            _signal.signal(_signal.SIGINT, stay_idle)
        except KeyboardInterrupt:
            _signal.signal(_signal.SIGINT, stay_idle)
            status = 130
        if os.getpid() != pid:
            leave(status)
        if status and path not in saved and os.path.exists(path):
            keep_source()
        if "__future__" in source:
            futures |= future_flags()
        if not flush_streams():
            for fd, name in enumerate(("stdin", "stdout", "stderr")):
                reopen(fd, name, streams[fd], inodes[fd])
        child_peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        if not send(b"D", b"%d" % status, b"%d" % child_peak):
            leave(status)
        token.clear()


def leave(status: int) -> "NoReturn":
    gc.unfreeze()
    sys.exit(status)


def future_flags() -> int:
    code = translate(source, exec)
    return code.co_flags & FUTURE_FLAGS if code else 0


def keep_source() -> None:
    global saved_size
    saved[path] = len(source) + 4096
    saved_size += saved[path]
    while saved_size > SAVED_MAX and len(saved) > 1:
        oldest = next(iter(saved))
        saved_size -= saved.pop(oldest)
        for name in (oldest, oldest[:-3] + "-worker.py"):
            try:
                os.unlink(name)
            except OSError:
                pass
    save()


def flush_streams() -> bool:
    """False if one is closed, as exit() leaves stdin."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
        for fd in (0, 1, 2):
            os.get_inheritable(fd)
        return not sys.stdin.closed
    except Exception:
        return False


def reopen(fd: int, name: str, copy: int, inode: int) -> None:
    try:
        if not os.path.exists(fd) and os.fstat(copy).st_ino == inode:
            os.dup2(copy, fd)
        if getattr(getattr(sys, name, None), "closed", False):
            original = getattr(sys, f"__{name}__")
            if original.closed:
                raw = _io.FileIO(fd, "w" if fd else "r", closefd=False)
                original = type(original)(raw, original.encoding, original.errors, write_through=True)
                setattr(sys, f"__{name}__", original)
            setattr(sys, name, original)
        getattr(sys, name).flush()
    except Exception:
        pass
