"""An OpenID Connect issuer on loopback. Each path under it is an issuer of its own."""

import json
import ssl
import tempfile
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from kubeling.pki.authority import Authority

DISCOVERY = "/.well-known/openid-configuration"
LEFT_OUT = object()
"""As a claim's value, it removes the claim."""


def ec_key():
    return ec.generate_private_key(ec.SECP256R1())


@cache
def _rsa_key():
    """One for all issuers, since it is slow to make."""
    return rsa.generate_private_key(65537, 2048)


class Issuer:
    """Use it in a `with`."""

    def __init__(self):
        authority = Authority.create()
        self.authority = authority.credential.certificate.decode()
        self.keys = {"ec": ec_key(), "rsa": _rsa_key()}
        self.asked = []
        """The paths of all requests."""
        self.answers = {}
        """By path, in place of the usual: a status, headers and a body."""
        self.is_answering = threading.Event()
        self.is_answering.set()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:
            identity = authority.issue_server("issuer", ["127.0.0.1"])
            (file := Path(folder, "identity.pem")).write_bytes(identity.pem)
            tls.load_cert_chain(file)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.socket = tls.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self._server.issuer = self
        self.url = f"https://127.0.0.1:{self._server.server_port}"

    def authenticator(self, path="", issuer=None, claimMappings=None, **rules):
        """An item of `jwt`."""
        usual = {"url": self.url + path, "audiences": ["k8s"]}
        return rules | {
            "issuer": usual | {"certificateAuthority": self.authority} | (issuer or {}),
            "claimMappings": {"username": {"claim": "sub", "prefix": ""}} | (claimMappings or {}),
        }

    def token(self, path="", *, key=None, kid="ec", algorithm="ES256", **claims):
        usual = {"iss": self.url + path, "aud": "k8s", "sub": "ann", "exp": int(time.time()) + 3600}
        payload = {name: value for name, value in (usual | claims).items() if value is not LEFT_OUT}
        key = None if algorithm == "none" else key or self.keys[kid]
        headers = {"kid": kid} if kid else {}
        return jwt.api_jws.encode(json.dumps(payload).encode(), key, algorithm, headers)

    def answer(self, path):
        self.asked.append(path)
        self.is_answering.wait()
        if path in self.answers:
            return self.answers[path]
        if path.endswith(DISCOVERY):
            return self.discovery(self.url + path.removesuffix(DISCOVERY))
        return 200, {}, json.dumps({"keys": [_jwk(*each) for each in self.keys.items()]})

    def discovery(self, name):
        return 200, {}, json.dumps({"issuer": name, "jwks_uri": f"{self.url}/keys"})

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_answering.set()
        self._server.shutdown()
        self._server.server_close()


def _jwk(kid, key):
    algorithm = jwt.get_algorithm_by_name("RS256" if kid == "rsa" else "ES256")
    return algorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": kid}


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_):
        """A caller that distrusts the certificate hangs up, as it should."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.issuer.answer(self.path)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
