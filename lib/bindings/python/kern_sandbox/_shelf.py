"""Sandboxes that unrelated calls share, for their templates. Each call there gets a workspace of its own."""

from __future__ import annotations

import contextlib
import os

from ._errors import SandboxError
from ._protocol import open_line
from ._sync import Sandbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ._results import ExecutionResult
    from ._types import Data, Message, Path

SHELF_MAX = 4
IDLE_SECONDS = 3


class Shared(Sandbox):
    _resumes = False

    def _check(self) -> None:
        """Opening follows at once, and checks the other settings."""
        for setting in "name", "persist":
            if getattr(self, setting):
                raise SandboxError(
                    f"each call of run_code or run_many has a box of its own, so {setting} cannot be set; use"
                    " a Sandbox",
                    setting=setting,
                )

    def _settings(self) -> Message:
        settings = super()._settings()
        if isinstance(settings["args"], (list, type(None))):
            settings["args"] = [
                *(settings["args"] or ()),
                "--workspace-per-call",
                f"--idle-exit={IDLE_SECONDS}",
            ]
        if settings[
            "concurrency"
        ]:  # it bounds the calls of one sandbox, and each of these stands for its own
            settings["concurrency"] = None
        return settings


def _identity(path: Any) -> object:
    try:
        return os.path.realpath(path), os.stat(path).st_ino
    except (OSError, TypeError, ValueError):
        return None


class Shelf:
    def __init__(self) -> None:
        self.sandboxes: dict[object, Shared] = {}  # the oldest first

    @contextlib.contextmanager
    def lend(self, sandbox_args: Message, lasting: bool = False) -> Iterator[Sandbox]:
        """Options and set-up files name more that could change, so with those it is shared only if `lasting`."""
        own = Shared(**sandbox_args)
        if (own.args or own.setup_files) and not lasting:
            with own:
                yield own
            return
        settings = own._settings()
        paths = [
            ".",
            settings["workspace"],
            settings["project"],
            *(settings["mounts"] if isinstance(settings["mounts"], dict) else ()),
        ]
        key = open_line(settings), *os.environ.items(), *map(_identity, paths)
        sandbox = self.sandboxes.setdefault(key, own)
        # One that is dropped closes when its last call has ended.
        for old in list(self.sandboxes)[:-SHELF_MAX]:
            self.sandboxes.pop(old, None)
        yield sandbox.open()


shelf = Shelf()


def run_code(
    code: str,
    *,
    language: str = "python",
    cwd: Path | None = None,
    stdin: Data | None = None,
    **sandbox_args: Any,
) -> ExecutionResult:
    """Runs source text as a Sandbox(**sandbox_args) would that lasts for this call."""
    callbacks = {name: sandbox_args.pop(name, None) for name in ("on_stdout", "on_stderr")}
    with shelf.lend(sandbox_args) as sandbox:
        return sandbox.run_code(code, language=language, cwd=cwd, stdin=stdin, **callbacks)
