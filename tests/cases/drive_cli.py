#!/usr/bin/python3
"""Makes the judge's calls with `kern cell` and `kern files`, knowing only what their manual pages say."""

import base64
import json
import socket
import subprocess
import sys


class Raised(Exception):
    pass


class Conversation:
    def open(self, settings):
        self.ready = self.ask({"open": settings})[-1]

    def ask(self, request):
        self.requests.write(json.dumps(request).encode() + b"\n")
        self.requests.flush()
        events = []
        while not events or events[-1]["event"] not in ("ready", "verdict"):
            event = json.loads(self.events.readline())
            if event["event"] == "error":
                raise Raised(
                    "MountRefused" if event["kind"] == "mount_refused" else "SandboxError", event["message"]
                )
            events.append(event)
        return events

    def run(self, request):
        *events, verdict = self.ask(request)
        for stream in ("stdout", "stderr"):
            pieces = [event for event in events if event["event"] == stream]
            data = b"".join(
                p["text"].encode() if "text" in p else base64.b64decode(p["base64"]) for p in pieces
            )
            verdict[stream] = data.decode("utf-8", "replace")
        return {**verdict, "results": [event["data"] for event in events if event["event"] == "result"]}


class Cell(Conversation):
    def __init__(self):
        self.process = subprocess.Popen(["kern", "cell"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.requests, self.events = self.process.stdin, self.process.stdout

    def close(self):
        self.process.communicate()


class Connection(Conversation):
    def __init__(self, path):
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(path)
            self.requests = self.events = link.makefile("rwb")

    def close(self):
        self.requests.close()


class Driver:
    sandbox = kernel = None

    def open(self, settings):
        self.sandbox = Cell()
        self.sandbox.open({**settings, "listen": True})

    def close(self):
        for cell in filter(None, (self.kernel, self.sandbox)):
            cell.close()
        self.sandbox = self.kernel = None

    def run(self, **request):
        return self.sandbox.run(request)

    run_code = run

    def cell(self, **request):
        if not self.kernel:
            self.kernel = Connection(self.sandbox.ready["socket"])
            self.kernel.open({"kernel": True})
        return self.kernel.run(request)

    def files(self, verb, path, *options, data=b""):
        ready = self.sandbox.ready
        command = ["kern", "files", verb, *options, *ready["file_options"], "--", ready["workspace"], path]
        done = subprocess.run(command, input=data, capture_output=True, check=False)
        if done.returncode:
            raise Raised("SandboxError", done.stderr.decode())
        return done.stdout

    def write_file(self, path, data):
        self.files("write", path, data=base64.b64decode(data))

    def read_file(self, path, max_bytes=None):
        options = [] if max_bytes is None else [f"--max-bytes={max_bytes}"]
        return base64.b64encode(self.files("read", path, *options)).decode()

    def list_files(self, subdir=""):
        return [json.loads(line) for line in self.files("list", subdir, "--json").splitlines()]

    def snapshot(self, path):
        self.files("snapshot", path)

    def restore(self, path):
        self.files("restore", path)


def main():
    driver = Driver()
    for line in sys.stdin.buffer:
        arguments = json.loads(line)
        try:
            answer = {"value": getattr(driver, arguments.pop("call"))(**arguments)}
        except Raised as error:
            answer = dict(zip(("raised", "message"), error.args))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
