"""A plain HTTPS client that gives a server's answers as they are."""

import base64
import contextlib
import json
import ssl
import tempfile
from pathlib import Path
from urllib.parse import urlencode

import urllib3
import yaml

from tests.support.waiting import eventually

PATCH_TYPES = {
    "json": "application/json-patch+json",
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}


class Reply:
    def __init__(self, response):
        self.code, self.headers, self.text = (
            response.status,
            response.headers,
            response.data.decode(errors="replace"),
        )
        self.data = response.data

    @property
    def body(self):
        return json.loads(self.text)

    def ok(self):
        """The body of a reply that must be a success."""
        assert self.code < 300, f"{self.code}: {self.text}"
        return self.body

    @property
    def fields(self):
        """The paths that a refusal blames."""
        return {cause.get("field") for cause in self.body.get("details", {}).get("causes", ())}

    @property
    def warnings(self):
        return [json.loads(text.removeprefix("299 - ")) for text in self.headers.getlist("Warning")]


class Api:
    """`identity` is a certificate with its key as PEM, or empty; by default the admin's."""

    def __init__(self, kubeconfig, identity=None, token=None, timeout=60):
        config = yaml.safe_load(Path(kubeconfig).read_text())
        cluster, user = config["clusters"][-1]["cluster"], config["users"][-1]["user"]
        self.kubeconfig, self.url = Path(kubeconfig), cluster["server"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.tls = ssl.create_default_context(cadata=authority)
        if identity is None and token is None:
            parts = ("client-certificate-data", "client-key-data")
            identity = b"".join(base64.b64decode(user[part]) for part in parts)
        if identity:
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "identity.pem")).write_bytes(identity)
                self.tls.load_cert_chain(file)
        self._headers = {"User-Agent": "tests"} | (
            {"Authorization": f"Bearer {token}"} if token else {}
        )
        self._pool = urllib3.PoolManager(
            ssl_context=self.tls, retries=False, timeout=timeout, maxsize=8
        )

    def request(self, method, path, body=None, headers=None, **query):
        return Reply(self._open(method, path, body, headers, query))

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body, **options):
        return self.request("POST", path, body, **options)

    def put(self, path, body, **options):
        return self.request("PUT", path, body, **options)

    def delete(self, path, body=None, **options):
        return self.request("DELETE", path, body, **options)

    def patch(self, path, body, patch_type="merge", **query):
        return self.request("PATCH", path, body, {"Content-Type": PATCH_TYPES[patch_type]}, **query)

    def items(self, path, **query):
        return self.get(path, **query).ok()["items"]

    @contextlib.contextmanager
    def watch(self, path, headers=None, **query):
        """Gives an iterator of events."""
        response = self._open("GET", path, None, headers, query | {"watch": "true"}, stream=True)
        try:
            assert response.status == 200, response.data
            yield map(json.loads, response)
        finally:
            response.close()

    def expect_name(self, name):
        """For a server whose certificate does not have its address."""
        self._pool.connection_pool_kw["server_hostname"] = name

    def close(self):
        self._pool.clear()

    def _open(self, method, path, body, headers, query, stream=False):
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        typed = {"Content-Type": "application/json"} if body is not None else {}
        url = self.url + path + (f"?{urlencode(query, doseq=True)}" if query else "")
        headers = self._headers | typed | (headers or {})
        options = {"body": body, "headers": headers, "preload_content": not stream}
        return eventually(lambda: _unless_starting(self._pool.request(method, url, **options)))


def _unless_starting(response):
    """Kubernetes turns reads of a new kind away until its cache is filled. Clients ask again."""
    starting = response.status == 429 and b"storage is (re)initializing" in response.data
    return None if starting else response
