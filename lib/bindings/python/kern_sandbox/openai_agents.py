"""kern as a sandbox client of the OpenAI Agents SDK. kern-frameworks(7) is the manual.

A session is a named sandbox, so that another process can take it up after a crash. The settings stay in the
client, and never go into a saved state: that can neither leak them nor widen them.
"""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import errno
import io
import os
import shutil
import tarfile
import tempfile
import uuid
from pathlib import Path
from typing import Any, BinaryIO, Literal, cast

from . import AsyncProcess, AsyncSandbox, ExecutionResult, SandboxError, WaitTimeout

try:
    from agents.sandbox import Manifest, errors
    from agents.sandbox import session as base
    from agents.sandbox.session import pty_types as pty
    from agents.sandbox.session.workspace_payloads import coerce_write_payload
    from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot
    from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User
    from agents.sandbox.util.blocking_io import run_blocking_workspace_io, wait_for_workspace_io
    from agents.sandbox.util.tar_utils import should_skip_tar_member
except ImportError as error:
    raise ImportError(
        "kern_sandbox.openai_agents needs openai-agents 0.30; pip install 'openai-agents>=0.30,<0.31'"
    ) from error

__all__ = ["KernSandboxClient", "KernSandboxClientOptions"]

# The framework has no place for a fault, so this text goes after the output, where the model reads it.
STATUS = {"style": "status"}
OUTPUT_CUT = "[sandbox note] The output was longer than max_output_bytes, and its middle is left out."
ONE_USER = "a kern sandbox has one user; leave out run_as, user and the manifest's users and groups"
NO_LANDLOCK = 'a session is a lasting sandbox, which Landlock cannot make; use isolation="namespaces"'
KEPT_AT_EACH_END = 512 << 10


class KernSandboxClientOptions(base.BaseSandboxClientOptions):
    """`exposed_ports` are those that resolve_exposed_port() may publish on the host's loopback."""

    type: Literal["kern"] = "kern"
    exposed_ports: tuple[int, ...] = ()


class KernSessionState(base.SandboxSessionState):
    type: Literal["kern"] = "kern"


class KernSandboxClient(base.BaseSandboxClient["KernSandboxClientOptions | None"]):
    """Gives each session a lasting sandbox. `settings` are those of Sandbox, but for `name` and `persist`."""

    backend_id = "kern"
    supports_default_options = True

    def __init__(
        self,
        image: str | None = None,
        *,
        instrumentation: base.Instrumentation | None = None,
        dependencies: base.Dependencies | None = None,
        **settings: Any,
    ) -> None:
        for setting in {"name", "persist"} & settings.keys():
            raise SandboxError(
                f"each session has its own lasting sandbox; leave out {setting}", setting=setting
            )
        self._settings = {"image": image, "persist_ttl_s": 60, "track_files": False, **settings}
        self._instrumentation, self._dependencies = instrumentation, dependencies
        try:
            AsyncSandbox(name="checked", **self._settings)
        except SandboxError as error:
            if error.setting != "name":
                raise
            raise SandboxError(NO_LANDLOCK, setting="isolation") from None

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: KernSandboxClientOptions | None = None,
    ) -> base.SandboxSession:
        session_id = uuid.uuid4()
        state = KernSessionState(
            session_id=session_id,
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            exposed_ports=options.exposed_ports if options else (),
        )
        return await self.resume(state)

    async def resume(self, state: base.SandboxSessionState) -> base.SandboxSession:
        if not isinstance(state, KernSessionState):
            raise TypeError(f"kern cannot resume a session of {state.type!r}")
        state.assert_path_grants_rebound()
        return self._wrap_session(KernSession(state, self._settings), instrumentation=self._instrumentation)

    async def delete(self, session: base.SandboxSession) -> base.SandboxSession:
        await session.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> base.SandboxSessionState:
        return self._deserialize_session_state_payload(payload, KernSessionState)


