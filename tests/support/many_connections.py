"""many_connections.py URL N: opens N tunnels through $http_proxy at once, and counts the answers of 200."""

import asyncio
import os
import sys
from urllib.parse import urlsplit


async def fetch(url, connection):
    reader, writer = connection
    writer.write(f"CONNECT {url.netloc} HTTP/1.1\r\n\r\n".encode())
    await reader.readuntil(b"\r\n\r\n")
    writer.write(f"GET {url.path} HTTP/1.0\r\n\r\n".encode())
    answer = await reader.read()
    writer.close()
    return answer.startswith(b"HTTP/1.1 200")


async def main(url, count):
    proxy = urlsplit(os.environ["http_proxy"])
    connections = [await asyncio.open_connection(proxy.hostname, proxy.port) for _ in range(count)]
    print(sum(await asyncio.gather(*(fetch(url, connection) for connection in connections))))


asyncio.run(main(urlsplit(sys.argv[1]), int(sys.argv[2])))
