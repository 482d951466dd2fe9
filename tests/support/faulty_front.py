"""Stands in front of a real registry, and adds the faults that it will not produce.

It prints its address, then "PATH RANGE AUTHORIZATION" for each request. A rule is "PATTERN TIMES ACTION [ARG...]":
the first TIMES requests whose path matches get ACTION, which is a method of Handler. TIMES may be "all".
"""

import argparse
import contextlib
import http.client
import json
import math
import os
import re
import signal
import socketserver
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("upstream")
parser.add_argument("rules", nargs="*")
parser.add_argument("--address", default="127.0.0.1")
parser.add_argument("--tls", nargs=2, metavar=("CERTIFICATE", "KEY"))
parser.add_argument("--deaf", action="store_true", help="hold a port, and refuse connections to it")
options = parser.parse_intermixed_args()

rules = [rule.split() for rule in options.rules]
lock = threading.Lock()
token_uses = {}


def take_action(path):
    with lock:
        for rule in rules:
            left = math.inf if rule[1] == "all" else float(rule[1])
            if left and re.search(rule[0], path):
                rule[1] = left - 1
                return rule[2:]
    return ["relay"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # kern hangs up on purpose in many tests. A plain port has no answer to TLS.
        with contextlib.suppress(OSError):
            if options.tls or self.rfile.peek(1)[:1] != b"\x16":
                super().handle()

    def do_GET(self):
        with lock:
            print(self.path, self.headers["Range"] or "-", self.headers["Authorization"] or "-", flush=True)
        action, *args = take_action(self.path)
        getattr(self, action)(*args)

    def log_message(self, *_):
        pass

    def fetch(self, passed=("Accept", "Range")):
        with contextlib.closing(http.client.HTTPConnection(options.upstream)) as upstream:
            upstream.request(
                "GET", self.path, headers={k: self.headers[k] for k in passed if self.headers[k]}
            )
            reply = upstream.getresponse()
            return reply.status, dict(reply.getheaders()), reply.read()

    def answer(self, status, headers, body=b""):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def relay(self):
        self.answer(*self.fetch())

    def status(self, code, retry_after=None):
        self.answer(int(code), {"Retry-After": retry_after}, b"<html>no</html>" * 1000)

    def busy(self, seconds):
        """429 until the time that Retry-After gave is over."""
        until = vars(self.server).setdefault("busy_until", time.monotonic() + int(seconds))
        return self.status(429, seconds) if time.monotonic() < until else self.relay()

    def hang_up(self):
        self.close_connection = True

    def drop(self, size):
        status, headers, body = self.fetch()
        self.answer(status, headers, body[: int(size)])
        self.hang_up()

    def drop_unsized(self, size):
        status, headers, body = self.fetch()
        self.answer(status, {**headers, "Content-Length": None}, body[: int(size)])
        self.hang_up()

    def stall(self, size=None):
        if size:
            self.drop(size)
        self.rfile.read()
        self.hang_up()

    def hold(self, size, until):
        """Sends the rest once the file `until` exists."""
        status, headers, body = self.fetch()
        self.answer(status, headers, body[: int(size)])
        while not os.path.exists(until):
            time.sleep(0.02)
        self.wfile.write(body[int(size) :])

    def ignore_range(self):
        self.answer(*self.fetch(["Accept"]))

    def wrong_range(self):
        status, headers, body = self.fetch()
        self.answer(status, {**headers, "Content-Range": f"bytes 7-{len(body) + 6}/*"}, body)

    def endless(self):
        self.answer(200, {"Content-Length": None})
        for _ in range(1024):
            self.wfile.write(b" " * 65536)
        self.hang_up()

    def serve(self, path):
        with open(path, "rb") as file:
            self.answer(200, {}, file.read())

    def redirect(self, origin=""):
        self.answer(307, {"Location": f"{origin}{self.path.split('?')[0]}?signature=hush"})

    def no_authorization(self):
        return self.status(400) if self.headers["Authorization"] else self.relay()

    def issue_token(self, uses):
        with lock:
            token = f"token{len(token_uses)}"
            token_uses[f"Bearer {token}"] = int(uses)
        self.answer(200, {}, json.dumps({"token": token}).encode())

    def with_token(self, action="relay", *args):
        with lock:
            good = token_uses.get(self.headers["Authorization"], 0) > 0
            if good:
                token_uses[self.headers["Authorization"]] -= 1
        if good:
            return getattr(self, action)(*args)
        return self.answer(401, {"WWW-Authenticate": f'Bearer realm="http://{self.headers["Host"]}/token"'})


server = socketserver.ThreadingTCPServer((options.address, 0), Handler, bind_and_activate=False)
server.daemon_threads = True
server.request_queue_size = 64
server.server_bind()
if not options.deaf:
    server.server_activate()
if options.tls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*options.tls)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
print("{}:{}".format(*server.server_address), flush=True)
sys.exit(signal.pause() if options.deaf else server.serve_forever())
