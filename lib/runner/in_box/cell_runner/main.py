"""What an interpreter does from its start until its cell comes."""

import gc
import sys

from . import cell, hooks, script
from .channel import (
    CELL,
    KERNEL,
    NO_CELL,
    NO_FRAME,
    PLACE,
    PRELOAD,
    TEMPLATE,
    WAIT,
    channel,
    split_fields,
    text_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def rehearse() -> None:
    """Goes through the steps of a cell with one that does nothing, so that they are quick for the real one."""
    thresholds = gc.get_threshold()
    gc.freeze()
    cell.cell.take(split_fields(bytearray(b"16:%b1:011:__cell__.py0:16:0\nprint(end='')\n" % NO_CELL)))
    script.begin()
    cell.execute()
    script.flush_for_quick_end([])
    channel.send(NO_FRAME, b"%d" % 0)
    gc.set_threshold(*thresholds)


def get_warm() -> None:
    """Only with time to spare: a cell that waits does better to load what it turns out to need."""
    from . import errors, figures, images, kernel, preloads, results, workers  # noqa: F401

    rehearse()


def main(compile_runner: "Callable[[], bytes]") -> None:
    cell.become_script()
    sys.meta_path.insert(0, hooks.ImportWatch())
    channel.adopt()
    is_kernel = is_forked = False
    while True:
        kind, fields = channel.receive()
        if kind == CELL:
            break
        if kind == TEMPLATE:
            from . import template

            template.serve(fields, compile_runner, get_warm)  # it returns only in a forked child
            is_forked = True
        elif kind == WAIT:
            if fields:
                from . import preloads

                preloads.load_ahead([text_of(name) for name in fields])
            if not is_forked:  # a template knows which of them can change
                hooks.changing_places.extend(sys.path)
            get_warm()
        elif kind == PRELOAD:
            from . import preloads

            preloads.load([text_of(name) for name in fields], complains=True)
        elif kind == PLACE:
            cell.cell.place = text_of(fields[0])
            cell.cell.path = f"{cell.cell.place}/cell.py"
        elif kind == KERNEL:
            from . import kernel

            kernel.prepare()
            is_kernel = True
    # A directory that was empty or missing earlier may not be now.
    for entry in hooks.changing_places:
        sys.path_importer_cache.pop(entry, None)
    # From here on the collector lists only what the cell has made.
    gc.freeze()
    cell.cell.take(fields)
    (kernel.serve if is_kernel else script.run)()
