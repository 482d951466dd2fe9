"""usage: token_service.py KEY CERTIFICATE

A token service for docker-registry. Anybody may pull kern/small; alice, by password or refresh token, may pull
anything. It prints its address, then a line for each request.
"""

import base64
import json
import ssl
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

KEY, CERTIFICATE = sys.argv[1:]
ALICE = "Basic " + base64.b64encode(b"alice:open:sesame").decode()
REFRESH_TOKEN = "re+fresh&me"


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def sign(claims):
    chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(Path(CERTIFICATE).read_text())).decode()]
    text = b".".join(encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "x5c": chain}, claims))
    signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", KEY], input=text)
    return (text + b"." + encode(signature)).decode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        given = self.headers["Authorization"]
        if given not in (None, ALICE):
            return self.answer(401, {"details": "wrong password"})
        return self.grant("alice" if given else "anonymous", parse_qs(urlsplit(self.path).query), "token")

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if form["grant_type"] != ["refresh_token"] or form["refresh_token"] != [REFRESH_TOKEN]:
            return self.answer(400, {"error": "invalid_grant"})
        return self.grant("alice", form, "access_token")

    def grant(self, user, query, key):
        scopes = query.get("scope", [])
        print(self.command, user, *scopes, flush=True)
        access = [
            {"type": kind, "name": name, "actions": actions.split(",")}
            for kind, name, actions in (scope.split(":") for scope in scopes)
            if user == "alice" or name == "kern/small"
        ]
        claims = {
            "iss": "test-issuer",
            "sub": user,
            "aud": query["service"][0],
            "exp": int(time.time()) + 600,
            "access": access,
        }
        self.answer(200, {key: sign(claims)})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
