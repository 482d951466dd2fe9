"""What a call returns.

The fields say Optional because pydantic and its kin evaluate them, and Python 3.9 cannot evaluate "X | None".
"""

# ruff: noqa: FA100

from binascii import a2b_base64
from dataclasses import dataclass, field
from typing import Any, Callable, Generic, Optional

from ._protocol import Call
from ._types import T


@dataclass
class SandboxFault:
    """The sandbox stopped the code, or never started it.

    `type` is timeout, oom, disk_full, escape_blocked, killed, exec_failed or startup_failed. `setting` names
    the setting that it concerns, if there is one.
    """

    type: str
    message: str
    setting: Optional[str] = None


@dataclass
class ExecutionError:
    """An exception that the code did not catch."""

    name: str
    value: str
    traceback: str


@dataclass
class FileInfo:
    """A file, by its path from the root of the workspace. `change` is "created" or "modified".

    Among a draft's changes it may be "deleted", and `withheld` says why apply() takes it only by name.
    """

    path: str
    size: int
    change: str = "created"
    withheld: Optional[str] = None


@dataclass
class FileEntry:
    """What stat() and list_dir() give. `type` is file, dir, symlink or other, and `target` a symlink's text."""

    path: str
    name: str
    type: str
    size: int
    mode: int
    mtime: float
    target: Optional[str] = None


@dataclass
class SandboxInfo:
    """A named sandbox that is running. `ports` maps each published port to its address on the host."""

    name: str
    image: str
    age_s: int
    processes: int
    memory_bytes: int
    ports: dict[int, str]


@dataclass
class ToolCall:
    """One call that the code made of a tool. `error` says why it raised ToolError there."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    error: Optional[str] = None
    duration_ms: float = 0


@dataclass
class Image:
    """A PNG or JPEG for a model, with its `data` in base64."""

    mime: str
    data: str


@dataclass
class _Format(Generic[T]):
    mime: str
    decode: Callable[[str], T]

    def __get__(self, result: "Result", _: object) -> Optional[T]:
        try:
            return self.decode(result.data[self.mime])
        except (AttributeError, KeyError, ValueError):  # asked of the class, absent, or no base64
            return None


@dataclass
class Result:
    """One displayed value. `data` maps MIME types to strings, with images in base64."""

    data: dict[str, str] = field(default_factory=dict)

    def formats(self) -> list[str]:
        """The MIME types that it has."""
        return list(self.data)

    text = _Format("text/plain", str)
    html = _Format("text/html", str)
    markdown = _Format("text/markdown", str)
    svg = _Format("image/svg+xml", str)
    json = _Format("application/json", str)
    png = _Format("image/png", a2b_base64)
    jpeg = _Format("image/jpeg", a2b_base64)


@dataclass
class ExecutionResult:
    """What came of one call. It is true if the code exited 0 and the sandbox did not stop it."""

    stdout: str
    stderr: str
    exit_code: int
    duration_ms: int
    fault: Optional[SandboxFault] = None
    files: list[FileInfo] = field(default_factory=list)
    truncated: bool = False
    results: list[Result] = field(default_factory=list)
    error: Optional[ExecutionError] = None
    state_lost: bool = False
    image: Optional[str] = None
    peak_memory_bytes: Optional[int] = None
    cpu_ms: Optional[float] = None
    limits: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    egress_denied: list[str] = field(default_factory=list)
    started: str = "cold"
    deleted: list[str] = field(default_factory=list)
    isolation: Optional[str] = None
    completed: Optional[bool] = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    text: Optional[str] = None
    images: list[Image] = field(default_factory=list)
    id: Any = None
    collected: dict[str, bytes] = field(default_factory=dict)

    @property
    def success(self) -> bool:
        return self.exit_code == 0 and self.fault is None

    @property
    def stdout_bytes(self) -> bytes:
        """Exactly what was written, be it UTF-8 or not."""
        return vars(self).get("_stdout") or self.stdout.encode()

    @property
    def stderr_bytes(self) -> bytes:
        return vars(self).get("_stderr") or self.stderr.encode()

    def __bool__(self) -> bool:
        return self.success


def _text(pieces: list[bytes], key: str, raw: dict[str, bytes]) -> str:
    """Keeps the bytes in `raw` only if the text cannot give them back."""
    data = b"".join(pieces)
    try:
        return data.decode()
    except UnicodeDecodeError:
        raw[key] = data
    return data.decode("utf-8", "replace")


def from_call(call: Call) -> ExecutionResult:
    verdict = call.last
    fault, error, files = verdict["fault"], verdict["error"], verdict["files"]
    raw: dict[str, bytes] = {}
    result = ExecutionResult(
        _text(call.stdout, "_stdout", raw),
        _text(call.stderr, "_stderr", raw),
        verdict["exit_code"],
        round(verdict["duration_ms"]),
        fault and SandboxFault(**fault),
        files and [FileInfo(**file) for file in files],
        verdict["truncated"],
        list(map(Result, call.results)),
        error and ExecutionError(**error),
        verdict["state_lost"],
        verdict["image"],
        verdict["peak_memory_bytes"],
        verdict["cpu_ms"],
        verdict["limits"],
        verdict["notes"],
        verdict["egress_denied"],
        verdict["started"],
        verdict["deleted"],
        verdict["isolation"],
        verdict["completed"],
        call.answering.calls if call.answering else [],
    )
    if call.wants_text:
        result.text, result.images = verdict["text"], [Image(**image) for image in verdict["images"]]
    if raw:
        vars(result).update(raw)
    return result
