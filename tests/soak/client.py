"""A kern-cell that listens, and connections to it, as the SDKs use them."""

import contextlib
import json
import os
import socket
import subprocess

import leftovers


class Wrong(Exception):
    """kern-cell did what its manual rules out."""


class Ended(Exception):
    """A stream ended before its answer."""


def require(condition, complaint):
    if not condition:
        raise Wrong(complaint)


def ending(verdict):
    return (verdict.get("fault") or {}).get("type"), verdict.get("exit_code")


class Stream:
    def __init__(self, connected):
        connected.settimeout(leftovers.PATIENCE)
        self.socket, self.lines = connected, connected.makefile("rb")

    def send(self, line):
        self.socket.sendall(json.dumps(line).encode() + b"\n")

    def read(self, *names):
        """The next event with one of those names, or the one that ends an answer. It gets a key "output"."""
        output = ""
        while (line := self.lines.readline()).endswith(b"\n"):
            event = json.loads(line)
            output += event.get("text", "") if event["event"] == "stdout" else ""
            if event["event"] in (*names, "ready", "verdict", "error"):
                return event | {"output": output}
        raise Ended

    def ask(self, line):
        self.send(line)
        return self.read()

    def finish(self):
        """Stops writing, and waits for the other side to close."""
        with contextlib.suppress(ConnectionError):
            self.socket.shutdown(socket.SHUT_WR)
            self.lines.read()

    def close(self):
        self.lines.close()
        self.socket.close()


class Cell:
    def __init__(self, settings, variables=None):
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                ["kern", "cell"],
                stdin=theirs,
                stdout=theirs,
                env=os.environ | (variables or {}),
                process_group=0,
            )
        self.stream = Stream(ours)
        self.ready = self.stream.ask({"open": {"protocol": 2, "listen": True, **settings}})
        require(self.ready["event"] == "ready", f"it did not open: {self.ready}")

    @contextlib.contextmanager
    def connect(self):
        with contextlib.closing(Stream(socket.socket(socket.AF_UNIX))) as stream:
            stream.socket.connect(self.ready["socket"])
            yield stream

    def supervisor(self):
        """Its title is cut to the length of kern-cell's command line."""
        children = leftovers.children(self.process.pid)
        return next((pid for pid in children if leftovers.command_line(pid).startswith("kern-sup")), None)

    def close(self):
        """Returns the exit code."""
        with contextlib.closing(self.stream):
            self.stream.finish()
        return self.process.wait(leftovers.PATIENCE)
