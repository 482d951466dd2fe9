"""The asyncio API, where a call takes no thread while its code runs. The blocking API runs these calls too."""

from __future__ import annotations

import os
import socket
import subprocess
import warnings

from ._base import KernelBase, SandboxBase
from ._errors import SandboxError
from ._protocol import from_json, request_line, result_maker
from ._source import Source
from ._waiting import LOOP, Turn, Waiter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from typing_extensions import Self

    from ._results import ExecutionResult, FileInfo
    from ._types import Callback, Data, Path, Work


def _kern_files(
    sandbox: AsyncSandbox, verb: list[str], path: Path, data: Source | None = None, workspace: str = ""
) -> Work[bytes]:
    """Runs kern-files(1), which resolves and judges every path."""
    ready = sandbox._opened().ready
    command = ["files", *verb, *ready["file_options"], "--", workspace or ready["workspace"], path]
    return _run_applet(sandbox, command, data)


def _kern_draft(sandbox: AsyncSandbox, verb: list[str], paths: Sequence[Path] = ()) -> Work[bytes]:
    ready = sandbox._opened().ready
    if not ready["settings"]["draft"]:
        raise SandboxError("the workspace has no draft; open the sandbox with draft=True")
    return _run_applet(sandbox, ["draft", *verb, "--", ready["workspace"], *paths])


def _file_infos(lines: bytes) -> list[FileInfo]:
    from ._results import FileInfo

    return [FileInfo(**from_json(line.decode())[0]) for line in lines.splitlines()]


async def _run_applet(sandbox: AsyncSandbox, command: list[Path], data: Source | None = None) -> bytes:
    """Returns its output. `command` has the applet, a verb, and paths at its end."""
    session, waiter, name = sandbox._opened(), sandbox._waiter, f"kern-{command[0]!s}"
    try:
        # While a byte lies unread in the socket, closing it gives kern-files an error and not the end of its
        # input. So it does not take half of a file for the whole, even if Python is killed.
        process, link = session.spawn(command, unread=b".", stderr=subprocess.PIPE)
    except (TypeError, ValueError) as error:
        raise SandboxError(f"{command[-1]!r} is no path: {error}") from None
    try:
        with link:
            while data and (piece := await data.read(waiter)) and await waiter.send(link, piece):
                pass
            link.shutdown(socket.SHUT_WR)
            link.recv(1)
            output = []
            while chunk := await waiter.receive(link):
                output.append(chunk)
    except BaseException as error:
        process.terminate()  # not SIGKILL, so that it can take back what it has half done
        await waiter.after(error).call(process.communicate)
        raise
    said = process.communicate()[1].decode("utf-8", "replace").strip().removeprefix(f"{name}: ")
    if process.returncode:
        raise SandboxError(said or f"{name} ended with code {process.returncode}")
    if said:  # what was left out; a blocking call has two more frames above this one
        warnings.warn(f"{command[1]!s}: {said}", RuntimeWarning, stacklevel=3 if waiter.can_await else 5)
    return b"".join(output)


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
        stdin: Data | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> ExecutionResult:
        """Runs source text in a fresh box. `language` is python, bash, sh, node or typescript."""
        call = self._call(
            request_line(timeout_s, cpu_timeout_s, code=code, language=language), on_stdout, on_stderr, stdin
        )
        await self._opened().ask(self._waiter, call)
        return result_maker()(call)

    async def run(
        self,
        argv: Sequence[Path],
        *,
        timeout_s: float | None = None,
        cpu_timeout_s: float | None = None,
        stdin: Data | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> ExecutionResult:
        """Runs a program in a fresh box, with no shell."""
        call = self._call(request_line(timeout_s, cpu_timeout_s, argv=argv), on_stdout, on_stderr, stdin)
        await self._opened().ask(self._waiter, call)
        return result_maker()(call)

    async def write_file(self, path: Path, data: Data) -> None:
        """Replaces a file of the workspace, whole or not at all, and makes its parents. Text becomes UTF-8."""
        await _kern_files(self, ["write"], path, Source("data", data))

    async def read_file(self, path: Path, *, max_bytes: int | None = None) -> bytes:
        """A file of the workspace. Raises if it is larger than `max_bytes`."""
        bound = [] if max_bytes is None else [f"--max-bytes={max_bytes}"]
        return await _kern_files(self, ["read", *bound], path)

    async def list_files(self, subdir: Path = "") -> list[FileInfo]:
        """The regular files at any depth below `subdir`."""
        return _file_infos(await _kern_files(self, ["list", "--json"], subdir or "."))

    async def snapshot(self, dest: Path) -> None:
        """Saves the workspace as a .tar.gz on the host."""
        await _kern_files(self, ["snapshot"], dest)

    async def restore(self, src: Path) -> None:
        """Unpacks a .tar.gz of the host's into the workspace, and leaves other files as they are."""
        await _kern_files(self, ["restore"], src)

    async def changes(self) -> list[FileInfo]:
        """What the draft changes in the real folder."""
        return _file_infos(await _kern_draft(self, ["ls", "--json"]))

    async def diff(self) -> str:
        """The same, as a patch that git apply takes."""
        return (await _kern_draft(self, ["diff"])).decode("utf-8", "replace")

    async def apply(self, paths: Path | Iterable[Path] | None = None) -> None:
        """Writes the draft, or those paths of it, to the real folder. Raises if that has changed there too."""
        named = [paths] if isinstance(paths, (str, bytes, os.PathLike)) else list(paths or ())
        if named or paths is None:
            await _kern_draft(self, ["apply"], named)

    async def discard(self) -> None:
        """Drops the draft's changes, so that the code sees the real folder again."""
        await _kern_draft(self, ["discard"])

    def kernel(self, *, timeout_s: float | None = None) -> AsyncKernel:
        """A Python interpreter on this workspace whose variables last. Use it in an async with statement."""
        return AsyncKernel(self, timeout_s=timeout_s)


class AsyncKernel(KernelBase, Awaited):
    """Kernel, with calls to await. Cells run in the order of their calls, and cancelling interrupts one."""

    async def run_code(
        self,
        code: str,
        *,
        timeout_s: float | None = None,
        cpu_timeout_s: float | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> ExecutionResult:
        """As Kernel.run_code."""
        call = self._sandbox._call(request_line(timeout_s, cpu_timeout_s, code=code), on_stdout, on_stderr)
        await LOOP.in_turn(self._turn, self._ask, call)
        return result_maker()(call)
