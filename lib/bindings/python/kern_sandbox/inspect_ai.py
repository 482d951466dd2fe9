"""kern as Inspect's sandbox="kern". Inspect finds this module by an entry point. kern-frameworks(7) is the manual."""

from __future__ import annotations

import errno
import logging
from typing import Any, Literal, overload

from . import AsyncSandbox, SandboxError

try:
    from inspect_ai.util import (
        ExecResult,
        OutputLimitExceededError,
        SandboxEnvironment,
        SandboxEnvironmentLimits,
        SandboxTimeoutError,
        SandboxUnavailableError,
        SandboxUserUnsupportedError,
        sandboxenv,
    )
    from pydantic import BaseModel
except ImportError as error:
    raise ImportError(f"{__name__} needs Inspect; pip install 'inspect-ai>=0.3.299'") from error

__all__ = ["KernConfig", "KernSandboxEnvironment"]

# Tasks are written for containers, and put their files anywhere in the root.
DEFAULTS: dict[str, Any] = {"persist": True, "writable": True, "track_files": False}
# Inspect's commands have no deadline by default, and kern's always have one.
DEFAULT_TIMEOUT_S = 24 * 3600


class KernConfig(BaseModel, extra="allow", frozen=True):
    """Any settings of Sandbox, as in SandboxEnvironmentSpec("kern", KernConfig(memory_mb=1024)).

    Inspect writes them to its log. The image alone can be given as sandbox=("kern", IMAGE).
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)

    def __hash__(self) -> int:  # a setting may be a list
        return hash(frozenset(self.model_dump()))


@sandboxenv(name="kern")
class KernSandboxEnvironment(SandboxEnvironment):
    """One lasting box for each sample. `sandbox` is the AsyncSandbox itself."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self.sandbox = AsyncSandbox(**{**DEFAULTS, **settings})
        self._timeout_s = settings.get("timeout_s", DEFAULT_TIMEOUT_S)
        self._user: list[str] = []  # the uid of the box's one user, and its name if it has one
        self._notes: set[str] = set()  # those that are in Inspect's log

    @classmethod
    async def sample_init(
        cls, task_name: str, config: BaseModel | str | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        self = cls(config.model_dump() if isinstance(config, BaseModel) else {"image": config or None})
        try:
            await self.sandbox.open()
            self._user = (await self.exec(["sh", "-c", "id -u; id -un"])).stdout.split()
        except BaseException:
            await self.sandbox.close()
            raise
        return {"default": self}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: BaseModel | str | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).sandbox.close()

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return KernConfig(**config)

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        self._check_user(user)
        _check_no_nul(*cmd)
        try:
            result = await self.sandbox.run(
                cmd, stdin=input, cwd=cwd or None, env=env, timeout_s=timeout or self._timeout_s
            )
        except SandboxError as error:
            raise SandboxUnavailableError(str(error)) from error
        # Only a note tells that kern has ended a background process, such as the one behind bash_session().
        for note in result.notes:
            if note not in self._notes:
                self._notes.add(note)
                logging.getLogger(__name__).warning("kern: %s", note)
        fault, stdout, stderr = result.fault, result.stdout, result.stderr
        if fault and fault.type == "startup_failed" and fault.setting != "cwd":
            raise SandboxUnavailableError(fault.message)
        if fault and fault.type == "exec_failed" and result.exit_code == 126:
            raise PermissionError(fault.message)
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        if fault and fault.type == "timeout":
            raise SandboxTimeoutError(fault.message, (stdout + stderr)[-limit:], reason="command")
        # The model gets the fault and no advice, so that scores compare with those in other sandboxes.
        if fault:
            stderr += f"\n[sandbox: {fault.type}] {fault.message}\n"
        if result.truncated or max(len(result.stdout_bytes), len(result.stderr_bytes)) > limit:
            passed = min(limit, self.sandbox.max_output_bytes)
            raise OutputLimitExceededError(f"{passed} bytes", (stdout + stderr)[-limit:])
        return ExecResult(result.success, result.exit_code, stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        self._check_user(user)
        _check_no_nul(file)
        try:
            await self.sandbox.write_file(file, contents)
        except SandboxError as error:
            raise _file_error(error, file) from error

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        self._check_user(user)
        _check_no_nul(file)
        try:
            data = await self.sandbox.read_file(file, max_bytes=SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        except SandboxError as error:
            if error.errno == errno.EFBIG:
                raise OutputLimitExceededError(
                    SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None
                ) from error
            raise _file_error(error, file) from error
        return data.decode() if text else data

    def _check_user(self, user: str | None) -> None:
        if user is not None and user not in self._user:
            raise SandboxUserUnsupportedError(
                f"a kern box has one user, and that is not {user!r}; choose it with KernConfig(user=...)"
            )


def _check_no_nul(*words: str) -> None:
    if any("\0" in word for word in words):
        raise ValueError("embedded null byte")  # Inspect knows these words for a slip of the model's


def _file_error(error: SandboxError, file: str) -> Exception:
    if not error.errno:
        return SandboxUnavailableError(str(error))
    # Inspect shows a PermissionError to the model, while a plain OSError ends the sample.
    return (PermissionError if error.errno == errno.EROFS else OSError)(error.errno, str(error), file)
