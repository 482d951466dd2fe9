"""One kern run, of a kind whose verdict is known. Each is harmless even if its cap fails."""

from __future__ import annotations

import json
import signal
from pathlib import Path
from typing import NamedTuple

import kills

# Longer than the checks wait, so that a process that is left does not end by itself.
SLEEP = "sleep 100"


class Kind(NamedTuple):
    fault: str | None
    exit_code: int
    script: str | None
    options: str = ""


KINDS = {
    "clean": Kind(None, 0, "true"),
    "exit 137": Kind(None, 137, "exit 137"),
    "crash": Kind(None, 139, "kill -SEGV $$"),
    "timeout": Kind("timeout", 137, SLEEP, "--timeout 0.05"),
    "oom": Kind("oom", 137, "dd if=/dev/zero of=/dev/null bs=24M count=1", "--memory 12M"),
    "forbidden": Kind("escape_blocked", 159, "mount -t tmpfs none /tmp"),
    "no program": Kind("exec_failed", 127, None),
    "children": Kind(None, 3, f"{SLEEP} & (setsid {SLEEP} &); exit 3"),
    "volume": Kind(
        None, 0, "echo data >/w/file && read -r word </r/file && [ $word = data ]", "-v w:/w -v w:/r:ro"
    ),
    "disk": Kind("disk_full", 137, "head -c 2000000 /dev/zero >/w/file", "-v w:/w --disk 64K"),
    "proxy": Kind(None, 0, "touch /file", "--writable --egress-allow a.example"),
}
UNDER_LANDLOCK = "--isolation landlock"
KINDS |= {
    f"{name} under Landlock": KINDS[name]._replace(options=f"{KINDS[name].options} {UNDER_LANDLOCK}")
    for name in ("clean", "timeout", "oom", "children")
}


def endings_allowed(kind, kill, started):
    """Pairs of fault and exit code. A kill may always come too late to change anything."""
    allowed = [(kind.fault, kind.exit_code)]
    if kill == "SIGTERM":
        allowed.append(("killed", 143))
    if kill == "SIGKILL to a stage":
        allowed += [("killed", 137)] + ([] if started else [("startup_failed", 1)])
    return allowed


def run(name, image, kill):
    """Returns how many boxes that was, kern's exit code, and what went wrong."""
    kind = KINDS[name]
    command = ["sh", "-c", f"echo started; {kind.script}"] if kind.script else ["missing"]
    image = "host" if UNDER_LANDLOCK in kind.options else image
    argv = ["kern", "run", "--verdict", "verdict", "--timeout", "50", *kind.options.split(), image, *command]
    status, stdout, stderr = kills.run(name, argv, kill)
    file = Path("verdict")
    verdict = json.loads(file.read_text()) if file.exists() else None
    file.unlink(missing_ok=True)
    died = status == -signal.SIGKILL and kill in ("SIGKILL", "SIGKILL to its group")
    if not verdict:
        # A SIGTERM can come before kern has begun.
        sound = died or (status == -signal.SIGTERM and kill == "SIGTERM" and not stdout)
    else:
        ending = verdict["fault"] and verdict["fault"]["type"], verdict["exit_code"]
        sound = ending in endings_allowed(kind, kill, stdout) and (died or status == verdict["exit_code"])
        sound &= bool(ending[0]) or stdout == "started\n"
    return 1, status, [] if sound else [f"wrong verdict: exit {status}, {stdout!r}, {stderr!r}, {verdict}"]
