"""A kernel: one cell after another, in one namespace."""

import _io
import _signal  # type: ignore[import-not-found]
import gc
import os
import sys

from . import cell as cells
from . import hooks, split
from .aside import borrow
from .cell import cell
from .channel import CELL, DONE, channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

resource, select = borrow("resource"), borrow("select")

FUTURE_FLAGS = 0x1FE0000
SAVED_MAX = 8 << 20
saved: "dict[str, int]" = {}  # the files of recent cells, with the memory that each takes
saved_size = 0


def stay_idle(*_: object) -> None:
    """Unlike SIG_IGN, a handler is not passed on to the programs that a thread starts between cells."""


def prepare() -> None:
    _signal.signal(_signal.SIGINT, stay_idle)
    cells.kernel_files = saved
    # A rehearsal leaves these, which are a fresh box's.
    cells.scope["__loader__"] = None
    if os.path.exists(cell.path):
        os.unlink(cell.path)
    if "multiprocessing.context" in sys.modules:
        hooks.fork_by_default(sys.modules["multiprocessing.context"])


def await_cell() -> None:
    channel.token = b""
    while not channel.token:
        try:
            kind, fields = channel.receive()
            if kind == CELL:
                cell.take(fields)
        except OSError:
            raise
        except BaseException:  # from a signal handler that an earlier cell has set
            continue


def serve() -> "NoReturn":
    """From the cell that has been taken already."""
    waiting = select.poll()
    waiting.register(channel.fd, select.POLLIN)
    streams = [os.dup2(fd, channel.fd - 1 - fd, False) for fd in (0, 1, 2)]
    inodes = [os.fstat(fd).st_ino for fd in streams]
    number = 0
    while True:
        number += 1
        source = cell.source
        path = cell.path = f"{cell.place}/cell-{number}.py"
        # One line that defines nothing is needed again only if it fails, and report() saves it then.
        line = source.strip()
        if "\n" in line or "def" in line or "lambda" in line or "import" in line or "class" in line:
            keep_source()
        # The listing of a directory is trusted for as long as its coarse mtime stands.
        sys.path_importer_cache.clear()
        try:
            _signal.signal(_signal.SIGINT, _signal.default_int_handler)
            # FRAME_INTERRUPT: the signal came before the cell was read.
            status = 130 if waiting.poll(0) else cells.run()
            _signal.signal(_signal.SIGINT, stay_idle)
        except KeyboardInterrupt:
            _signal.signal(_signal.SIGINT, stay_idle)
            status = 130
        if channel.is_in_worker():
            leave(status)
        channel.end_tool_calls()
        if status and path not in saved and os.path.exists(path):
            keep_source()
        if "__future__" in source:
            cell.futures |= future_flags()
        if not flush_streams():
            for fd, name in enumerate(("stdin", "stdout", "stderr")):
                reopen(fd, name, streams[fd], inodes[fd])
        child_peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        if not channel.send(DONE, b"%d" % status, b"%d" % child_peak):
            leave(status)
        await_cell()


def leave(status: int) -> "NoReturn":
    gc.unfreeze()
    sys.exit(status)


def future_flags() -> int:
    code = split.compile_quietly(cell.source, cell.path, "exec", cell.futures | cells.CAN_AWAIT)
    return code.co_flags & FUTURE_FLAGS if code else 0


def keep_source() -> None:
    global saved_size
    saved[cell.path] = len(cell.source) + 4096
    saved_size += saved[cell.path]
    while saved_size > SAVED_MAX and len(saved) > 1:
        oldest = next(iter(saved))
        saved_size -= saved.pop(oldest)
        for name in (oldest, oldest[:-3] + "-worker.py"):
            try:
                os.unlink(name)
            except OSError:
                pass
    cell.save()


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
