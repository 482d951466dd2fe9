"""kern as a backend of deepagents. kern-frameworks(7) is the manual."""

from __future__ import annotations

import errno
import uuid
from typing import TYPE_CHECKING, Any

from . import ExecutionResult, Sandbox, SandboxError

try:
    from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
    from deepagents.backends.sandbox import BaseSandbox
except ImportError as error:
    raise ImportError(f"{__name__} needs deepagents; pip install 'deepagents>=0.7.32'") from error

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["KernSandbox"]

# deepagents keeps long tool results and old messages in folders of the root, so that must be writable.
DEFAULTS: dict[str, Any] = {"persist": True, "writable": True, "timeout_s": 120, "track_files": False}
FILE_ERRORS: dict[int | None, str] = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EROFS: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "invalid_path",
}


class KernSandbox(BaseSandbox):
    """One lasting box for an agent's commands and files. It takes the settings of Sandbox, and opens at once.

    with KernSandbox(memory_mb=1024) as backend:
        agent = create_deep_agent(model, backend=backend)

    The image needs bash and python3. `sandbox` is the Sandbox itself.
    """

    def __init__(self, image: str | None = None, **settings: Any) -> None:
        self.sandbox = Sandbox(image, **{**DEFAULTS, **settings}).open()
        self._id = self.sandbox.name or f"kern-{uuid.uuid4().hex}"

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Runs it in bash. With a `timeout` of None or 0, the sandbox's `timeout_s` holds."""
        return _response(self.sandbox.run_code(**_request(command, timeout)))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """As execute. Cancelling it ends the command."""
        return _response(await self.sandbox.as_async().run_code(**_request(command, timeout)))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self.sandbox.write_file(path, content)
        except SandboxError as error:
            return FileUploadResponse(path, error=FILE_ERRORS.get(error.errno, str(error)))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            # The code chooses the size, and a sparse file costs it nothing.
            content = self.sandbox.read_file(path, max_bytes=self.sandbox.max_output_bytes)
        except SandboxError as error:
            return FileDownloadResponse(path, error=FILE_ERRORS.get(error.errno, str(error)))
        return FileDownloadResponse(path, content)

    def close(self) -> None:
        """Ends the box and removes its files, unless the sandbox has a name."""
        self.sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _request(command: str, timeout: int | None) -> dict[str, Any]:
    # Half of a surrogate pair is a slip of the model's, and must not end the agent's run.
    code = f"exec 2>&1; {command}".encode("utf-8", "backslashreplace").decode()
    return {"code": code, "language": "bash", "timeout_s": timeout or None, "text": {"style": "status"}}


def _response(result: ExecutionResult) -> ExecuteResponse:
    output = result.stdout + result.stderr
    # Only after a failure, because deepagents' file tools parse the output of their own commands.
    if not result.success and result.text:
        output += f"\n{result.text}"
    return ExecuteResponse(output, result.exit_code, result.truncated)
