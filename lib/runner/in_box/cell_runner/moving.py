"""Under Landlock, a template's child has its directories at other paths than the template had its own."""

import os
import sys

from . import cell, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping
    from typing import Any


class Move:
    """Made in the template, which notes where the path of its temporary directory has been remembered."""

    def __init__(self, temporary: str) -> None:
        self._temporary = temporary
        modules = [module for module in sys.modules.values() if type(module) is type(sys)]
        self._holders: list[tuple[MutableMapping[str, Any], str]] = [
            (holder, name)
            for holder in (os.environ, *map(vars, modules), vars(cell))
            for name, value in holder.items()
            if type(value) is str and temporary in value
        ]

    def carry_out(self, order: bytes) -> str:
        """In the child. `order` has its temporary directory, which is returned, and its volumes."""
        temporary, *volumes = os.fsdecode(order).split("\0")[:-1]
        # Those with the longer numbers come first.
        moves = [(f"{self._temporary}/.volume-{number}", path) for number, path in enumerate(volumes)][::-1]
        moves.append((self._temporary, temporary))

        def moved(text: str) -> str:
            for old, new in moves:
                text = text.replace(old, new)
            return text

        for holder, name in self._holders:
            holder[name] = moved(holder[name])
        for paths in sys.path, sys.argv, hooks.changing_places:
            paths[:] = map(moved, paths)
        cell.cell.place, cell.cell.path = temporary, moved(cell.cell.path)
        return temporary
