"""What the tests of the Python adapters share. The bats files beside this run them."""

import contextlib
import os
import random
import socket
import sys
import tempfile
import time
from pathlib import Path

import pytest

# The test image: Debian with Python.
IMAGE = f"{os.environ['REGISTRY']}/kern/python"


def refuse_other_hosts(event, args):
    if event == "socket.getaddrinfo" and args[0] not in (None, "localhost", "127.0.0.1", "::1"):
        raise PermissionError(f"the tests reach only loopback, and not {args[0]}")


sys.addaudithook(refuse_other_hosts)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)


class Traces:
    """What one test's sandboxes have on the host."""

    def __init__(self, private):
        self.private = private
        self.sleep = f"sleep 90.{random.getrandbits(48)}"  # a command that no other test runs

    def is_sleeping(self):
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if path.read_bytes().split(b"\0")[:-1] == self.sleep.encode().split():
                    return True
        return False

    def sandboxes(self):
        return list(self.private.glob("kern-sessions-*/*"))


@pytest.fixture
def traces(monkeypatch):
    """Fails a test that leaves a sandbox or its sleep behind."""
    # Not in pytest's own directory, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as private:
        monkeypatch.setenv("TMPDIR", private)
        traces = Traces(Path(private))
        yield traces
        eventually(lambda: not traces.sandboxes() and not traces.is_sleeping())


@pytest.fixture
def reaches_the_host(tmp_path, monkeypatch):
    """A script that prints which of the host's variables, files and ports it can reach."""
    monkeypatch.setenv("HOST_TOKEN", "secret")
    (tmp_path / "secret").touch()
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        yield (
            f'[ -z "$HOST_TOKEN" ] || echo variable; [ ! -e {tmp_path}/secret ] || echo file;'
            f' ! python3 -c "{connect}" 2>/dev/null || echo port'
        )
