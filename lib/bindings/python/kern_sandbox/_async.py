"""The asyncio API, where a call takes no thread while its code runs. The blocking API runs these calls too."""

from __future__ import annotations

import os

from ._applets import kern_draft, kern_files, records, run_applet
from ._base import KernelBase, SandboxBase
from ._errors import SandboxError
from ._process import AsyncProcess
from ._protocol import Call, request_line, result_maker
from ._session import Session
from ._source import Source
from ._waiting import LOOP, Turn, Waiter

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from collections.abc import Callable, Iterable, Mapping, Sequence

    from typing_extensions import Self

    from ._results import ExecutionResult, FileEntry, FileInfo, SandboxInfo
    from ._types import Callback, Data, Functions, Path, Text, Work


def _file_infos(lines: bytes) -> list[FileInfo]:
    from ._results import FileInfo

    return [FileInfo(**record) for record in records(lines)]


def _file_entries(lines: bytes) -> list[FileEntry]:
    from ._results import FileEntry

    return [FileEntry(**record) for record in records(lines)]


async def named_sandboxes(session: Session, waiter: Waiter) -> list[SandboxInfo]:
    from ._results import SandboxInfo

    return [
        SandboxInfo(
            ports={port["port"]: port["host"] for port in row["ports"]},
            **{key: row[key] for key in ("name", "image", "age_s", "processes", "memory_bytes")},
        )
        for row in records(await run_applet(session, waiter, ["ps", "--json"]))
        if row["name"] and row["persist"]
    ]


