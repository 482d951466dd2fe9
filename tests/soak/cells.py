"""One kern-cell with a private workspace, and a few requests whose verdicts are known."""

import contextlib
import json
import random
import signal
from typing import NamedTuple

import kills
from client import ending

REQUESTS = 5


class Cell(NamedTuple):
    python: str
    sh: str | None
    ending: tuple  # the fault and the exit code


CELLS = [
    Cell("pass", "true", (None, 0)),
    Cell("open('file', 'w').write('data')", "cd $(mktemp -dp .) && touch file && chmod 0 .", (None, 0)),
    Cell("import os; os._exit(137)", "exit 137", (None, 137)),
    Cell("import os; os.system('setsid sleep 100 >&- 2>&- &')", "setsid sleep 100 &", (None, 0)),
    Cell("import time; time.sleep(100)", "sleep 100", ("timeout", 137)),
    Cell("import os; os.system('dd if=/dev/zero of=/dev/null bs=80M count=1; sleep 5')", None, ("oom", 137)),
    Cell("import ctypes; ctypes.CDLL(None).umount(b'/tmp')", "umount /tmp", ("escape_blocked", 159)),
]
# The language and the options.
KINDS = {
    "cold cells": ("sh", ""),
    "concurrent cells": ("sh", "--concurrency 3"),
    "forked cells": ("python", "--concurrency 3 --workspace-per-call"),
    "prewarmed cells": ("python", "--prewarm 1"),
    "prewarmed cells with no template": ("python", "--prewarm 1 --no-warm"),
    "kernel": ("python", "--kernel"),
    "kernel with no template": ("python", "--kernel --no-warm"),
    "forked cells under Landlock": ("python", "--concurrency 3 --workspace-per-call --isolation landlock"),
    "cold cells under Landlock": ("python", "--no-warm --isolation landlock"),
    "kernel under Landlock": ("python", "--kernel --isolation landlock"),
}
# The endings that a kill explains. The exit code 130 is that of a kernel which is interrupted.
ENDINGS_AFTER = {
    "SIGTERM": [("killed", 130), ("killed", 137), ("killed", 143)],
    "SIGKILL to a stage": [("killed", 137), ("startup_failed", 1)],
}


def request(cell, language):
    timeout = 0.1 if cell.ending[0] == "timeout" else 50
    return {"code": getattr(cell, language), "language": language, "timeout_s": timeout}


def run(name, image, kill):
    """Returns how many requests were answered, kern's exit code, and what went wrong."""
    language, options = KINDS[name]
    cells = random.choices([cell for cell in CELLS if getattr(cell, language)], k=REQUESTS)
    lines = [request(cell, language) | {"id": nth} for nth, cell in enumerate(cells)]
    cancelled = random.sample(range(REQUESTS), 2) if "--concurrency" in options else []
    lines += [{"cancel": nth} for nth in cancelled]
    argv = ["kern", "cell", "--memory", "48M", *options.split(), image if language == "sh" else "host"]
    status, stdout, stderr = kills.run(name, argv, kill, "".join(json.dumps(line) + "\n" for line in lines))
    events = []
    for line in stdout.splitlines():
        with contextlib.suppress(*([ValueError] if status == -signal.SIGKILL else [])):
            events.append(json.loads(line))
    verdicts = [event for event in events if event["event"] in ("verdict", "error")]
    wrong = []
    order = [verdict["id"] for verdict in verdicts]
    if len(set(order)) < len(order) or (not cancelled and order != list(range(len(order)))):
        wrong.append(f"the verdicts came for {order}")
    for verdict in verdicts:
        cell = cells[verdict["id"]]
        allowed = [cell.ending, *ENDINGS_AFTER.get(kill, ())]
        if ending(verdict) not in allowed + [("killed", 137)] * (verdict["id"] in cancelled):
            wrong.append(f"wrong verdict for {getattr(cell, language)!r}: {verdict}")
    # kern-cell outlasts the loss of a box, and answers every request.
    ended = {"SIGTERM": (143, -signal.SIGTERM), "SIGKILL": (-9,), "SIGKILL to its group": (-9,)}.get(kill, ())
    if status not in ended and (status or len(verdicts) != REQUESTS):
        wrong.append(f"exit {status} after {len(verdicts)} verdicts: {stderr!r}")
    return len(verdicts), status, wrong


def sweep(image):
    """A kern-cell that was killed before its supervisor began leaves its private workspace to the next."""
    status, _, stderr = kills.run("sweep", ["kern", "cell", image], None)
    return [f"exit {status} with no request: {stderr!r}"] if status else []
