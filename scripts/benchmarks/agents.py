"""The MCP server, tools, and batches."""

import asyncio
import contextlib
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import kern_sandbox as kern
from cells import BASELINE, baseline, interpreter, rest, share_row
from timing import PYTHON, bound_row, sustained, take_turns

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


class Client:
    def __init__(self, server: "subprocess.Popen[bytes]") -> None:
        assert server.stdin and server.stdout
        self.requests, self.replies, self.count = server.stdin, server.stdout, 0
        self.ask("initialize", HELLO)
        self.send({"method": "notifications/initialized"})

    def send(self, message: dict[str, object]) -> None:
        self.requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.requests.flush()

    def ask(self, method: str, params: object) -> Any:
        self.count += 1
        self.send({"id": self.count, "method": method, "params": params})
        return json.loads(self.replies.readline())["result"]

    def print_one(self) -> None:
        result = self.ask("tools/call", {"name": "run_code", "arguments": {"code": "print(1)"}})
        if result.get("isError") or not result["content"][0]["text"].startswith("1\n"):
            raise SystemExit(f"wrong result over MCP: {result}")


@contextlib.contextmanager
def connect() -> Iterator[Client]:
    settings = {**os.environ, "KERN_MCP_IMAGE": PYTHON}
    with subprocess.Popen(
        ["kern-mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=settings
    ) as server:
        yield Client(server)


def bench_mcp() -> None:
    interpreter()
    spans = []

    def list_tools() -> None:
        began = time.perf_counter()
        with connect() as client:
            assert client.ask("tools/list", {})["tools"]
            spans.append((time.perf_counter() - began) * 1000)

    _, peer = take_turns(50, list_tools, baseline, between=rest(0.01))
    share_row(
        "from spawning `kern-mcp` to its `tools/list` reply", statistics.median(spans), BASELINE, peer, 1
    )

    with connect() as client:
        own, peer = sustained(7, 0.5, client.print_one, baseline)
    share_row("`run_code` over MCP, call after call", own, BASELINE, peer, 0.33)


def bench_tools() -> None:
    """As the code sees it. The seconds for 1,000 calls are the milliseconds for one."""
    python = (
        "from kern import tools; import timeit; print(timeit.timeit(lambda: tools.add(1, 2), number=1000))"
    )
    node = """const { tools } = require("kern"), began = performance.now();
        for (let n = 0; n < 1000; n++) await tools.add(1, 2);
        console.log((performance.now() - began) / 1000);"""

    async def add(a: int, b: int) -> int:
        return a + b

    async def awaited(tool: Callable[[int, int], object]) -> list[kern.ExecutionResult]:
        async with kern.AsyncSandbox(PYTHON, tools={"add": tool}) as sandbox:
            return [await sandbox.run_code(python) for _ in range(9)]

    with kern.Sandbox("host", tools={"add": lambda a, b: a + b}) as sandbox:
        from_python = [sandbox.run_code(python) for _ in range(9)]
        from_node = [sandbox.run_code(node, language="node") for _ in range(9)]
    for what, results in (
        ("", from_python),
        (" from Node", from_node),
        (" under asyncio", asyncio.run(awaited(add))),
        (" under asyncio, to a plain function", asyncio.run(awaited(lambda a, b: a + b))),
    ):
        milliseconds = statistics.median(float(result.stdout) for result in results)
        bound_row(f"a tool call's round trip{what}", milliseconds, "ms", 0.3)


def bench_batch() -> None:
    interpreter()
    count, cores = 500, len(os.sched_getaffinity(0))

    def batch() -> None:
        results = kern.run_many(["print(1)"] * count, image=PYTHON)
        if [result.stdout for result in results] != ["1\n"] * count:
            raise SystemExit("wrong results of run_many")

    def unsandboxed() -> None:
        with ThreadPoolExecutor(cores) as threads:
            list(threads.map(baseline, [""] * count))

    own, peer = take_turns(3, batch, unsandboxed, between=rest(0.1))
    share_row("a job of `run_many`", own / count, f"subprocesses, {cores} at a time", peer / count, 0.4)
