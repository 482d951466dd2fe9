"""Runs a Python cell in its box. This part is compiled at every start, and each line costs about 20 µs.

The other files are parts, which need() compiles into this same namespace once a cell calls for them. What
stands above a file's line of dashes is only for the type checker: languages.c does not send it.

Nothing is imported that a bare start has not loaded, but for modules built into the interpreter. That is for
speed, and it leaves every name on the import path to the workspace.
"""

from typing import Any

from ending import end
from errors import report
from figures import show_figures
from hooks import hooked_spec
from kernel import serve
from results import show
from split import split
from warm import warm_up

greeting: "list[bytes]" = []  # cut at each NUL by the command line
# ----
import _frozen_importlib_external as importer
import _imp
import _warnings
import builtins
import gc
import os
import sys


def need(part: str) -> None:
    if part in parts:
        _imp.acquire_lock()
        try:
            exec(parts.get(part, ""), globals())
            parts.pop(part, None)
        finally:
            _imp.release_lock()


def receive(wait: bool) -> bool:
    """Whether a whole cell is there."""
    global token, pixels, source
    os.set_blocking(channel, wait)
    while not token:
        try:
            packet = os.read(channel, 65000) or os._exit(0)
        except BlockingIOError:
            return False
        inbox.extend(packet[1:])
        if packet[0] == 67:  # FRAME_CELL: "16:TOKEN" "N:PIXELS" "N:CODE"
            size, rest = inbox[19:].split(b":", 1)
            pixels = int(rest[: int(size)])
            source = rest[rest.index(58) + 1 :].decode("utf-8", "replace").lstrip("\ufeff")
            token = inbox[3:19]
            inbox.clear()
    return True


def save() -> None:
    """Tracebacks, warnings and spawned workers read the code from a file."""
    try:
        with open(path, "wb", 0) as file:
            file.write(source.encode())
    except OSError:
        pass


def seize(frame: "Any", *_: object) -> None:
    if "seize" in frame.f_locals:
        raise StopIteration(frame.f_code)


def translate(text: str, how: "Any") -> "Any":
    """The code that `how`, exec or eval, makes of the text; None if it has an error or earns a warning.

    The first call of compile() builds the classes of the syntax tree, which takes a fifth as long as Python's
    whole start. So the code is taken from a frame that is stopped before its first instruction.
    """
    _warnings.filters.insert(0, strict)
    sys.settrace(seize)
    try:
        how(text, {}, {"seize": 1})
    except StopIteration as seized:
        _imp._fix_co_filename(seized.value, path)  # type: ignore[attr-defined]
        return seized.value
    except Exception:
        sys.settrace(None)
    finally:
        del _warnings.filters[0]


def run_cell() -> int:
    status = 0
    try:
        # Most often the last expression is just the last line.
        head, cut, tail = source.rstrip().rpartition("\n")
        last = (
            tail[:1] > " " and len(source) < 1e6 and translate("\n" * (head + cut).count("\n") + tail, eval)
        )
        body = [translate(head + cut, exec)] if last and cut else []
        if not last or None in body:
            need("split")
            body, last = split(bool(last))
        try:
            for code in body:
                exec(code, scope)
            value = last and eval(last, scope)
        finally:
            if not greeting[-2]:  # a collection could lose what a dropped file holds, before end() flushes it
                gc.set_threshold(50000)
        if value is not None and os.getpid() == pid:
            display(value)
    except BaseException as error:
        need("errors")
        status = report(error)
    if "figures" not in parts and "matplotlib.pyplot" in sys.modules:
        show_figures()
    return status


def display(*objects: object, **options: object) -> None:
    """Give each object to the caller as a rich result."""
    need("results")
    show(objects, bool(options.get("raw")))


class ImportWatch:
    def find_spec(self, name: str, *where: object) -> "Any":
        if name in ("matplotlib.pyplot", "multiprocessing.context", "multiprocessing.spawn"):
            need("hooks")
            return hooked_spec(name, where)


# Out of the way of the code, whose first file is then 3 as in a script.
channel = os.dup2(3, min(os.sysconf("SC_OPEN_MAX"), 1024) - 1, False)
os.close(3)
inode, pid, workspace = os.fstat(channel).st_ino, os.getpid(), os.getcwd()
parts = dict(zip(greeting[2].decode().split(), greeting[3:]))
inbox, token, pixels, source, path = bytearray(), bytearray(), 0, "", "/dev/shm/cell.py"
strict = ("error", None, SyntaxWarning, None, 0)
vars(builtins)["display"] = display
sys.meta_path.insert(0, ImportWatch())
if not sys.path[0]:
    del sys.path[0]
if os.environ.get("PYTHONSAFEPATH") == "kern":  # from languages.c, and not for the cell's own programs
    del os.environ["PYTHONSAFEPATH"]
if greeting[-2] or greeting[-1] or not receive(False):
    need("warm")
    warm_up()

# From here on the collector lists only what the cell has made.
gc.freeze()
sys.path.insert(0, workspace)
sys.argv[0] = workspace + "/__cell__.py"
sys.modules["__main__"] = type(sys)("__main__")
scope = vars(sys.modules["__main__"])
scope.update(__builtins__=builtins, __file__=sys.argv[0], __cached__=None)
if greeting[-2]:
    serve()
scope["__loader__"] = importer.SourceFileLoader("__main__", path)
known = len(sys.modules)
receive(True)
save()
status = run_cell()
try:
    # After a cell that has left nothing to finish, the interpreter need not be taken down.
    if not (
        status
        or len(sys.modules) != known
        or os.getpid() != pid
        or "send" not in parts
        or {"atexit", "threading"} & sys.modules.keys()
        or [kind for kind in set(map(type, gc.get_objects())) if hasattr(kind, "__del__")]
        or os.fstat(channel).st_ino != inode
    ):
        sys.stdout.flush()
        sys.stderr.flush()
        os.write(channel, token + b"D1:0")
    else:
        need("ending")
        end(status)
    token.clear()
    receive(True)
finally:
    scope = {}
    gc.unfreeze()
    sys.exit(status)