class KernSession(base.BaseSandboxSession):
    """The framework builds its other calls, such as ls, rm and apply_patch, on exec, read and write."""

    def __init__(self, state: KernSessionState, settings: dict[str, Any]) -> None:
        manifest, project = state.manifest, settings.get("project")
        if manifest.users or manifest.groups:
            raise SandboxError(ONE_USER)
        root = os.path.realpath(project) if project else "/workspace"
        if manifest.root not in (root, "/workspace"):
            raise SandboxError(f"the manifest's root must be {root}, which is the sandbox's workspace")
        state.manifest = manifest.model_copy(update={"root": root})
        mounts = dict(settings.get("mounts") or {})
        for grant in manifest.extra_path_grants:
            if grant.host_path:
                mounts[grant.host_path] = (grant.path, "ro" if grant.read_only else "rw")
        self.state = state
        self._sandbox = AsyncSandbox(name=f"agents-{state.session_id.hex}", **{**settings, "mounts": mounts})
        self._has_host_folder = bool(project or settings.get("workspace"))
        self._command_timeout_s = settings.get("timeout_s")
        self._commands: dict[int, Command] = {}
        self._env: dict[str, str] = {}
        self._is_started = False

    async def _exists(self) -> bool:
        return any(other.name == self._sandbox.name for other in await AsyncSandbox.list())

    async def running(self) -> bool:
        return self._is_started and await self._exists()

    async def start(self) -> None:
        existed = await self._exists()
        self._set_start_state_preserved(
            existed or (self._has_host_folder and self.state.workspace_root_ready)
        )
        try:
            # Given with each command, so that a secret which has changed does not keep a resume out.
            self._env = await self.state.manifest.environment.resolve()
            if not existed:
                await self._sandbox.close()  # it is still open if the sandbox was stopped from outside
            await self._sandbox.open()
            await super().start()
        except BaseException:  # "async with" does not close what has failed to start
            await wait_for_workspace_io(self._sandbox.close() if existed else self._sandbox.destroy())
            raise
        self._is_started = True

    async def _shutdown_backend(self) -> None:
        self._is_started = False
        await wait_for_workspace_io(self._sandbox.destroy())

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        if user:
            raise SandboxError(ONE_USER)
        argv = super()._prepare_exec_command(*command, shell=shell, user=None)
        # A login shell would reset PATH, and lose the image's programs and the project's venv.
        return [argv[0], "-c", *argv[2:]] if shell and argv[1] == "-lc" else argv

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        try:
            result = await self._sandbox.run(command, timeout_s=timeout, env=self._env, text=STATUS)
        except SandboxError as error:
            raise errors.ExecTransportError(command=command, message=str(error), cause=error) from error
        if fault := result.fault:
            context = {"fault": fault.type, "message": fault.message, "setting": fault.setting}
            if fault.type == "timeout":
                timeout = timeout or self._sandbox.timeout_s
                raise errors.ExecTimeoutError(command=command, timeout_s=timeout, context=context)
            if fault.type == "startup_failed":
                raise errors.ExecTransportError(command=command, message=fault.message, context=context)
        stderr = with_status(result.stderr_bytes, result.text, OUTPUT_CUT if result.truncated else None)
        return ExecResult(stdout=result.stdout_bytes, stderr=stderr, exit_code=result.exit_code)

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty.PtyExecUpdate:
        argv = self._prepare_exec_command(*command, shell=shell, user=user)
        if len(self._commands) >= pty.PTY_PROCESSES_MAX:
            # The one unused for longest makes way, but one that has ended goes first.
            oldest = min(self._commands, key=lambda key: self._commands[key].process.poll() is None)
            await self._commands.pop(oldest).end()
        started = Command(tty)
        try:
            started.process = await self._sandbox.start(
                argv,
                timeout_s=timeout or self._command_timeout_s,
                pty=tty,
                env=self._env,
                text=STATUS,
                on_stdout=started.add,
                on_stderr=started.add,
            )
        except SandboxError as error:
            raise errors.ExecTransportError(command=argv, message=str(error), cause=error) from error
        key = pty.allocate_pty_process_id(set(self._commands))
        self._commands[key] = started
        try:
            if not tty:
                await started.process.close_stdin()
            wait_ms = pty.clamp_pty_yield_time_ms(
                10_000 if yield_time_s is None else int(yield_time_s * 1000)
            )
            return await self._update(key, started, wait_ms, max_output_tokens)
        except BaseException:  # nobody has learnt its id
            self._commands.pop(key, None)
            await wait_for_workspace_io(started.end())
            raise

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty.PtyExecUpdate:
        command = self._resolve_pty_session_entry(pty_processes=self._commands, session_id=session_id)
        if chars and not command.tty:
            raise RuntimeError("stdin is not available for this process")  # the shell tool knows these words
        self._commands[session_id] = self._commands.pop(session_id)  # it is the one used last
        try:
            with contextlib.suppress(SandboxError):  # it has ended, which the update says
                await asyncio.wait_for(command.process.write(chars), pty.PTY_EMPTY_YIELD_TIME_MS_MIN / 1000)
        except asyncio.TimeoutError:
            command.add(
                b"\n[sandbox note] The process does not read its input, so a part of that may be lost.\n"
            )
        wait_ms = pty.resolve_pty_write_yield_time_ms(
            yield_time_ms=int((yield_time_s or 0) * 1000), input_empty=not chars
        )
        return await self._update(session_id, command, wait_ms, max_output_tokens)

    async def _update(
        self, key: int, command: Command, wait_ms: int, tokens: int | None
    ) -> pty.PtyExecUpdate:
        result: ExecutionResult | None = None
        with contextlib.suppress(WaitTimeout):
            result = await command.process.wait(wait_ms / 1000)
        text, token_count = pty.truncate_text_by_tokens(command.take(final=result is not None), tokens)
        if result is None:
            return pty.PtyExecUpdate(key, text.encode(), None, token_count)
        self._commands.pop(key, None)
        return pty.PtyExecUpdate(None, with_status(text.encode(), result.text), result.exit_code, token_count)

    async def pty_terminate_all(self) -> None:
        commands, self._commands = self._commands, {}
        await wait_for_workspace_io(asyncio.gather(*(command.end() for command in commands.values())))

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        try:
            host, _, published = (await self._sandbox.get_host(port)).rpartition(":")
        except SandboxError as error:
            raise errors.ExposedPortUnavailableError(
                port=port, exposed_ports=self.state.exposed_ports, reason="backend_unavailable", cause=error
            ) from error
        return ExposedPortEndpoint(host, int(published))

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        if user:
            raise SandboxError(ONE_USER)
        path = await self._validate_path_access(path)
        try:
            # Code can make a sparse file of any size, which must not fill the caller's memory.
            return io.BytesIO(await self._sandbox.read_file(path, max_bytes=self._sandbox.max_output_bytes))
        except SandboxError as error:
            if error.errno == errno.ENOENT:
                raise errors.WorkspaceReadNotFoundError(path=path, cause=error) from error
            raise errors.WorkspaceArchiveReadError(path=path, cause=error) from error

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        path = await self._validate_path_access(path)
        head = ("head", "-c", str(max_bytes), "--", path)
        if (
            max_bytes < self._sandbox.max_output_bytes
            and (result := await self.exec(*head, shell=False)).ok()
        ):
            return result.stdout
        return await super()._read_bounded(path, max_bytes=max_bytes)  # which also tells why head has failed

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        if user:
            raise SandboxError(ONE_USER)
        path = await self._validate_path_access(path, for_write=True)
        stream = cast(BinaryIO, coerce_write_payload(path=path, data=data).stream)
        try:
            await self._sandbox.write_file(path, stream)
        except SandboxError as error:
            raise errors.WorkspaceArchiveWriteError(path=path, message=str(error), cause=error) from error

    async def persist_workspace(self) -> io.IOBase:
        with tempfile.TemporaryDirectory() as folder:
            whole = Path(folder, "workspace.tar.gz")
            try:
                await self._sandbox.snapshot(whole)
            except SandboxError as error:
                raise errors.WorkspaceArchiveReadError(
                    path=self._workspace_root_path(), cause=error
                ) from error
            skipped = self._persist_workspace_skip_relpaths()
            return await run_blocking_workspace_io(tar_without, whole, skipped)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        with tempfile.NamedTemporaryFile() as archive:
            await run_blocking_workspace_io(shutil.copyfileobj, data, archive)
            archive.flush()
            try:
                await self._sandbox.restore(archive.name)
            except SandboxError as error:
                root = self._workspace_root_path()
                raise errors.WorkspaceArchiveWriteError(path=root, message=str(error), cause=error) from error

    # On a resume the framework would empty the workspace, and fill it from the snapshot. That would wipe the
    # user's own folder or mounts, so a snapshot is only made of a private workspace, and only fills a new one.

    async def _persist_snapshot(self) -> None:
        if not self._has_host_folder:
            await super()._persist_snapshot()

    async def _restore_snapshot_into_workspace_on_resume(self) -> None:
        is_live = self._workspace_state_preserved_on_start() and self.state.workspace_root_ready
        if not (self._has_host_folder or is_live):
            await super()._restore_snapshot_into_workspace_on_resume()

    async def _clear_workspace_root_on_resume(self) -> None:
        pass

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False


