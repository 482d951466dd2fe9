"""The preloads that no template has brought. They come from the image, and must hide nothing of the workspace."""

import _frozen_importlib_external as importer
import gc
import os
import sys

from . import cell, errors, hooks, script
from .channel import PREMISES, channel, utf8


class Shadowed(BaseException):
    """The workspace has a module that a preload asks for."""


def load(names: "list[str]", complains: bool = False) -> "set[str]":
    """Returns the top-level names that were looked for."""
    asked = set()

    def guard(name: str) -> None:
        asked.add(name)
        spec = name not in sys.builtin_module_names and importer.PathFinder.find_spec(name, [cell.workspace])
        if spec and spec.loader:
            raise Shadowed

    known = len(sys.modules)
    hooks.ImportWatch.on_search = guard
    for name in names:
        try:
            __import__(name)
        except Shadowed:
            pass  # the cell imports it, if it wants to, as a script would
        except BaseException as error:
            if complains:
                errors.complain(
                    f"kern: could not preload {name}: {errors.describe(error).splitlines()[-1]}\n"
                )
    hooks.ImportWatch.on_search = None
    if len(sys.modules) != known:
        script.inherited.files = [*script.inherited.files, *script.unflushed(gc.get_objects())]
    return asked


def load_ahead(names: "list[str]") -> None:
    """For a box that waits. kern-cell uses it only while its path would still give the same modules."""
    places = [entry for entry in sys.path[1:] if os.path.isdir(entry)]
    stamps = [f"unchanged {os.stat(entry).st_ctime_ns} {entry}" for entry in places]
    facts = [*stamps, f"workspace {cell.workspace}", *(f"asked {name}" for name in load(names))]
    channel.send(PREMISES, *map(utf8, facts))