class Awaited:
    _waiter: Waiter = LOOP
    _turn: Turn
    _open: Callable[[Waiter], Work[None]]
    _close: Callable[[Waiter], Work[None]]

    async def open(self) -> Self:
        """Makes it ready for calls, unless it is open already."""
        await self._waiter.in_turn(self._turn, self._open)
        return self

    async def close(self) -> None:
        """Ends all that it runs. A sandbox also removes a private workspace."""
        await self._close(self._waiter)

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSandbox(SandboxBase, Awaited):
    """Sandbox, with calls to await. Cancelling a task ends its box. Callbacks may be coroutine functions.

    async with AsyncSandbox() as sandbox:
        results = await asyncio.gather(*(sandbox.run_code(code) for code in snippets))
    """

    async def run_code(
        self,
        code: str,
        *,
        language: str = "python",
        timeout_s: float | None = None,
        cpu_timeout_s: float | None = None,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Data | None = None,
        text: Text = False,
        tools: Functions | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> ExecutionResult:
        """Runs source text. `language` is python, bash, sh, node or typescript."""
        request = {"code": code, "language": language, "cwd": cwd, "env": env}
        call = self._run_call(request, timeout_s, cpu_timeout_s, on_stdout, on_stderr, stdin, text, tools)
        await self._opened().ask(self._waiter, call)
        return result_maker()(call)

    async def run(
        self,
        argv: Sequence[Path],
        *,
        timeout_s: float | None = None,
        cpu_timeout_s: float | None = None,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Data | None = None,
        text: Text = False,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> ExecutionResult:
        """Runs a program, with no shell."""
        request = {"argv": argv, "cwd": cwd, "env": env}
        call = self._run_call(request, timeout_s, cpu_timeout_s, on_stdout, on_stderr, stdin, text)
        await self._opened().ask(self._waiter, call)
        return result_maker()(call)

    async def start(
        self,
        argv: Sequence[Path],
        *,
        timeout_s: float | None = None,
        pty: bool | tuple[int, int] = False,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        text: Text = False,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> AsyncProcess:
        """As Sandbox.start."""
        request = {"argv": argv, "timeout_s": timeout_s, "pty": pty, "cwd": cwd, "env": env, "text": text}
        return await AsyncProcess(self, request, on_stdout, on_stderr)._begin()

    async def get_host(self, port: int) -> str:
        """Publishes a TCP port of the box on the host's loopback, and returns "127.0.0.1:N". Needs `persist`."""
        call = Call(request_line(publish=port))
        await self._opened().ask(self._waiter, call)
        return call.host()

    async def write_file(self, path: Path, data: Data) -> None:
        """Replaces a file, whole or not at all, and makes its parents. Text becomes UTF-8."""
        await kern_files(self, ["write"], path, Source("data", data))

    async def read_file(self, path: Path, *, max_bytes: int | None = None) -> bytes:
        """A file's content. Raises if it is larger than `max_bytes`."""
        bound = [] if max_bytes is None else [f"--max-bytes={max_bytes}"]
        return await kern_files(self, ["read", *bound], path)

    async def list_files(self, subdir: Path = "") -> list[FileInfo]:
        """The regular files at any depth below `subdir`."""
        return _file_infos(await kern_files(self, ["list", "--json"], subdir or "."))

    async def stat(self, path: Path) -> FileEntry:
        """What is at that path. A last symlink is followed, and shows in `target`."""
        return _file_entries(await kern_files(self, ["stat"], path))[0]

    async def list_dir(self, path: Path = "") -> list[FileEntry]:
        """The entries of one directory, sorted by name."""
        return _file_entries(await kern_files(self, ["dir"], path or "."))

    async def realpath(self, path: Path) -> str:
        """The absolute path in the box, with every symlink resolved. It need not exist. Needs `persist`."""
        return (await kern_files(self, ["realpath"], path)).decode().removesuffix("\n")

    async def make_dir(self, path: Path) -> None:
        """Makes a directory and its parents, unless it is there."""
        await kern_files(self, ["mkdir"], path)

    async def remove(self, path: Path) -> None:
        """Removes a file, a symlink, or a whole tree."""
        await kern_files(self, ["remove"], path)

    async def snapshot(self, dest: Path) -> None:
        """Saves the workspace as a .tar.gz on the host."""
        await kern_files(self, ["snapshot"], dest)

    async def restore(self, src: Path) -> None:
        """Unpacks a .tar.gz of the host's into the workspace, and leaves other files as they are."""
        await kern_files(self, ["restore"], src)

    async def changes(self) -> list[FileInfo]:
        """What the draft changes in the real folder."""
        return _file_infos(await kern_draft(self, ["ls", "--json"]))

    async def diff(self) -> str:
        """The same, as a patch that git apply takes."""
        return (await kern_draft(self, ["diff"])).decode("utf-8", "replace")

    async def apply(self, paths: Path | Iterable[Path] | None = None) -> None:
        """Writes the draft, or those paths of it, to the real folder. Raises if that has changed there too."""
        named = [paths] if isinstance(paths, (str, bytes, os.PathLike)) else list(paths or ())
        if named or paths is None:
            await kern_draft(self, ["apply"], named)

    async def discard(self) -> None:
        """Drops the draft's changes, so that the code sees the real folder again."""
        await kern_draft(self, ["discard"])

    def kernel(
        self,
        *,
        timeout_s: float | None = None,
        interrupt_grace_s: float | None = None,
        init: str | None = None,
    ) -> AsyncKernel:
        """A Python interpreter on this workspace whose variables last. Use it in an async with statement."""
        return AsyncKernel(self, timeout_s=timeout_s, interrupt_grace_s=interrupt_grace_s, init=init)

    async def destroy(self) -> None:
        """Ends the named sandbox for all its clients, unless it has ended, and closes this one."""
        session = self._session or Session({})
        name = session.name or self.name
        try:
            if name:
                await run_applet(session, self._waiter, ["stop", "--", name])
        except SandboxError:
            if any(other.name == name for other in await named_sandboxes(session, self._waiter)):
                raise
        finally:
            await self._close(self._waiter)

    @classmethod
    async def connect(cls, name: str) -> Self:
        """As Sandbox.connect."""
        return await cls._attaching(name).open()

    @staticmethod
    async def list() -> builtins.list[SandboxInfo]:
        """As Sandbox.list."""
        return await named_sandboxes(Session({}), LOOP)


class AsyncKernel(KernelBase, Awaited):
    """Kernel, with calls to await. Cells run in the order of their calls, and cancelling interrupts one."""

    async def run_code(
        self,
        code: str,
        *,
        timeout_s: float | None = None,
        cpu_timeout_s: float | None = None,
        text: Text = False,
        tools: Functions | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> ExecutionResult:
        """As Kernel.run_code."""
        call = self._sandbox._run_call(
            {"code": code}, timeout_s, cpu_timeout_s, on_stdout, on_stderr, None, text, tools
        )
        await LOOP.in_turn(self._turn, self._ask, call)
        return result_maker()(call)

    async def get_host(self, port: int) -> str:
        """Publishes a TCP port of the kernel's box on the host's loopback, and returns "127.0.0.1:N"."""
        call = Call(request_line(publish=port))
        await self._waiter.in_turn(self._turn, self._deliver, call)
        return call.host()
