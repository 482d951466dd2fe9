"""The line on a terminal that shows how far a batch has come."""

from __future__ import annotations

import contextlib
import sys
import time

REDRAW_SECONDS = 0.2


class Progress:
    def __init__(self, wanted: bool, total: int | None) -> None:
        self._wanted, self.is_shown = wanted, False
        self.total, self.done, self.failed = total, 0, 0

    def begin(self) -> None:
        """Once the image is there, so that its pull has the terminal and is no part of the rate."""
        self.is_shown = bool(self._wanted and sys.stderr and sys.stderr.isatty())
        self._began = self._due = time.monotonic()

    def count(self, success: bool) -> None:
        self.done += 1
        self.failed += not success

    def draw(self, is_last: bool = False) -> None:
        if not self.is_shown or ((now := time.monotonic()) < self._due and not is_last):
            return
        self._due = now + REDRAW_SECONDS
        of_total = "" if self.total is None else f" of {self.total}"
        rate = self.done / (now - self._began) if self.done else 0
        line = f"{self.done}{of_total} done, {self.failed} failed, {rate:.1f} jobs/s"
        with contextlib.suppress(OSError):  # the batch outlives its terminal
            print(f"\r{line}\x1b[K", end="\n" if is_last else "", file=sys.stderr, flush=True)
