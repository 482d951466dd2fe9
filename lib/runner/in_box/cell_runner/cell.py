"""One cell: its source, and running it as the main module."""

import builtins
import gc
import os
import sys

from . import split
from .channel import channel, text_of


class Cell:
    source = ""
    path = "/dev/shm/cell.py"  # tracebacks, warnings and spawned workers read the source from there
    pixels = 0  # the most on an image's side, or 0
    futures = 0  # the compiler flags of a kernel's earlier "from __future__" lines

    def take(self, fields: "list[memoryview]") -> None:
        token, pixels, code = fields
        self.source, self.pixels = text_of(code).lstrip("\ufeff"), int(bytes(pixels))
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
script_name = workspace + "/__cell__.py"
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
    sys.argv[0] = script_name
    sys.modules["__main__"] = main_module
    scope.update(__builtins__=builtins, __file__=script_name, __cached__=None)
    vars(builtins)["display"] = display


def display(*objects: object, **options: object) -> None:
    """Give each object to the caller as a rich result."""
    from . import results

    results.show(objects, bool(options.get("raw")))


def execute() -> int:
    """Returns the exit code."""
    try:
        statements, last_expression = split.split(cell.source, cell.path, cell.futures)
        try:
            for code in statements:
                exec(code, scope)
            value = last_expression and eval(last_expression, scope)
        finally:
            if (
                kernel_files is None
            ):  # a collection could lose what a dropped file holds, before that is flushed
                gc.set_threshold(50000)
        if value is not None and not channel.is_in_worker():
            display(value)
    except BaseException as error:
        from . import errors

        return errors.report(error)
    return 0


def run() -> int:
    status = execute()
    if "matplotlib.pyplot" in sys.modules:
        from . import figures

        figures.show_left_open()
    return status
