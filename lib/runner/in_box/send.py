"""Frames for kern-cell, as frames.h has them."""

import os

from core import channel, inode, pid, token

# ----
import _thread

sending = _thread.RLock()
PACKET_ROOM = 65000 - 16 - 1


def connected() -> bool:
    """Not in a forked child, nor once the code has closed the channel or put a file of its own there."""
    try:
        return os.getpid() == pid and os.fstat(channel).st_ino == inode
    except OSError:
        return False


def send(kind: bytes, *fields: bytes) -> bool:
    if not connected():
        return False
    data = b""
    for field in fields:
        data += b"%d:%b" % (len(field), field)
    with sending:
        mark, start = token[:], 0
        if not mark:  # a thread of a kernel, between cells
            return False
        try:
            while len(data) - start > PACKET_ROOM:
                os.write(channel, mark + b"+" + data[start : start + PACKET_ROOM])
                start += PACKET_ROOM
            os.write(channel, mark + kind + data[start:])
        except OSError:
            return False
        except BaseException:
            # Half a frame would spoil the next one. kern-cell drops a frame of no known kind.
            os.write(channel, mark + b".")
            raise
    return True


def utf8(text: str) -> bytes:
    return str.encode(text, "utf-8", "backslashreplace")
