"""Compile what this interpreter can import, and write the results to stdout.

Runs in a box with nothing but the image. Each record is ``SIZE PATH``, a NUL, then SIZE bytes.
"""

import importlib.util
import os
import py_compile
import struct
import sys

SCRATCH = "/tmp/module.pyc"
NEVER_IMPORTED = {"__pycache__", "test", "tests", "idlelib"}


def is_fresh(source: str, cached: str) -> bool:
    try:
        with open(cached, "rb") as file:
            magic, by_hash, mtime = struct.unpack("<4sII", file.read(12))
    except (OSError, struct.error):
        return False
    return magic == importlib.util.MAGIC_NUMBER and bool(by_hash or mtime == int(os.stat(source).st_mtime))


def emit(source: str) -> None:
    cached = importlib.util.cache_from_source(source)
    if not os.path.isfile(source) or is_fresh(source, cached):
        return
    try:
        py_compile.compile(source, SCRATCH, doraise=True)
    except (py_compile.PyCompileError, OSError, RecursionError):
        return
    with open(SCRATCH, "rb") as file:
        code = file.read()
    sys.stdout.buffer.write(b"%d %s\0%s" % (len(code), os.fsencode(cached), code))


def main() -> None:
    seen = set()
    for top in sys.path:
        for directory, below, names in os.walk(os.path.realpath(top)):
            below[:] = [] if directory in seen else sorted(set(below) - NEVER_IMPORTED)
            for name in [] if directory in seen else names:
                if name.endswith(".py"):
                    emit(os.path.join(directory, name))
            seen.add(directory)


main()
