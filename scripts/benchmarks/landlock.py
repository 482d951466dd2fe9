"""Boxes under Landlock, against boxes with namespaces and against no sandbox."""

import kern_sandbox as kern
from cells import BASELINE, baseline, forks, interpreter, share_row
from timing import ratio_row, runner, sustained, take_turns

UNLINKS = "import os\nfor _ in range(2000): open('file', 'w').close(); os.unlink('file')\nprint(1)"


def bench() -> None:
    own, box = take_turns(
        400,
        runner(["kern", "run", "--isolation", "landlock", "host", "/bin/true"]),
        runner(["kern", "run", "host", "/bin/true"]),
    )
    ratio_row("`kern run` under Landlock", own, "namespaces", box, 1)
    interpreter()
    with kern.Sandbox("host", isolation="landlock") as weaker, kern.Sandbox("host") as usual:
        own, peer = sustained(7, 0.5, forks(weaker.run_code), baseline)
        share_row("a call under Landlock", own, BASELINE, peer, 0.3)
        own, box = take_turns(9, forks(weaker.run_code, UNLINKS), forks(usual.run_code, UNLINKS))
        ratio_row("creating and deleting 2,000 files under Landlock", own, "namespaces", box)
