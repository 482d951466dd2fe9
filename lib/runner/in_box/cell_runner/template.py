"""A template: an interpreter that runs no cell, and forks one into each box that it is sent."""

import _frozen_importlib as importlib
import _imp
import gc
import os
import sys

from . import cell, hooks, script
from .channel import BYTECODE, DONE, ERROR, GIVEN_FD, PREMISES, SERVE, channel, text_of, utf8
from .premises import Premises, Unfit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .learning import Learning

ORDERS_FD = 4
never_freed: "list[object]" = []  # a child that freed them would have to copy every page that they are on


def load_forker(library: memoryview) -> "Any":
    """The functions of forker.c, which hands them over in an exception."""
    path = f"{cell.cell.place}/kern-forker.so"
    with open(path, "wb") as file:
        file.write(library)
    try:
        _imp.create_dynamic(importlib.ModuleSpec("forker", None, origin=path))
    except StopIteration as handed:
        return handed.args
    finally:
        os.unlink(path)


def get_ready(fields: "list[memoryview]") -> "tuple[Callable[[], bytes], Premises, Learning | None]":
    fork_next, trial_fork, script.inherited.exit_from_c = load_forker(fields[0])
    volumes, scratch = (text_of(field).split("\0")[:-1] for field in fields[1:3])
    premises, learning = Premises(volumes, scratch, {*range(ORDERS_FD + 1), channel.fd}, trial_fork), None
    while True:
        kind, fields = channel.receive()
        if kind == SERVE:
            break
        from .learning import Learning

        learning = learning or Learning(premises)
        learning.load(*map(text_of, fields))
        premises.check()
        channel.send(DONE)
    if learning:
        learning.end()
    premises.check()
    return fork_next, premises, learning


def serve(
    fields: "list[memoryview]", compile_runner: "Callable[[], bytes]", get_warm: "Callable[[], None]"
) -> None:
    """Returns in each child, once that has passed the supervisor's check."""
    os.set_inheritable(ORDERS_FD, False)
    os.dup2(channel.fd, GIVEN_FD, False)  # the forker counts on that number being taken
    if fields[3] and (bytecode := compile_runner()):
        channel.send(BYTECODE, bytecode)
    try:
        fork_next, premises, learning = get_ready(fields)
    except BaseException as error:
        channel.send(ERROR, utf8(str(error) if isinstance(error, Unfit) else f"it raises {error!r}"))
        os._exit(1)
    hooks.changing_places.extend(entry for entry in sys.path if premises.may_change(entry))
    # With no imports to learn, a call is waiting already, and goes first.
    is_complete = learning is not None
    move = None
    if premises.temporary:
        from .moving import Move

        move = Move(premises.temporary, has_imports=is_complete)  # before anything is frozen
    if is_complete:
        get_warm()
    channel.send(PREMISES, *map(utf8, premises.facts()))
    never_freed.extend([premises, learning, fields])
    gc.freeze()
    while not (order := fork_next()):
        if not is_complete:
            get_warm()
            gc.freeze()
            is_complete = True
    channel.adopt()
    if move:
        temporary, *volumes = os.fsdecode(order[1:]).split("\0")[:-1]
        premises.restore_scratch(temporary)
        move.carry_out(temporary, volumes)
    else:
        premises.restore_scratch()
    if learning:
        learning.renew()
