"""One cell: its source, and running it as the main module."""

import builtins
import gc
import os
import sys

from . import split
from .channel import COMPLETED, channel, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

CAN_AWAIT = 0x2000  # ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
DOES_AWAIT = 0x80  # inspect.CO_COROUTINE


class Cell:
    source = ""
    script = ""  # its __file__
    place = os.environ.get("KERN_TMPDIR", "/dev/shm")  # of its own files
    path = f"{place}/cell.py"  # tracebacks, warnings and spawned workers read the source from there
    pixels = 0  # the most on an image's side, or 0
    tools = b""  # the JSON that describes them, if there are any
    futures = 0  # the compiler flags of a kernel's earlier "from __future__" lines

    def take(self, fields: "list[memoryview]") -> None:
        token, pixels, name, tools, code = fields
        self.tools = bytes(tools)
        self.source, self.pixels = text_of(code).lstrip("\ufeff"), int(bytes(pixels))
        script = f"{workspace}/{text_of(name)}"
        if script != self.script:
            self.script = scope["__file__"] = script
            sys.argv[:1] = [script]
        channel.token = bytes(token)
        fields.clear()  # the source may be large

    def save(self) -> None:
        try:
            with open(self.path, "wb", 0) as file:
                file.write(self.source.encode())
        except OSError:
            pass


cell = Cell()
workspace = os.getcwd()
main_module = type(sys)("__main__")
scope = vars(main_module)
kernel_files: "dict[str, int] | None" = None  # those of a kernel's recent cells; None in a fresh box


def become_script() -> None:
    """Makes the interpreter look as if it had been started on a script in the workspace."""
    if not sys.path[0]:
        del sys.path[0]
    if os.environ.get("PYTHONSAFEPATH") == "kern":  # from languages.c, and not for the cell's own programs
        del os.environ["PYTHONSAFEPATH"]
    sys.path.insert(0, workspace)
    cell.script = sys.argv[0] = workspace + "/__cell__.py"
    sys.modules["__main__"] = main_module
    scope.update(__builtins__=builtins, __file__=cell.script, __cached__=None)
    vars(builtins)["display"] = display


def display(*objects: object, **options: object) -> None:
    """Give each object to the caller as a rich result."""
    from . import results

    results.show(objects, bool(options.get("raw")))


def compile_parts(source: str) -> "split.Parts":
    flags = cell.futures | CAN_AWAIT
    try:
        return split.split(source, cell.path, flags)
    except SyntaxError:
        from .magic_syntax import translate

        if not (translated := translate(source)):
            raise
    from . import magics

    magics.install()
    return split.split(translated, cell.path, flags)


def evaluate(source: str, local_names: "Mapping[str, object] | None" = None) -> object:
    """Runs a cell, or a part of one. Returns the value of its last expression."""
    statements, last = compile_parts(source)
    for code in (*statements, last):
        if code and code.co_flags & DOES_AWAIT:
            from . import event_loop

            return event_loop.evaluate(statements, last, local_names)
    for code in statements:
        exec(code, scope, local_names)
    return last and eval(last, scope, local_names)


recent: "dict[str, object]" = {}


def remember(value: object) -> None:
    """As _, __ and ___, unless the code has a use of its own for one of those."""
    if "_" in vars(builtins) or any(scope.get(name) is not recent.get(name) for name in ("_", "__", "___")):
        return
    recent.update(___=recent.get("__", ""), __=recent.get("_", ""), _=value)
    scope.update(recent)


def execute() -> "int | None":
    """Returns the exit code of a cell that has ended before its last line."""
    try:
        try:
            value = evaluate(cell.source)
        finally:
            # A collection could lose what a dropped file holds, before that is flushed.
            if kernel_files is None:
                gc.set_threshold(50000)
        if value is not None and not channel.is_in_worker():
            if kernel_files is not None:
                remember(value)
            display(value)
    except BaseException as error:
        from . import errors

        return errors.report(error)
    return None


def run() -> int:
    channel.takes_tool_calls = True
    status = execute()
    if status is None:
        channel.send(COMPLETED)
    if "matplotlib.pyplot" in sys.modules:
        from . import figures

        figures.show_left_open()
    return status or 0
