"""Names for annotations. The blocking API imports this only for type checkers, as typing is slow to load."""

import os
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Protocol, TypeVar, Union

T = TypeVar("T")
Work = Coroutine[Any, Any, T]
Message = dict[str, Any]
Functions = Mapping[str, Callable[..., Any]]
Text = Union[bool, Mapping[str, Any]]
Callback = Callable[[bytes], object]
Data = Union[str, bytes, bytearray, memoryview, "Readable"]
Path = Union[str, "os.PathLike[str]"]


class Readable(Protocol):
    def read(self, size: int, /) -> object: ...
