"""A sandbox that lasts: its calls, a published port, and what it costs while idle."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

import kern_sandbox as kern
from cells import BASELINE, baseline, forks, interpreter, runs_true, share_row
from processes import cpu_seconds, descendants, is_template, kern_processes
from timing import PYTHON, Job, bound_row, row, sustained, take_turns

Address = tuple[str, int]
STREAM_BYTES = 1 << 30
# It answers "?" with a short reply, and "!" with a long stream.
SERVER = f"""
import socket
block = bytes(1 << 20)
with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    while True:
        with server.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while asked := client.recv(1):
                for _ in range({STREAM_BYTES} // len(block) if asked == b"!" else 0):
                    client.sendall(block)
                client.sendall(b"x" * 200 * (asked == b"?"))
"""


def bench_calls() -> None:
    interpreter()
    with kern.Sandbox(PYTHON, persist=True) as sandbox:
        sandbox.start(["sleep", "600"])
        own, peer = sustained(7, 0.5, runs_true(sandbox), lambda: subprocess.run(["true"], check=True))
        share_row("`true` in a lasting sandbox", own, "`subprocess.run`", peer, 3)
        own, peer = sustained(7, 0.5, forks(sandbox.run_code), baseline)
        share_row("`print(1)` in a lasting sandbox", own, BASELINE, peer)


@contextlib.contextmanager
def published_server(sandbox: kern.Sandbox) -> Iterator[Address]:
    said: list[bytes] = []
    server = sandbox.start(["python3", "-c", SERVER], on_stdout=said.append)
    while not b"".join(said).endswith(b"\n") and server.poll() is None:
        time.sleep(0.01)
    host, port = sandbox.get_host(int(b"".join(said))).split(":")
    yield host, int(port)
    server.kill()


@contextlib.contextmanager
def direct_server() -> Iterator[Address]:
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield "127.0.0.1", int(server.stdout.readline())
        finally:
            server.kill()


def fetches(address: Address, question: bytes, size: int, times: int = 1) -> Job:
    room = bytearray(1 << 20)

    def job() -> None:
        with socket.socket() as link:
            link.connect(address)
            for _ in range(times):
                link.sendall(question)
                left = size
                while left and (got := link.recv_into(room)):
                    left -= got
                if left:
                    raise SystemExit(f"{left} bytes of the answer from {address} are missing")

    return job


def bench_port() -> None:
    with (
        kern.Sandbox("host", persist=True) as sandbox,
        published_server(sandbox) as inner,
        direct_server() as outer,
    ):
        own, peer = take_turns(7, *(fetches(at, b"!", STREAM_BYTES) for at in (inner, outer)))
        figure = f"{STREAM_BYTES / own / 1e6:.2f} GB/s ({peer / own:.2f}×)"
        row("a published port's throughput", figure, "loopback", "at least 0.5×", peer / own >= 0.5)
        for how, times in ("on an open connection", 100), ("with a connection of its own", 1):
            own, peer = sustained(7, 0.3, *(fetches(at, b"?", 200, times) for at in (inner, outer)))
            bound_row(f"what a port adds to a request {how}", (own - peer) / times, "ms", 0.2)


def idle_share() -> tuple[float, str]:
    """Of a core, by all but the server; and what holds the memory cap."""
    with kern.Sandbox("host", persist=True) as sandbox, published_server(sandbox):
        holder = sandbox.run_code("1").limits["memory"]
        time.sleep(3)
        own = [*kern_processes(os.getpid()), *filter(is_template, descendants(os.getpid()))]
        before, began = sum(map(cpu_seconds, own)), time.perf_counter()
        time.sleep(10)
        return 100 * (sum(map(cpu_seconds, own)) - before) / (time.perf_counter() - began), holder


def bench_idle() -> None:
    what = "CPU use of an idle lasting sandbox"
    share, holder = idle_share()
    if holder != "watchdog":
        bound_row(f"{what}, with a cgroup", share, "%", 0.1)
        os.environ["KERN_CGROUP"] = "none"
        share, _ = idle_share()
        del os.environ["KERN_CGROUP"]
    bound_row(f"{what}, under the watchdog", share, "%", 1)
