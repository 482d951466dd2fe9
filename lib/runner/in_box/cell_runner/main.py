"""What an interpreter does from its start until its cell comes."""

import gc
import sys

from . import cell, hooks, script, split
from .channel import CELL, KERNEL, PRELOAD, TEMPLATE, WAIT, channel, text_of


def load_everything() -> None:
    """A cell that has to wait for its interpreter does better to load only what it turns out to need."""
    from . import errors, figures, images, kernel, preloads, results, workers  # noqa: F401


def rehearse() -> None:
    """Goes through the steps of a cell with one that does nothing, so that their memory is at hand."""
    statements, _ = split.split("print(end='')\n0", cell.cell.path)
    exec(statements[0], {})
    sys.stdout.flush()


def main() -> None:
    cell.become_script()
    sys.meta_path.insert(0, hooks.ImportWatch())
    channel.adopt()
    is_kernel = False
    while True:
        kind, fields = channel.receive()
        if kind == CELL:
            break
        if kind == TEMPLATE:
            from . import template

            template.serve(fields, load_everything)  # it returns only in a forked child
        elif kind == WAIT:
            load_everything()
            from . import preloads

            preloads.load_ahead([text_of(name) for name in fields])
            rehearse()
        elif kind == PRELOAD:
            from . import preloads

            preloads.load([text_of(name) for name in fields], complains=True)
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
