"""What stands behind kern_execution_policy: a `kern run` command for LangChain's shell."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from langchain.agents.middleware._execution import BaseExecutionPolicy

from . import _shell_keeper
from ._binary import locate
from ._errors import SandboxError
from ._session import check
from ._shell_keeper import NAMES

KEEPER = sys.executable, "-S", _shell_keeper.__file__


def _mount_field(name: str, path: str) -> str:
    return '"{}={}"'.format(name, path.replace('"', '""'))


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

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.egress_allow, str):
            raise SandboxError("egress_allow must be a list of hosts, not a string")
        # Truthiness would open the network for "false".
        if not isinstance(self.network_enabled, bool) or not isinstance(self.read_only_rootfs, bool):
            raise SandboxError("network_enabled and read_only_rootfs must be True or False")
        self.image = self._check(None)

    def _check(self, workspace: str | None) -> str:
        """The image's name. The caps also go as settings, since only those can be called by NAMES."""
        memory_mb = self.memory_bytes / (1 << 20) if isinstance(self.memory_bytes, int) else self.memory_bytes
        caps = {"memory_mb": memory_mb, "pids": self.pids_limit, "timeout_s": self.session_timeout}
        settings = {"image": self.image, "workspace": workspace, "names": NAMES, "args": self._options()}
        return str(check(caps | settings)["image"])

    def _options(self) -> list[str]:
        caps = {"memory": self.memory_bytes, "pids-limit": self.pids_limit, "cpus": self.cpus}
        return [
            f"--timeout={self.session_timeout}",
            *(f"--{cap}={'none' if value is None else value}" for cap, value in caps.items()),
            *(["--network=host"] if self.network_enabled else []),
            *([] if self.read_only_rootfs else ["--writable"]),
            *([] if self.user is None else [f"--user={self.user}"]),
            *([] if self.setup is None else [f"--setup={self.setup}"]),
            *(f"--egress-allow={host}" for host in self.egress_allow or ()),
        ]

    def spawn(
        self, *, workspace: Path, env: Mapping[str, str], command: Sequence[str]
    ) -> subprocess.Popen[str]:
        """Starts the shell. Raises SandboxError if no box can start, or the image lacks the shell."""
        binary, environment = locate()
        where = os.path.abspath(workspace)
        image = self._check(where)
        options = [*self._options(), "--workdir", where, "--entrypoint", ""]
        options += ["--mount", f"{_mount_field('source', where)},{_mount_field('target', where)}"]
        _rehearse([binary, "run", *options, "--", image], command[0], environment)

        # Values go on no command line. Nor do they go into kern's own environment, where PATH or HOME would
        # act on the host, but for those that an env file cannot hold.
        with open(os.memfd_create("variables"), "wb") as variables:
            options += ["--env-file", f"/dev/fd/{variables.fileno()}"]
            for name, value in env.items():
                if not name or set(name) & set("=# \t\r\n\0") or "\0" in value:
                    raise SandboxError(f"{name!r} is no name for a variable, or its value holds a NUL")
                if set(value) & set("\r\n"):
                    environment[os.fsencode(name)] = os.fsencode(value)
                    options += ["--env", name]
                else:
                    variables.write(os.fsencode(f"{name}={value}\n"))
            variables.flush()
            return subprocess.Popen(
                [*KEEPER, binary, "run", *options, "--", image, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                bufsize=1,
                env=environment,
                pass_fds=[variables.fileno()],
                start_new_session=True,
            )


def _rehearse(run: list[str], shell: str, environment: dict[bytes, bytes]) -> None:
    """Gets the image ahead of the first command's deadline. LangChain would hide why no shell started."""
    trial = subprocess.run(
        [*run, "sh", "-c", 'command -v "$0" || echo missing', shell],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=environment,
        check=False,
    )
    if trial.returncode:
        reason = trial.stderr.decode("utf-8", "replace").strip()
        raise SandboxError(reason or f"kern run exited with code {trial.returncode}")
    if trial.stdout == b"missing\n" and "/" in shell:  # a bare name may be on the PATH that `env` gives
        raise SandboxError(
            f"the image {run[-1]} has no {shell}; give ShellToolMiddleware a shell_command that it has"
        )
