"""What a box does while it waits: the preloads, and then whatever a cell would otherwise pay for."""

import gc
import os
import sys

from core import channel, greeting, need, receive, save, translate
from ending import held_files, unflushed
from errors import complain, describe


# ----
def warm_up() -> None:
    if greeting[-2]:
        need("kernel")  # first, for its signal handler
    names, more = greeting[-1], greeting[0][:1] == b"+"
    while more:
        packet = os.read(channel, 65000)
        names, more = names + packet[1:], packet[:1] == b"+"
    for name in names.decode("utf-8", "replace").split():
        preload(name)
    if names:
        need("ending")
        held_files.extend(unflushed(gc.get_objects()))
    for part in ("results", "split", "ending", "errors"):
        if receive(False):
            break
        need(part)
    else:
        translate("print(0)", eval)
        if not greeting[-2]:
            save()
    # A directory that is missing now may be there when the cell comes.
    for entry, finder in list(sys.path_importer_cache.items()):
        if finder is None and not entry.endswith(".zip"):
            del sys.path_importer_cache[entry]


def preload(name: str) -> None:
    try:
        __import__(name)
    except BaseException as error:
        need("errors")
        complain(f"kern: could not preload {name}: {describe(error).splitlines()[-1]}\n")
