"""The socket to kern-cell, with the frames that frames.h describes."""

import _thread
import os

# To the runner.
TEMPLATE, LEARN, SERVE, WAIT, PRELOAD, PLACE, KERNEL, CELL = b"T", b"L", b"V", b"W", b"P", b"H", b"K", b"C"
TOOL_ANSWER = b"A"
# From it.
RESULT, ERROR, DONE, PREMISES, BYTECODE = b"R", b"E", b"D", b"S", b"B"
TOOL_CALL, COMPLETED = b"O", b"F"
MORE, NO_FRAME = b"+", b"."  # kern-cell drops a frame of no known kind

GIVEN_FD = 3
PACKET_MAX = 65000
NO_CELL = b"0" * 16  # the token before the first cell


def utf8(text: str) -> bytes:
    return str.encode(text, "utf-8", "backslashreplace")


def text_of(field: memoryview) -> str:
    return str(field, "utf-8", "replace")


def split_fields(data: bytearray) -> "list[memoryview]":
    fields, whole, at = [], memoryview(data), 0
    while at < len(data):
        start = data.index(b":", at) + 1
        at = start + int(data[at : start - 1])
        fields.append(whole[start:at])
    return fields


class Channel:
    def __init__(self) -> None:
        self.fd = self.pid = self.inode = -1
        self.token = NO_CELL  # empty while no frame is wanted
        self.takes_tool_calls = False
        self.reading = _thread.RLock()  # held by a thread that reads the answers to those
        self._sending = _thread.RLock()
        self._partial = bytearray()

    def adopt(self, given: int = GIVEN_FD) -> None:
        """Moves the socket out of the way of the code, whose first file is then 3 as in a script."""
        self.fd = os.dup2(given, min(os.sysconf("SC_OPEN_MAX"), 1024) - 1, False)
        os.close(given)
        self.pid, self.inode = os.getpid(), os.fstat(self.fd).st_ino

    def is_in_worker(self) -> bool:
        """Whether the code has forked, and this is the child."""
        return os.getpid() != self.pid

    def _is_connected(self) -> bool:
        """The code may have closed the socket, or put a file of its own there."""
        try:
            return not self.is_in_worker() and os.fstat(self.fd).st_ino == self.inode
        except OSError:
            return False

    def end_tool_calls(self) -> None:
        """Returns when no other thread reads the channel, as one would take the next cell for an answer."""
        self.takes_tool_calls = False
        with self.reading:
            pass

    def receive(self) -> "tuple[bytes, list[memoryview]]":
        """The next frame's kind and fields. The process ends when kern-cell hangs up."""
        while True:
            packet = os.read(self.fd, PACKET_MAX) or os._exit(0)
            self._partial += packet[1:]
            if packet[:1] != MORE:
                data, self._partial = self._partial, bytearray()
                return packet[:1], split_fields(data)

    def send(self, kind: bytes, *fields: bytes) -> bool:
        if not self._is_connected():
            return False
        data = b"".join([b"%d:%b" % (len(field), field) for field in fields])
        with self._sending:
            token, start = self.token, 0
            if not token:  # a thread of a kernel, between cells
                return False
            room = PACKET_MAX - len(token) - 1
            try:
                while len(data) - start > room:
                    os.write(self.fd, token + MORE + data[start : start + room])
                    start += room
                os.write(self.fd, token + kind + data[start:])
            except OSError:
                return False
            except BaseException:
                # Half a frame would spoil the next one.
                os.write(self.fd, token + NO_FRAME)
                raise
        return True


channel = Channel()
