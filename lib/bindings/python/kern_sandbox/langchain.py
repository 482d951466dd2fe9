"""kern for LangChain agents: a tool that runs code, and a policy for ShellToolMiddleware.

kern-langchain(3) is the manual.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._errors import SandboxError

if TYPE_CHECKING:
    from langchain_core.tools import StructuredTool

    from ._async import AsyncSandbox
    from ._langchain_shell import KernExecutionPolicy
    from ._sync import Sandbox

__all__ = ["kern_code_tool", "kern_execution_policy"]


def _require(module: str, user: str, requirement: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{user} needs {requirement}; pip install '{requirement}'") from error


def kern_code_tool(
    sandbox: Sandbox | AsyncSandbox | None = None,
    *,
    language: str = "python",
    name: str | None = None,
    description: str | None = None,
    max_chars: int = 8000,
    kernel: bool = False,
    images: bool = False,
    **sandbox_args: Any,
) -> StructuredTool:
    """A tool with one input, `code`, that runs it in a box and answers with text for a model.

    It uses `sandbox`, which you open and close; or else a Sandbox(**sandbox_args) of its own, which opens at
    the first call and lasts as long as the tool. With `kernel`, Python's variables last too. With `images`,
    charts come back as image blocks.
    """
    _require("langchain_core.tools", "kern_code_tool", "langchain-core>=0.3")
    from ._langchain_tool import CodeTool

    if sandbox is not None and sandbox_args:
        raise SandboxError(f"give either a sandbox or its settings ({', '.join(sandbox_args)}), not both")
    return CodeTool(sandbox, sandbox_args, language, max_chars, kernel, images).build(name, description)


def kern_execution_policy(
    image: str | None = None,
    *,
    network_enabled: bool = False,
    memory_bytes: int | None = 512 << 20,
    cpus: float | str | None = None,
    pids_limit: int | None = 256,
    read_only_rootfs: bool = False,
    user: str | int | None = None,
    **more: Any,
) -> KernExecutionPolicy:
    """For ShellToolMiddleware(execution_policy=...): a shell in a box, with the workspace at its host path.

    `more` takes `egress_allow`, `setup` and `session_timeout`, and the fields of LangChain's own policies,
    such as `command_timeout`.
    """
    named = {name: value for name, value in locals().items() if name != "more"}
    _require("langchain.agents.middleware._execution", "kern_execution_policy", "langchain>=1.3")
    from ._langchain_shell import KernExecutionPolicy

    return KernExecutionPolicy(**named, **more)
