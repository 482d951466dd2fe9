"""kern as a workspace of Pydantic AI. kern-frameworks(7) is the manual."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import posixpath
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import AsyncSandbox, SandboxError

try:
    import anyio
    from pydantic_ai import RunContext
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.workspaces import (
        CommandResult,
        FileEntry,
        SupportsCommands,
        SupportsFilesystem,
        SupportsRealpath,
        WorkspaceBackend,
        WorkspaceOutputLimitError,
        WorkspaceRef,
        WorkspaceTimeoutError,
        WorkspaceUnavailableError,
    )
except ImportError as error:
    raise ImportError(f"{__name__} needs Pydantic AI; pip install 'pydantic-ai-slim>=2.85'") from error

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["KernCapability", "KernWorkspace"]

NAME_PREFIX = "pydantic-ai-"
# Pydantic AI's commands have no deadline by default, and kern's always have one.
DEFAULT_TIMEOUT_S = 24 * 3600


class KernWorkspace(WorkspaceBackend, SupportsCommands, SupportsFilesystem, SupportsRealpath):
    """A named sandbox as a WorkspaceBackend. It takes the settings of Sandbox, and starts at its first use.

    async with KernWorkspace(memory_mb=1024) as workspace:
        await agent.run("...", workspace=workspace)

    With `ref` it attaches to that sandbox as it is, from any process of the same user. The sandbox lasts until
    destroy(), the end of an async with statement, or `persist_ttl_s` after its last client has gone.
    """

    def __init__(self, image: str | None = None, *, ref: WorkspaceRef | None = None, **settings: Any) -> None:
        if ref and ref.provider != "kern":
            raise ValueError(f"this ref is for the provider {ref.provider!r}, and not for 'kern'")
        self._ref = ref
        self._settings = {"image": image, "track_files": False, **settings}
        self._opening: asyncio.Task[AsyncSandbox] | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def sandbox(self) -> AsyncSandbox:
        """The open sandbox, for kern's own calls, such as get_host."""
        opening = self._opening
        if not opening or opening.cancelled() or (opening.done() and opening.exception()):
            opening = self._opening = asyncio.create_task(self._open())
        return await asyncio.shield(opening)  # so that a cancel cannot lose the ref of what was made

    async def _open(self) -> AsyncSandbox:
        if self._ref:
            try:
                return await AsyncSandbox.connect(self._ref.id)
            except SandboxError as error:
                raise WorkspaceUnavailableError(str(error)) from error
        name = self._settings.get("name") or NAME_PREFIX + uuid.uuid4().hex
        sandbox = await AsyncSandbox(**{**self._settings, "name": name}).open()
        self._ref = WorkspaceRef(provider="kern", id=name)
        return sandbox

    async def destroy(self) -> None:
        """Ends the sandbox for every holder of its ref, and removes its files."""
        if self._ref or (self._opening and not self._opening.done()):
            with contextlib.suppress(WorkspaceUnavailableError):
                await (await self.sandbox()).destroy()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            await self.destroy()

    @contextlib.asynccontextmanager
    async def _using(self, path: str | None = None) -> AsyncIterator[AsyncSandbox]:
        """The sandbox, with kern's errors turned into those that Pydantic AI expects."""
        sandbox = await self.sandbox()
        try:
            yield sandbox
        except SandboxError as error:
            if error.errno:
                raise OSError(error.errno, str(error), path) from error
            await _raise_if_gone(sandbox)
            raise ValueError(str(error)) from error

    async def run(
        self,
        command: str | Sequence[str],
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("a string needs shell=True, and a list of words needs shell=False")
        if timeout is None:
            timeout = self._settings.get("timeout_s", DEFAULT_TIMEOUT_S)
        async with self._using() as sandbox:
            argv = ["sh", "-c", command] if isinstance(command, str) else command
            result = await sandbox.run(argv, env=env, timeout_s=timeout, text={"style": "status"})
        fault, stdout, stderr = result.fault, result.stdout, result.stderr
        if fault and fault.type == "startup_failed":
            raise WorkspaceUnavailableError(fault.message)
        if fault and fault.type == "killed":
            await _raise_if_gone(sandbox)
        if fault and fault.type == "timeout":
            raise WorkspaceTimeoutError(fault.message, stdout=stdout, stderr=stderr)
        if result.truncated and not fault:
            limit = sandbox.max_output_bytes
            message = f"the output is longer than {limit} bytes; send it to a file, and read a part of that"
            raise WorkspaceOutputLimitError(
                message, limit=limit, stdout=stdout[:65536], stderr=stderr[:65536]
            )
        if not result.success and result.text:
            stderr += f"\n{result.text}\n"
        return CommandResult(exit_code=result.exit_code, stdout=stdout, stderr=stderr)

    async def working_dir(self) -> str:
        return await self.realpath(".")

    async def realpath(self, path: str) -> str:
        async with self._using(path) as sandbox:
            return await sandbox.realpath(path)

    async def read_bytes(self, path: str) -> bytes:
        async with self._using(path) as sandbox:
            # The code chooses the size, and a sparse file costs it nothing.
            return await sandbox.read_file(path, max_bytes=sandbox.max_output_bytes)

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._using(path) as sandbox:
            await sandbox.write_file(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._using(path) as sandbox:
            found = await sandbox.stat(path)
        if found.type == "symlink":
            raise FileNotFoundError(errno.ENOENT, "the symlink leads to nothing", path)
        return _entry(path, found.type, found.size)

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except OSError:
            return False
        return True

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        async with self._using(path) as sandbox:
            listed = await sandbox.list_dir(path)
        entries = []
        for found in listed:
            entry = _entry(posixpath.join(path, found.name), found.type, found.size)
            with contextlib.suppress(OSError):  # it dangles or loops
                entry = await self.stat(entry.path) if found.type == "symlink" else entry
            entries.append(entry)
        return entries

    async def make_dir(self, path: str) -> None:
        async with self._using(path) as sandbox:
            await sandbox.make_dir(path)

    async def remove(self, path: str) -> None:
        try:
            async with self._using(path) as sandbox:
                await sandbox.remove(path)
        except PermissionError as error:
            real = await self.realpath(path)
            if posixpath.commonpath([real, await self.working_dir()]) == real:
                raise ValueError(error.strerror) from error
            raise


class KernCapability(AbstractCapability[Any]):
    """Gives each run a KernWorkspace with these settings. A run that continues a conversation gets the same one.

    agent = Agent(model, capabilities=[KernCapability(memory_mb=1024)])
    """

    def __init__(self, image: str | None = None, **settings: Any) -> None:
        self._settings = {"image": image, **settings}

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> KernWorkspace | None:
        # A message history may come from a client, so its ref must not lead to the user's other sandboxes.
        name = self._settings.get("name")
        if ref and not (
            ref.provider == "kern" and (ref.id == name if name else ref.id.startswith(NAME_PREFIX))
        ):
            return None
        return KernWorkspace(ref=ref, **self._settings)


def _entry(path: str, kind: str, size: int) -> FileEntry:
    name = posixpath.basename(path)
    return FileEntry(name=name, path=path, is_dir=kind == "dir", size=size if kind == "file" else None)


async def _raise_if_gone(sandbox: AsyncSandbox) -> None:
    try:
        await sandbox.realpath("/")
    except SandboxError as error:
        raise WorkspaceUnavailableError(str(error)) from error
