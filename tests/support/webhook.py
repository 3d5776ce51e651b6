"""A small HTTPS server on loopback that stands in for a user's webhook."""

import base64
import json
import ssl
import tempfile
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from kubeling.pki.authority import Authority


class Webhook:
    """Use it in a `with`. It answers reviews of any kind, for admission or for conversion."""

    def __init__(self, *more_hosts, address="127.0.0.1"):
        authority = Authority.create()
        self.ca_bundle = base64.b64encode(authority.credential.certificate).decode()
        self.reviews = []
        """All that came, in order."""
        self.released = threading.Event()
        """Set at the end, so that an answer may wait on it to seem hung."""
        self.answers = {}
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:
            identity = authority.issue_server("webhook", ["127.0.0.1", *more_hosts])
            (file := Path(folder, "identity.pem")).write_bytes(identity.pem)
            tls.load_cert_chain(file)
        self._server = _Server((address, 0), _Handler)
        self._server.socket = tls.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self._server.webhook = self
        self.port = self._server.server_port

    def serve(self, answer):
        """Returns a clientConfig. `answer` takes a review's `request`, and returns its `response`
        (the uid is filled in), or else an HTTP status and the bytes of a whole reply."""
        path = f"/hook-{len(self.answers)}"
        self.serve_bodies(path, partial(self._review, answer))
        return {"url": f"https://127.0.0.1:{self.port}{path}", "caBundle": self.ca_bundle}

    def serve_bodies(self, path, answer):
        """`answer` takes any JSON body, and returns an HTTP status and the bytes of a reply."""
        self.answers[path] = answer

    def _review(self, answer, review):
        self.reviews.append(review)
        request = review["request"]
        if not isinstance(response := answer(request), dict):
            return response
        reply = {"apiVersion": review["apiVersion"], "kind": review["kind"]}
        return 200, json.dumps(reply | {"response": {"uid": request["uid"]} | response}).encode()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_):
        """A caller that times out or distrusts the certificate hangs up, as it should."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.webhook.answers[urlsplit(self.path).path](body)
        self.send_response(answer[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer[1])))
        self.end_headers()
        self.wfile.write(answer[1])

    def log_message(self, *_):
        pass
