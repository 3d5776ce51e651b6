"""An HTTP server on loopback that tells each caller what it sent."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from kubeling.transport.tls import load_identity

THINGS = {
    "name": "things",
    "singularName": "thing",
    "namespaced": False,
    "kind": "Thing",
    "verbs": ["get"],
}


class Echo(ThreadingHTTPServer):
    """With an identity it speaks TLS, and asks for a certificate that `client_ca` has signed."""

    request_queue_size = 128

    def __init__(self, identity=None, client_ca=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.paths, self.deleted = [], []
        self.canned = {}
        """Replies, by decoded path and query, to give in place of an account of the request."""
        self.released = threading.Event()
        if identity:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            load_identity(tls, identity)
            if client_ca:
                tls.load_verify_locations(cadata=client_ca)
                tls.verify_mode = ssl.CERT_REQUIRED
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A caller may leave at any time."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        self.server.paths.append(self.path)
        self.server.deleted += [path] * (self.command == "DELETE")
        if unquote(self.path) in self.server.canned:
            self._json(self.server.canned[unquote(self.path)])
        elif self.headers.get("Upgrade"):
            self._begin(101, Connection="Upgrade", Upgrade=self.headers["Upgrade"])
            self.wfile.write(self.rfile.readline().upper())
        elif path.endswith("/page"):
            self._begin(200, **{"Content-Type": "text/html"})
            self.wfile.write(b'<a href="/next">on</a>')
        elif path.endswith("/stream") or "watch" in self.path:
            self._begin(200)
            self.wfile.write(b'{"type": "ADDED"}\n')
            self.server.released.wait()
        elif path.startswith("/apis/") and path.count("/") == 3:
            self._json({"groupVersion": path.removeprefix("/apis/"), "resources": [THINGS]})
        else:
            self._json(self._account(body))
        self.close_connection = True

    do_GET = do_DELETE = do_POST = do_PUT = do_OPTIONS = answer

    def _account(self, body):
        secure = isinstance(self.connection, ssl.SSLSocket)
        certificate = (secure and self.connection.getpeercert()) or {"subject": ()}
        return {
            "request": f"{self.command} {self.path}",
            "headers": {name.lower(): self.headers.get_all(name) for name in self.headers},
            "body": body.decode(),
            "client": dict(pair for (pair,) in certificate["subject"]).get("commonName"),
        }

    def _json(self, value):
        self._begin(200, **{"Content-Type": "application/json"})
        self.wfile.write(json.dumps(value).encode())

    def _begin(self, status, **headers):
        self.send_response(status)
        for name, value in ({"Connection": "close"} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