class Command:
    """A process of the shell tool, and the two ends of what it has printed since the model last looked."""

    process: AsyncProcess

    def __init__(self, tty: bool) -> None:
        self.tty, self._unread, self._cut = tty, bytearray(), 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, piece: bytes) -> None:
        self._unread += piece
        self._cut += max(len(self._unread) - 2 * KEPT_AT_EACH_END, 0)
        del self._unread[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]

    def take(self, final: bool) -> str:
        data, cut, self._unread, self._cut = self._unread, self._cut, bytearray(), 0
        if cut:
            data[KEPT_AT_EACH_END:KEPT_AT_EACH_END] = b"\n[... %d bytes cut ...]\n" % cut
        return self._decoder.decode(data, final)

    async def end(self) -> None:
        with contextlib.suppress(SandboxError):  # its sandbox has ended
            await self.process.kill()
            await self.process.wait()


def with_status(output: bytes, *lines: str | None) -> bytes:
    status = "".join(f"{line}\n" for line in lines if line).encode()
    return output + b"\n" + status if output and status else output + status


def tar_without(archive: Path, skipped: set[Path]) -> io.IOBase:
    """A plain tar, which the framework's other clients read too, without the manifest's ephemeral entries."""
    with contextlib.ExitStack() as on_failure:
        result = on_failure.enter_context(tempfile.TemporaryFile())
        with tarfile.open(archive, "r|gz") as source, tarfile.open(fileobj=result, mode="w") as target:
            for member in source:
                if not should_skip_tar_member(member.name, skip_rel_paths=skipped, root_name=None):
                    target.addfile(member, source.extractfile(member) if member.isfile() else None)
        result.seek(0)
        on_failure.pop_all()
    return result
