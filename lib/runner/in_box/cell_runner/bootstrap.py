"""Loads this package from the sources that kern-cell sends.

The modules get builtins of their own, and stay out of sys.modules. Whatever a cell does to those or to the
import system, the runner can still load the module that reports its error.
"""

import _frozen_importlib_external as importer
import _imp
import builtins
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PACKAGE = "cell_runner"
globals()["__builtins__"] = vars(builtins).copy()  # this module needs its own too


class Package:
    """Each module is an attribute, which is loaded at its first use."""

    def __init__(self, sources: "dict[str, bytes]", bytecode: bytes = b"") -> None:
        """`bytecode` is what `compile_all` gave in an earlier box, perhaps under another Python."""
        self._sources = sources
        self._compiled: dict[str, bytes] = {}
        if bytecode.startswith(importer.MAGIC_NUMBER):
            try:
                self._compiled = marshal.loads(bytecode[len(importer.MAGIC_NUMBER) :])
            except (EOFError, ValueError):  # a power cut has left half of it
                pass
        self._real_import = builtins.__import__
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._loaded: dict[str, Any] = {}

    def __getattr__(self, name: str) -> "Any":
        _imp.acquire_lock()
        try:
            return self._loaded.get(name) or self._load(name)
        finally:
            _imp.release_lock()

    def _code_of(self, name: str) -> "Any":
        if name in self._compiled:
            return marshal.loads(self._compiled[name])
        return compile(self._sources[name], f"<kern {name}>", "exec")

    def compile_all(self) -> bytes:
        """Empty if it was given that already."""
        if self._compiled:
            return b""
        self._compiled = {name: marshal.dumps(self._code_of(name)) for name in self._sources}
        return importer.MAGIC_NUMBER + marshal.dumps(self._compiled)

    def _load(self, name: str) -> "Any":
        module = self._loaded[name] = type(sys)(f"{PACKAGE}.{name}")
        vars(module).update(__builtins__=self._builtins, __package__=PACKAGE)
        try:
            exec(self._code_of(name), vars(module))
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
    """Reads the FRAME_MODULES, as frames.h describes it."""
    data, is_whole = b"", False
    while not is_whole:
        packet = os.read(3, 65000)
        data, is_whole = data + packet[1:], packet[:1] != b"+"
    size, _, rest = data.partition(b":")
    items = rest[int(size) :].split(b"\0")
    package = Package(dict(zip(map(bytes.decode, items[1::2]), items[2::2])), rest[: int(size)])
    package.main.main(package.compile_all)


if __name__ == "__main__":
    start()
