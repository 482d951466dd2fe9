"""Loads this package from the sources that kern-cell sends.

The modules get builtins of their own, and stay out of sys.modules. Whatever a cell does to those or to the
import system, the runner can still load the module that reports its error.
"""

import _imp
import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PACKAGE = "cell_runner"


class Package:
    """Each module is an attribute, which is loaded at its first use."""

    def __init__(self, sources: "dict[str, bytes]") -> None:
        self._sources = sources
        self._real_import = builtins.__import__
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._loaded: dict[str, Any] = {}

    def __getattr__(self, name: str) -> "Any":
        _imp.acquire_lock()
        try:
            return self._loaded.get(name) or self._load(name)
        finally:
            _imp.release_lock()

    def _load(self, name: str) -> "Any":
        module = self._loaded[name] = type(sys)(f"{PACKAGE}.{name}")
        vars(module).update(__builtins__=self._builtins, __package__=PACKAGE)
        try:
            exec(compile(self._sources[name], f"<kern {name}>", "exec"), vars(module))
        except BaseException:
            del self._loaded[name]
            raise
        return module

    def _import(
        self, name: str, scope: "Any" = None, _: object = None, wanted: "Any" = (), level: int = 0
    ) -> "Any":
        if not level:
            return self._real_import(name, scope, None, wanted)
        return getattr(self, name) if name else self


def start() -> None:
    """Reads the FRAME_MODULES, which has a NUL before the name and the source of each."""
    data, is_whole = b"", False
    while not is_whole:
        packet = os.read(3, 65000)
        data, is_whole = data + packet[1:], packet[:1] != b"+"
    items = data.split(b"\0")
    Package({name.decode(): source for name, source in zip(items[1::2], items[2::2])}).main.main()


if __name__ == "__main__":
    start()
