"""What stands behind kern_execution_policy: the settings of a sandbox for LangChain's shell."""

from __future__ import annotations

import errno
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain.agents.middleware._execution import BaseExecutionPolicy

from ._errors import SandboxError
from ._shell_session import FreshShell, ShellSession
from ._sync import Sandbox
from ._types import Message

# What the policy calls those of kern's settings that it has under another name.
NAMES = {
    "memory_mb": "memory_bytes",
    "pids": "pids_limit",
    "timeout_s": "session_timeout",
    "network": "network_enabled",
}


class _ShellSandbox(Sandbox):
    def _settings(self) -> Message:
        return {**super()._settings(), "names": NAMES}


@dataclass
class KernExecutionPolicy(BaseExecutionPolicy):
    """kern_execution_policy makes it."""

    image: str | None = None
    network_enabled: bool = False
    memory_bytes: int | None = 512 << 20
    cpus: float | str | None = None
    pids_limit: int | None = 256
    read_only_rootfs: bool = False
    user: str | int | None = None
    egress_allow: Sequence[str] | None = None
    setup: str | None = None
    session_timeout: float = 8 * 3600
    disk_mb: int | None = 4096
    isolation: str | None = None
    allow_git_writes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        # Truthiness would open the network for "false".
        if not isinstance(self.network_enabled, bool) or not isinstance(self.read_only_rootfs, bool):
            raise SandboxError("network_enabled and read_only_rootfs must be True or False")
        self.isolation = self.isolation or os.environ.get("KERN_ISOLATION") or "namespaces"
        self.image = self._sandbox().image

    @property
    def _lasts(self) -> bool:
        """Under Landlock no box does, so each shell is one call."""
        return self.isolation != "landlock"

    def _sandbox(self, **more: Any) -> Sandbox:
        # These two may also be text, as their flags take it: "512m", "0.5".
        caps = {"memory": self.memory_bytes, "cpus": self.cpus}
        flags = [f"--{cap}={value}" for cap, value in caps.items() if isinstance(value, str)]
        memory: Any = (
            self.memory_bytes / (1 << 20) if isinstance(self.memory_bytes, int) else self.memory_bytes
        )
        return _ShellSandbox(
            self.image,
            isolation=self.isolation,
            allow_git_writes=self.allow_git_writes,
            persist=self._lasts,
            writable=self._lasts and not self.read_only_rootfs,
            network=self.network_enabled,
            egress_allow=self.egress_allow,
            memory_mb=None if isinstance(memory, str) else memory,
            cpus=None if isinstance(self.cpus, str) else self.cpus,
            pids=self.pids_limit,
            disk_mb=self.disk_mb,
            timeout_s=self.session_timeout,
            user=self.user,
            setup=self.setup,
            max_output_bytes=4096,  # LangChain is shown all of it, and does the keeping
            track_files=False,
            warm=False,
            args=["--no-entrypoint", *flags],
            **more,
        )

    def spawn(self, *, workspace: Path, env: Mapping[str, str], command: Sequence[str]) -> Any:
        """Starts the shell. Raises SandboxError if no box can start, or the image lacks the shell."""
        where = os.path.abspath(workspace) if self._lasts else os.path.realpath(workspace)
        place = {"workspace": where} if where == "/workspace" and self._lasts else {"mounts": {where: where}}
        sandbox = self._sandbox(env=env, **place).open()
        try:
            self._look_for(sandbox, command[0] if os.path.isabs(command[0]) else "/")
            starter = sandbox.start if self._lasts else functools.partial(FreshShell, sandbox)
            start = functools.partial(starter, command, cwd=where, timeout_s=self.session_timeout)
            return ShellSession(sandbox, start)
        except BaseException:
            sandbox.close()
            raise

    def _look_for(self, sandbox: Sandbox, shell: str) -> None:
        if not self._has(sandbox, shell):
            raise SandboxError(
                f"the image {self.image} has no {shell}; give ShellToolMiddleware a shell_command that it has"
            )

    def _has(self, sandbox: Sandbox, path: str) -> bool:
        """This needs a box, so it also raises if that cannot be built."""
        if not self._lasts:
            probe = sandbox.run(["/bin/sh", "-c", 'test -e "$0"', path])
            if probe.fault:
                raise SandboxError(probe.fault.message, setting=probe.fault.setting)
            return probe.success
        try:
            sandbox.stat(path)
        except SandboxError as error:
            if error.errno != errno.ENOENT:
                raise
            return False
        return True
