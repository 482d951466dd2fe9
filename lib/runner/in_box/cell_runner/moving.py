"""Under Landlock, a template's child has its directories at other paths than the template had its own."""

import gc
import os
import sys

from . import cell, hooks
from .premises import stand_ins_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Slot = tuple[Callable[[Any, Any, Any], None], Any, Any, Any]  # what sets it, its holder, key and value

MUTABLE_CLASS = 1 << 9  # Py_TPFLAGS_HEAPTYPE


def set_item(holder: "Any", key: object, value: object) -> None:
    holder[key] = value


def slots_of(holder: "Any") -> "Iterator[Slot]":
    """It runs no code of the holder's, which might import more or compute something."""
    kind = type(holder)
    if issubclass(kind, dict):
        yield from ((dict.__setitem__, holder, *item) for item in dict.items(holder))
    elif kind is list:
        yield from ((set_item, holder, *item) for item in enumerate(holder))
    elif kind.__name__ == "cell" and kind.__module__ == "builtins":
        yield setattr, holder, "cell_contents", holder.cell_contents
    elif issubclass(kind, type):
        yield from ((type.__setattr__, holder, name, value) for name, value in vars(holder).items())
    elif kind.__flags__ & MUTABLE_CLASS and kind.__dictoffset__:
        yield from slots_of(object.__getattribute__(holder, "__dict__"))


def find_holders(is_stale: "Callable[[object], bool]") -> "list[object]":
    """Among all that imports have made. Matplotlib, for one, keeps the path of its cache in a closure."""
    objects = gc.get_objects()
    members = gc.get_referents(*objects)
    stale = tuple({id(each): each for each in filter(is_stale, members)}.values())
    # The collector leaves out a dict that holds only strings.
    holders = [each for each in members if type(each) is dict and not gc.is_tracked(each)]
    del members
    holders += gc.get_referrers(*stale)
    # A class has to hear of a change to its dict.
    classes = {id(gc.get_referents(vars(each))[0]): each for each in objects if issubclass(type(each), type)}
    return [classes.get(id(each), each) for each in holders]


class Move:
    """Made in the template, which notes where the path of its temporary directory has been remembered."""

    def __init__(self, temporary: str, has_imports: bool) -> None:
        path_kind = getattr(sys.modules.get("pathlib"), "PosixPath", None)

        def is_stale(value: object) -> bool:
            return (type(value) is str or type(value) is path_kind) and temporary in str(value)

        holders: list[Any] = [sys.path, sys.argv, hooks.changing_places, vars(cell)]
        holders += [vars(module) for module in sys.modules.values() if type(module) is type(sys)]
        holders += find_holders(is_stale) if has_imports else []
        self._slots: list[Slot] = [
            (set_item, os.environ, *item) for item in os.environ.items() if is_stale(item[1])
        ]
        for holder in {id(each): each for each in holders}.values():
            if type(holder).__name__ == "_lru_cache_wrapper":
                holder.cache_clear()
            self._slots += [slot for slot in slots_of(holder) if is_stale(slot[-1])]
        self._temporary = temporary

    def carry_out(self, temporary: str, volumes: "list[str]") -> None:
        """In the child, whose directories those are."""
        # Those with the longer numbers come first.
        moves = [*reversed(stand_ins_of(volumes, self._temporary).items()), (self._temporary, temporary)]

        def moved(text: str) -> str:
            for old, new in moves:
                text = text.replace(old, new)
            return text

        for put, holder, key, value in self._slots:
            put(holder, key, type(value)(moved(str(value))))
        cell.cell.place, cell.cell.path = temporary, moved(cell.cell.path)
