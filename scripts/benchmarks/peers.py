"""Other sandboxes on the same cell, against the same baseline."""

import importlib
import os
import sys

from cells import BASELINE, baseline, interpreter, share_row
from timing import bubblewrap, runner, sustained


def bench() -> None:
    python, lib = interpreter(), f"{os.environ['TOOLS']}/peers/lib"
    sys.path.append(lib)
    os.environ["PATH"] += f":{lib}/bin"
    sandlock, monty = map(importlib.import_module, ["sandlock", "pydantic_monty"])
    landlocked = sandlock.Sandbox(
        fs_readable=["/usr", "/lib", "/lib64", "/etc", os.path.dirname(python) + "/.."]
    )

    def in_sandlock() -> None:
        if landlocked.run([python, "-c", "print(1)"], timeout=30).stdout != b"1\n":
            raise SystemExit("wrong result from sandlock")

    with monty.Monty() as pool:

        def in_monty() -> None:
            printed: list[str] = []
            with pool.checkout() as session:
                session.feed_run("print(1)", print_callback=lambda _, text: printed.append(text))
            if "".join(printed) != "1\n":
                raise SystemExit("wrong result from pydantic-monty")

        in_bubblewrap = runner([*bubblewrap("/")[:-1], python, "-c", "print(1)"])
        *others, bare = sustained(5, 0.5, in_bubblewrap, in_sandlock, in_monty, baseline)
    for name, time in zip(["bubblewrap", "sandlock", "pydantic-monty, a subset of Python"], others):
        share_row(f"`print(1)` in {name}", time, BASELINE, bare)
