"""A client of kern-cell, on its own stdin and stdout or on a connection, and what the scenarios share."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

IMAGE = os.environ["IMAGE"]


def same(actual, expected):
    assert actual == expected, f"expected {expected!r}, got {actual!r}"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def sh(script, **more):
    return {"argv": ["sh", "-c", script], **more}


def fault(verdict):
    return verdict["fault"] and verdict["fault"]["type"]


class Conversation:
    def send(self, *requests):
        self.requests.write(b"".join(json.dumps(request).encode() + b"\n" for request in requests))
        self.requests.flush()

    def answer(self):
        """The next event that ends an answer, with the stdout that came before it."""
        stdout = ""
        while (event := json.loads(self.events.readline()))["event"] not in ("verdict", "ready", "error"):
            stdout += event["text"] if event["event"] == "stdout" else ""
        return {**event, "stdout": stdout}

    def ask(self, request):
        self.send(request)
        return self.answer()

    def output(self, script):
        verdict = self.ask(sh(script))
        same((verdict["fault"], verdict["exit_code"]), (None, 0))
        return verdict["stdout"].strip()


class Connection(Conversation):
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(path)
        self.requests, self.events = self.socket.makefile("wb"), self.socket.makefile("rb")

    def close(self):
        for end in (self.requests, self.events, self.socket):
            end.close()


class Cell(Conversation):
    def __init__(self, launcher=(), **settings):
        command = [*launcher, "kern", "cell"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.requests, self.events = self.process.stdin, self.process.stdout
        self.ready = self.ask({"open": {"image": IMAGE, **settings}})

    @property
    def workspace(self):
        return Path(self.ready["workspace"])

    def connect(self):
        return Connection(self.ready["socket"])

    def await_file(self, name):
        eventually((self.workspace / name).exists)

    def processes(self, name):
        """Those of that name that it has started, however far down."""
        wanted = pgrep("-x", name)
        return [pid for pid in descendants(self.process.pid) if pid in wanted]

    def __enter__(self):
        same(self.ready["event"], "ready")
        return self

    def __exit__(self, *_):
        self.requests.close()
        self.events.close()
        self.process.wait()


def pgrep(*arguments):
    listed = subprocess.run(["pgrep", *arguments], capture_output=True, text=True, check=False)
    return [int(pid) for pid in listed.stdout.split()]


def descendants(pid):
    return [member for child in pgrep("-P", str(pid)) for member in (child, *descendants(child))]


def run_scenario(scenarios):
    scenarios[sys.argv[1]]()
    eventually(lambda: not os.listdir(os.environ["TMPDIR"]))
