"""usage: python _shell_keeper.py KERN run ARG...

Runs LangChain's shell, and stands in for it when the sandbox stops it. LangChain knows that a command has
ended only by a marker line from the shell. When a box runs out of memory the shell ends too, so LangChain
would wait out its deadline and tell the model that the command timed out. This prints the real cause and the
marker, and starts a new box. Each kern run gets this process's own fds.
"""

from __future__ import annotations

import json
import os
import re
import select
import subprocess
import sys
from typing import Any

MARKER = re.compile(rb"printf '(__LC_SHELL_DONE__\w+) [^\n]*\n")
# What the policy calls those of kern's settings that it has under another name.
NAMES = {
    "memory_mb": "memory_bytes",
    "pids": "pids_limit",
    "timeout_s": "session_timeout",
    "network": "network_enabled",
}


def read_when_ready(fd: int) -> bytes:
    """Exits, and so ends the box, if the agent's process is gone: nobody then reads stdout."""
    watched = select.poll()
    watched.register(fd, select.POLLIN)
    watched.register(1, 0)
    if 1 in dict(watched.poll()):
        sys.exit(1)
    return os.read(fd, 1 << 16)


def run_box(command: list[str]) -> dict[str, Any]:
    """Its verdict."""
    verdict_in, verdict_out = os.pipe()
    os.set_inheritable(verdict_out, True)
    box = subprocess.Popen([*command[:2], f"--verdict-fd={verdict_out}", *command[2:]], close_fds=False)
    os.close(verdict_out)
    line = b""
    while not line.endswith(b"\n") and (more := read_when_ready(verdict_in)):
        line += more
    os.close(verdict_in)
    code = box.wait()
    verdict: dict[str, Any] = json.loads(line) if line else {"fault": None, "exit_code": code & 255}
    return verdict


def skip_to_marker() -> bytes | None:
    """The rest of the command is dropped: it counted on a directory and variables that are gone."""
    unread = b""
    while not (found := MARKER.search(unread)):
        more = read_when_ready(0)
        unread = unread[-200:] + more
        if not more or unread == b"exit\n":
            return None
    return found[1]


def main() -> int:
    while True:
        verdict = run_box(sys.argv[1:])
        fault, code = verdict["fault"], int(verdict["exit_code"])
        if not fault or fault["type"] in ("startup_failed", "exec_failed"):
            return code
        marker = skip_to_marker()
        report = f"\n[sandbox: {fault['type']}] {fault['message']}\n"
        if fault["setting"] in NAMES:
            report += f"[sandbox hint] The shell's policy calls that setting {NAMES[fault['setting']]}.\n"
        if marker is None:
            os.write(2, report.encode())
            return code
        report += (
            "[sandbox hint] That ended the shell, and the command with it. The next command gets a new shell,"
            " with none of this one's variables or processes. Only files in the workspace are kept.\n"
        )
        os.write(1, b"%b%b %d\n" % (report.encode(), marker, code))


if __name__ == "__main__":
    sys.exit(main())
