"""PyPI's client goes through analysis.json, runs a web server, and then meets the server in every revision."""

import asyncio
import json
import os
from pathlib import Path

from lasting import WEB_SERVER, fetch, is_closed, url_in
from mcp import Client, ClientSession, StdioServerParameters, stdio_client, types
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from wire import REVISIONS, SLEEP, eventually, has, same, sleepers

SERVER = StdioServerParameters(
    command="kern", args=["mcp"], env=os.environ | {"KERN_MCP_IMAGE": "host", "KERN_MCP_MEMORY_MB": "300"}
)
ECHO = {"code": "echo 1", "language": "sh"}


async def analysis():
    async with Client(SERVER) as client:
        same((client.protocol_version, client.server_info.name), ("2026-07-28", "kern-sandbox"))
        same(len((await client.list_tools()).tools), 5)
        for step in json.loads(Path(__file__).with_name("analysis.json").read_text()):
            result = await client.call_tool(step["tool"], step["arguments"])
            has(result.content[-1].text, step["has"])
            same(result.is_error, step.get("failed", False))
            same([image.mime_type for image in result.content[:-1]], ["image/png"] * step.get("images", 0))

        reported = asyncio.Event()

        async def on_progress(*_):
            reported.set()

        call = asyncio.create_task(
            client.call_tool("run_code", {"code": SLEEP}, progress_callback=on_progress)
        )
        await reported.wait()
        await asyncio.to_thread(eventually, sleepers)
        call.cancel()
        same((await client.call_tool("run_code", ECHO)).content[0].text, "1\n[exit 0]")
        same(sleepers(), [])


async def web_server():
    lasting = StdioServerParameters(command="kern", args=["mcp", "--persist"], env=SERVER.env)
    async with Client(lasting) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.content[-1].text

        same(len((await client.list_tools()).tools), 10)
        await call("write_file", path="index.html", content="hello")
        url = url_in(await call("start_process", command=WEB_SERVER, port=8000))
        same(await asyncio.to_thread(fetch, url), b"hello")
        has(
            await call("read_process", process=1) + await call("stop_process", process=1),
            '"GET / ',
            "has ended",
        )
    eventually(lambda: is_closed(url))


async def handshake(revision):
    async with stdio_client(SERVER) as streams, ClientSession(*streams) as session:
        hello = types.InitializeRequestParams(
            protocol_version=revision,
            capabilities=types.ClientCapabilities(),
            client_info=types.Implementation(name="test", version="1"),
        )
        session.adopt(
            await session.send_request(types.InitializeRequest(params=hello), types.InitializeResult)
        )
        await session.send_notification(types.InitializedNotification())
        same(session.protocol_version, revision)
        await session.send_ping()
        same(len((await session.list_tools()).tools), 5)
        same((await session.call_tool("run_code", ECHO)).content[0].text, "1\n[exit 0]")


asyncio.run(analysis())
asyncio.run(web_server())
same(list(HANDSHAKE_PROTOCOL_VERSIONS), REVISIONS[:-1])
for each in HANDSHAKE_PROTOCOL_VERSIONS:
    asyncio.run(handshake(each))
