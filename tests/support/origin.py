"""A web server on the loopback: origin.py DIRECTORY PORT_FILE [--tls PEM] [--at ADDRESS] [--port N] [--password P]

It serves DIRECTORY, logs each request to stderr, and has these paths of its own:

  /echo         the request's line and headers; for a POST, the size and SHA-256 of its body
  /zeros/N      N bytes
  /together/N   answers only once N requests wait for it
  /linger       does not close the connection, though it is asked to
"""

import argparse
import base64
import functools
import hashlib
import http.server
import os
import socketserver
import ssl
import threading

barriers = {}


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, size, chunks):
        self.send_response(200)
        self.send_header("Content-Length", str(size))
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)

    def say(self, text):
        self.answer(len(text), [text.encode()])

    def is_allowed(self):
        kind, _, given = self.headers.get("Authorization", "").partition(" ")
        given = base64.b64decode(given).decode().partition(":")[2] if kind == "Basic" else given
        return self.server.password in (None, given)

    def do_GET(self):
        name, _, number = self.path[1:].partition("/")
        if not self.is_allowed():
            self.send_error(401)
        elif name == "echo":
            self.say(f"{self.requestline}\n{self.headers}")
        elif name == "zeros":
            size, block = int(number), bytes(1 << 20)
            self.answer(size, (block[: size - sent] for sent in range(0, size, len(block))))
        elif name == "together":
            barriers.setdefault(number, threading.Barrier(int(number))).wait(120)
            self.say("met")
        elif name == "linger":
            self.close_connection = False
            self.say("still here\n")
        else:
            super().do_GET()

    def chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def do_POST(self):
        length = self.headers["Content-Length"]
        body = self.rfile.read(int(length)) if length else b"".join(self.chunks())
        self.say(f"{len(body)} {hashlib.sha256(body).hexdigest()}")


class Server(socketserver.ThreadingTCPServer):
    """Not HTTPServer, which looks up its own name."""

    daemon_threads = True
    request_queue_size = 1024


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("directory")
    parser.add_argument("port_file")
    parser.add_argument("--tls")
    parser.add_argument("--at", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--password")
    args = parser.parse_args()
    server = Server((args.at, args.port), functools.partial(Handler, directory=args.directory))
    server.password = args.password
    if args.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(args.tls)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    with open(args.port_file + ".new", "w") as file:
        print(server.server_address[1], file=file)
    os.rename(args.port_file + ".new", args.port_file)
    server.serve_forever()


main()
