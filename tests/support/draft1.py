"""usage: draft1.py STORE FOLDER

Writes a draft of format 1 as kern-store(5) has it, with no help from kern. FOLDER holds removed and replaced/old.
"""

import hashlib
import os
import stat
import sys
from pathlib import Path

store, folder = map(Path, sys.argv[1:])
draft = store / "drafts" / hashlib.sha256(bytes(folder)).hexdigest()[:32]
changes = draft / "changes"
(changes / "replaced").mkdir(parents=True)
(draft / "version").write_text("1\n")
(draft / "folder").write_text(str(folder))
(changes / "new").write_text("1")
(changes / "replaced/new").write_text("1")
os.mknod(changes / "removed", stat.S_IFCHR, 0)
os.setxattr(changes / "replaced", "user.overlay.opaque", b"y")


def stamp(*numbers):
    state = 0
    for number in numbers:
        state = ((state ^ number) * 0x9E3779B97F4A7C15 + 1) % 2**64
    return state


rows = [
    f"{stamp((folder / 'replaced').stat().st_mode & 0o777):x} 0 2 replaced",
    "0 0 0 new",
    "0 0 0 replaced/new",
]
for path in "removed", "replaced/old":
    real = (folder / path).stat()
    rows.append(f"{stamp(real.st_ino, real.st_size, real.st_ctime_ns):x} 0 0 {path}")
(draft / "bases").write_text("".join(f"{row}\0" for row in rows))
