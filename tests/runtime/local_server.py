"""A program for a pod: an HTTP server that says what it was given, or with TLS a webhook."""

import json
import os
import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/stream":
            self.send_response(101 if self.headers["Upgrade"] else 200)
            self.end_headers()
            self.wfile.write(b"begun\n")
            self.rfile.read()  # until the other side leaves
            return
        self.reply({"environment": dict(os.environ), "arguments": sys.argv[1:], "pid": os.getpid()})

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        verdict = {"allowed": False, "status": {"message": f"process {os.getpid()} says no"}}
        self.reply(review | {"response": verdict | {"uid": review["request"]["uid"]}})

    def reply(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(os.environ["KUBELING_PORT"])), Handler)
    if (identity := Path(os.environ["KUBELING_ROOT"], "certs/tls.pem")).exists():
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(identity)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    print("listening")
    server.serve_forever()
