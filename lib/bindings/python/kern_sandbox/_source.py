"""Data for a program's stdin or for a file, taken piece by piece so that none of it is copied whole."""

from __future__ import annotations

from ._errors import SandboxError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._waiting import Waiter

PIECE = 3 << 16


class Source:
    def __init__(self, name: str, data: Any) -> None:
        if isinstance(data, memoryview):
            data = data.cast("B") if data.c_contiguous and data.nbytes else data.tobytes()
        self._in_memory = isinstance(data, (str, bytes, bytearray, memoryview))
        if not self._in_memory and not hasattr(data, "read"):
            raise SandboxError(f"{name} must be str, bytes or a file object, not {type(data).__name__}")
        self._name, self._data, self._taken = name, data, 0

    async def read(self, waiter: Waiter) -> bytes:
        """The next piece, which is empty at the end."""
        if self._in_memory:
            piece = self._data[self._taken : self._taken + PIECE]
            self._taken += PIECE
        else:
            piece = await waiter.call(self._data.read, PIECE)
            if waiter.can_await and hasattr(piece, "__await__"):
                piece = await piece
        try:
            return piece.encode() if isinstance(piece, str) else bytes(memoryview(piece))
        except (TypeError, UnicodeError) as error:
            raise SandboxError(f"{self._name} must be bytes, or text that fits UTF-8: {error}") from None
