"""The calls that are one run of an applet: kern-files, kern-draft, kern-ps and kern-stop."""

from __future__ import annotations

import socket
import subprocess
import warnings

from ._errors import SandboxError
from ._inlet import Inlet
from ._protocol import Call, from_json, open_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._async import AsyncSandbox
    from ._session import Session
    from ._source import Source
    from ._types import Message, Path
    from ._waiting import Waiter


def records(lines: bytes) -> list[Message]:
    return [from_json(line.decode())[0] for line in lines.splitlines()]


async def kern_files(
    sandbox: AsyncSandbox, verb: list[str], path: Path, data: Source | None = None, workspace: str = ""
) -> bytes:
    """Runs kern-files(1), which resolves and judges every path."""
    session = sandbox._opened()
    if session.lasts:  # kern-files reaches the box through kern-cell, so that must be alive
        await session.ask(sandbox._waiter, Call(open_line({})))
    options = ["--json-errors", *session.ready["file_options"]]
    command = ["files", *verb, *options, "--", workspace or session.ready["workspace"], path]
    return await run_applet(session, sandbox._waiter, command, data)


async def kern_draft(sandbox: AsyncSandbox, verb: list[str], paths: Sequence[Path] = ()) -> bytes:
    session = sandbox._opened()
    if not session.ready["settings"]["draft"]:
        raise SandboxError("the workspace has no draft; open the sandbox with draft=True")
    command = ["draft", *verb, "--", session.ready["workspace"], *paths]
    return await run_applet(session, sandbox._waiter, command)


async def _read_all(waiter: Waiter, inlet: Inlet) -> bytes:
    chunks = []
    try:
        while chunk := await waiter.receive(inlet):
            chunks.append(chunk)
    finally:
        inlet.unwatch()
    return b"".join(chunks)


async def run_applet(
    session: Session, waiter: Waiter, command: list[Path], data: Source | None = None
) -> bytes:
    """Returns its output. `command` has the applet, a verb, and paths at its end."""
    name = f"kern-{command[0]!s}"
    try:
        # While a byte lies unread in the socket, closing it gives kern-files an error and not the end of its
        # input. So it does not take half of a file for the whole, even if Python is killed.
        process, link = session.spawn(command, unread=b".", stderr=subprocess.PIPE)
    except (TypeError, ValueError) as error:
        raise SandboxError(f"{command[-1]!r} is no path: {error}") from None
    try:
        with link:
            while data and (piece := await data.read(waiter)) and await waiter.send(link, piece):
                pass
            link.shutdown(socket.SHUT_WR)
            link.recv(1)
            output = await _read_all(waiter, Inlet(link))
    except BaseException as error:
        process.terminate()  # not SIGKILL, so that it can take back what it has half done
        await waiter.after(error).call(process.communicate)
        raise
    said = process.communicate()[1].decode("utf-8", "replace").strip().removeprefix(f"{name}: ")
    if process.returncode and (last := said.rpartition("\n")[2]).startswith('{"message":'):
        failure = from_json(last)[0]
        raise SandboxError(failure["message"], errno=failure["errno"])
    if process.returncode:
        raise SandboxError(said or f"{name} ended with code {process.returncode}")
    if said:  # what was left out; a blocking call has two more frames above this one
        warnings.warn(f"{command[1]!s}: {said}", RuntimeWarning, stacklevel=4 if waiter.can_await else 6)
    return output
