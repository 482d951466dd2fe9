#!/usr/bin/python3
"""usage: like_a_script.py SETTINGS forked|cold

Runs each script of scripts.txt as a cell, and with plain python3 in the same kind of box, and prints where they differ.
"""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from drive_cli import Cell


def outcome(sandbox, request):
    run = sandbox.run(request)
    if "code" in request and run["started"] != sys.argv[2]:
        sys.exit(f"a cell was not {sys.argv[2]}: {run.get('why_slow')}")
    files = [(file["path"], file["size"]) for file in run["files"] if file["path"] != "__cell__.py"]
    stdout, stderr = (
        run[name].replace(sandbox.ready["workspace"], "/workspace") for name in ("stdout", "stderr")
    )
    stderr = re.sub(r"/[^\s'\"]*/cell\.py", "/workspace/__cell__.py", stderr)
    return stdout, stderr, run["exit_code"], run["fault"], files


def outcomes(requests):
    sandbox = Cell()
    sandbox.open({"image": "host", "timeout_s": 120, **json.loads(sys.argv[1])})
    try:
        return [outcome(sandbox, request) for request in requests]
    finally:
        sandbox.close()


def main():
    _, *pieces = re.split(
        r"^## (.*)\n", Path(__file__).with_name("scripts.txt").read_text(), flags=re.MULTILINE
    )
    names, scripts = pieces[::2], pieces[1::2]
    plain = ["sh", "-c", 'cat >__cell__.py; exec python3 -u "$PWD/__cell__.py"']
    ways = [{"code": code} for code in scripts], [{"argv": plain, "stdin": code} for code in scripts]
    with ThreadPoolExecutor() as pool:
        differences = [row for row in zip(names, *pool.map(outcomes, ways)) if row[1] != row[2]]
    for name, cell, script in differences:
        print(f"{name}:\n    as a cell:   {cell}\n    as a script: {script}")
    print(f"{len(names) - len(differences)} of {len(names)} are alike")
    return 1 if differences or not names else 0


if __name__ == "__main__":
    sys.exit(main())
