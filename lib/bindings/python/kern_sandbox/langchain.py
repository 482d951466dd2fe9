"""kern for LangChain agents: a tool that runs code, and a policy for ShellToolMiddleware.

kern-frameworks(7) is the manual.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._async import AsyncSandbox
from ._base import KernelBase, SandboxBase
from ._errors import SandboxError
from ._protocol import tools_of
from ._sync import Sandbox
from ._types import Functions, Message
from ._waiting import BLOCKING, LOOP, Waiter, finish

if TYPE_CHECKING:
    from langchain_core.tools import StructuredTool

    from ._langchain_shell import KernExecutionPolicy

__all__ = ["kern_code_tool", "kern_execution_policy"]

CHARTS = " Matplotlib figures that are left open come back as images."
OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[^`\n]*\n")


def unfenced(code: str) -> str:
    """Without a Markdown fence around the whole of it, which a model may also have left open."""
    text = code.strip()
    opening = OPENING_FENCE.match(text)
    if not opening:
        return code
    body = text[opening.end() :].removesuffix(opening[1])
    # A fence in a list item is indented with its text.
    return textwrap.dedent(body) if code.lstrip("\r\n")[0] == " " else body


def _image_block(image: Message, langchain_version: str) -> Message:
    if langchain_version.startswith("0."):  # before there were standard blocks
        return {"type": "image_url", "image_url": {"url": f"data:{image['mime']};base64,{image['data']}"}}
    return {"type": "image", "base64": image["data"], "mime_type": image["mime"]}


def kern_code_tool(
    sandbox: Sandbox | AsyncSandbox | None = None,
    *,
    language: str = "python",
    name: str | None = None,
    description: str | None = None,
    max_chars: int = 8000,
    kernel: bool = False,
    images: bool = False,
    tools: Sequence[Any] | Functions | None = None,
    **sandbox_args: Any,
) -> StructuredTool:
    """A tool with one input, `code`, that runs it in a box and answers with text for a model.

    It uses `sandbox`, which you open and close; or else a Sandbox(**sandbox_args) of its own, which opens at
    the first call and lasts as long as the tool. With `kernel`, Python's variables last too. With `images`,
    charts come back as image blocks. The code can call `tools`: LangChain's, or functions as for a Sandbox.
    """
    try:
        from langchain_core import __version__
        from langchain_core.tools import StructuredTool
        from pydantic import Field, create_model

        from ._langchain_tools import as_functions
    except ImportError as error:
        raise ImportError(
            "kern_code_tool needs langchain-core>=0.3; pip install 'langchain-core>=0.3'"
        ) from error

    if not isinstance(max_chars, int) or max_chars < 1:
        raise SandboxError(f"max_chars must be a whole number above 0, not {max_chars!r}")
    if sandbox is not None and sandbox_args:
        raise SandboxError(f"give either a sandbox or its settings ({', '.join(sandbox_args)}), not both")
    if sandbox is not None and not isinstance(sandbox, SandboxBase):
        raise SandboxError(f"sandbox must be a Sandbox, not {sandbox!r}; name an image with image=")
    used = sandbox or Sandbox(**sandbox_args)
    functions = {waiter: as_functions(tools, waiter.can_await) for waiter in (BLOCKING, LOOP)}
    offered = tools_of(functions[BLOCKING])
    facts = used._facts(kernel=bool(kernel), **({"tools": offered.facts} if offered else {}))
    if not (tool := facts["languages"].get(str(language).lower())):
        raise SandboxError(f"language must be one of {', '.join(facts['languages'])}, not {language!r}")
    language = tool["name"]
    if kernel and language != "python":
        raise SandboxError(f"a kernel runs only Python; leave out kernel=True for {language}")
    if offered and language in ("bash", "sh"):
        raise SandboxError(f"only Python and JavaScript can call tools; leave out tools= for {language}")
    charts = CHARTS if images and language == "python" else ""
    interpreter = KernelBase(used) if kernel else None
    style = {"style": "langchain", "max_chars": max_chars, "images": bool(images)}

    async def run(code: str, waiter: Waiter = LOOP) -> str | list[Message]:
        # Half of a surrogate pair is a slip of the model's, and must not end the agent's run.
        code = unfenced(code).encode("utf-8", "backslashreplace").decode()
        call = used._run_call({"code": code, "language": language}, text=style, tools=functions[waiter])
        if sandbox is None:
            await waiter.in_turn(used._turn, used._open)
        if interpreter:
            await waiter.in_turn(interpreter._turn, interpreter._open)
            await waiter.in_turn(interpreter._turn, interpreter._ask, call)
        else:
            await used._opened().ask(waiter, call)
        text: str = call.last["text"]
        blocks = [_image_block(image, __version__) for image in call.last["images"]]
        return [{"type": "text", "text": text}, *blocks] if blocks else text

    return StructuredTool(
        name=name or tool["tool"],
        description=description or f"{tool['summary']}{charts} {facts['description']}",
        args_schema=create_model("CodeInput", code=(str, Field(description="The source text to run."))),
        func=lambda code: finish(run(code, BLOCKING)),
        coroutine=run,
    )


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

    `more` takes `egress_allow`, `setup`, `disk_mb`, `session_timeout`, `isolation` and `allow_git_writes`,
    and the fields of LangChain's own policies, such as `command_timeout`.
    """
    named = {name: value for name, value in locals().items() if name != "more"}
    try:
        from ._langchain_shell import KernExecutionPolicy
    except ImportError as error:
        raise ImportError(
            "kern_execution_policy needs langchain>=1.3; pip install 'langchain>=1.3'"
        ) from error
    return KernExecutionPolicy(**named, **more)
