"""What stands behind kern_code_tool. kern-cell writes the text that the model reads."""

from __future__ import annotations

import re
import textwrap
from typing import Any

import langchain_core
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field

from ._async import LOOP
from ._base import KernelBase, SandboxBase
from ._errors import SandboxError
from ._protocol import request_line
from ._session import check
from ._sync import Sandbox
from ._types import Message
from ._waiting import BLOCKING, Waiter, finish

# The tool's name, and how its description starts.
LANGUAGES = {
    "python": (
        "run_python",
        "Run Python code, and get what it prints, the value of its last expression, and the files it wrote.",
    ),
    "bash": ("run_bash", "Run a Bash script, and get what it prints and the files it wrote."),
    "sh": ("run_sh", "Run a POSIX shell script, and get what it prints and the files it wrote."),
    "node": ("run_javascript", "Run JavaScript in Node.js, and get what it prints and the files it wrote."),
}
OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[^`\n]*\n")


class CodeInput(BaseModel):
    code: str = Field(description="The source text to run.")


def unfenced(code: str) -> str:
    """Without a Markdown fence around the whole of it, which a model may also have left open."""
    text = code.strip()
    opening = OPENING_FENCE.match(text)
    if not opening:
        return code
    body = text[opening.end() :].removesuffix(opening[1])
    # A fence in a list item is indented with its text.
    return textwrap.dedent(body) if code.lstrip("\r\n")[0] == " " else body


def _image_block(image: Message) -> Message:
    if langchain_core.__version__.startswith("0."):  # before there were standard blocks
        return {"type": "image_url", "image_url": {"url": f"data:{image['mime']};base64,{image['data']}"}}
    return {"type": "image", "base64": image["data"], "mime_type": image["mime"]}


class CodeTool:
    def __init__(
        self,
        sandbox: SandboxBase | None,
        sandbox_args: Message,
        language: str,
        max_chars: int,
        kernel: bool,
        images: bool,
    ) -> None:
        self.language = "node" if language == "javascript" else language
        if self.language not in LANGUAGES:
            raise SandboxError(f"language must be one of {', '.join(LANGUAGES)}, not {language!r}")
        if kernel and self.language != "python":
            raise SandboxError(f"a kernel runs only Python; leave out kernel=True for {language}")
        if not isinstance(max_chars, int) or max_chars < 1:
            raise SandboxError(f"max_chars must be a whole number above 0, not {max_chars!r}")
        if sandbox is not None and not isinstance(sandbox, SandboxBase):
            raise SandboxError(f"sandbox must be a Sandbox, not {sandbox!r}; name an image with image=")
        self.owns_sandbox = sandbox is None
        self.sandbox = sandbox or Sandbox(**sandbox_args)
        self.kernel = KernelBase(self.sandbox) if kernel else None
        self.text = {"style": "langchain", "max_chars": max_chars, "images": bool(images)}

    def _describe(self) -> str:
        # A private workspace that is open already would be refused as a setting.
        session = self.sandbox._session
        settings = session.settings if session else self.sandbox._settings()
        facts = check({**settings, "kernel": self.kernel is not None})["description"]
        charts = self.text["images"] and self.language == "python"
        shown = " Matplotlib figures that are left open come back as images." if charts else ""
        return f"{LANGUAGES[self.language][1]}{shown} {facts}"

    def build(self, name: str | None, description: str | None) -> StructuredTool:
        def run(code: str) -> Any:
            return finish(self._run(BLOCKING, code))

        async def run_async(code: str) -> Any:
            return await self._run(LOOP, code)

        return StructuredTool(
            name=name or LANGUAGES[self.language][0],
            description=description or self._describe(),
            args_schema=CodeInput,
            func=run,
            coroutine=run_async,
        )

    async def _run(self, waiter: Waiter, code: str) -> str | list[Message]:
        # Half of a surrogate pair is a slip of the model's, and must not end the agent's run.
        code = unfenced(code).encode("utf-8", "backslashreplace").decode()
        line = request_line({"code": code, "language": self.language, "text": self.text})
        call = self.sandbox._call(line, None, None, None)
        if self.owns_sandbox:
            await waiter.in_turn(self.sandbox._turn, self.sandbox._open, waiter)
        if self.kernel:
            await waiter.in_turn(self.kernel._turn, self.kernel._open, waiter)
            await waiter.in_turn(self.kernel._turn, self.kernel._ask, waiter, call)
        else:
            await self.sandbox._opened().ask(waiter, call)
        text: str = call.last["text"]
        images = [_image_block(image) for image in call.last["images"]]
        return [{"type": "text", "text": text}, *images] if images else text
