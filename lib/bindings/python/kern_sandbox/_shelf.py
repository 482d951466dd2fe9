"""Sandboxes that unrelated calls share, for their templates. Each call there gets a workspace of its own."""

from __future__ import annotations

import contextlib
import os
from collections import OrderedDict

from ._errors import SandboxError
from ._protocol import open_line
from ._sync import Sandbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._results import ExecutionResult
    from ._types import Data, Message, Path

SHELF_MAX = 4


class Shared(Sandbox):
    _resumes = False
    _idle_seconds = 3

    def _names_more(self) -> bool:
        """Options and set-up files name things that could change unseen, so unrelated calls cannot share it."""
        return bool(self.args or self.setup_files)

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
                f"--idle-exit={self._idle_seconds}",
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
        self.sandboxes: OrderedDict[object, Shared] = OrderedDict()  # the last to be used comes last

    def find(self, wanted: Shared, scope: object = None) -> Shared:
        """The one that is like `wanted` and has that `scope`, or else `wanted` itself. It may not be open."""
        settings = wanted._settings()
        paths = [
            ".",
            settings["workspace"],
            settings["project"],
            *(settings["mounts"] if isinstance(settings["mounts"], dict) else ()),
        ]
        key = scope, open_line(settings), *os.environ.items(), *map(_identity, paths)
        sandbox = self.sandboxes.setdefault(key, wanted)
        with contextlib.suppress(KeyError):  # another thread has dropped it
            self.sandboxes.move_to_end(key)
        # One that is dropped closes when its last call has ended.
        for old in list(self.sandboxes)[:-SHELF_MAX]:
            self.sandboxes.pop(old, None)
        return sandbox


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
    of_call = {name: sandbox_args.pop(name, None) for name in ("on_stdout", "on_stderr", "text", "tools")}
    own = Shared(**sandbox_args)
    with own if own._names_more() else contextlib.nullcontext(shelf.find(own).open()) as sandbox:
        return sandbox.run_code(code, language=language, cwd=cwd, stdin=stdin, **of_call)
