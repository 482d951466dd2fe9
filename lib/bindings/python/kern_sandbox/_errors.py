"""What is raised. Whatever befalls the code in a box is returned instead."""


class SandboxError(RuntimeError):
    """A bad argument, no kern binary, a failed set-up, or a refused or missing file.

    `setting` names the setting that it concerns, if there is one. `errno` is a file error's number.
    """

    __module__ = "kern_sandbox"

    def __init__(self, *args: object, setting: "str | None" = None, errno: "int | None" = None) -> None:
        super().__init__(*args)
        self.setting, self.errno = setting, errno


class MountRefused(SandboxError):
    """A mount or workspace would show the box the host's system or credentials."""

    __module__ = "kern_sandbox"


class WaitTimeout(SandboxError, TimeoutError):
    """The time to wait for a process or its port is up. The process runs on."""

    __module__ = "kern_sandbox"
