"""An image registry that is also an HTTP proxy for itself: `python -m tests.support.registry`.

Every repository has the one image, but `absent` has none and `private` wants a password.
"""

import base64
import hashlib
import io
import json
import tarfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.images import oci_archive

ADDRESS, PORT = "192.0.2.1", 5000
HOST = f"{ADDRESS}:{PORT}"
AUTH = base64.b64encode(b"ann:secret").decode()


def _contents():
    with tarfile.open(fileobj=io.BytesIO(oci_archive(Labels={"from": "registry"}))) as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive}
    blobs = {f"sha256:{name.rpartition('/')[2]}": content for name, content in files.items()}
    return blobs, json.loads(files["index.json"])["manifests"][0]


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if "/private/" in self.path and self.headers["Authorization"] != f"Basic {AUTH}":
            return self._answer(401, {"WWW-Authenticate": 'Basic realm="test"'})
        blobs, manifest = self.server.contents
        wanted = self.path.partition("?")[0].rpartition("/")[2]
        content = blobs.get(manifest["digest"] if "/manifests/" in self.path else wanted)
        if content is None or "/absent/" in self.path:
            return self._answer(404, {})
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        headers = {"Content-Type": manifest["mediaType"], "Docker-Content-Digest": digest}
        return self._answer(200, headers, content)

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def _answer(self, code, headers, content=b""):
        self.send_response(code)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        return content


if __name__ == "__main__":
    with ThreadingHTTPServer((ADDRESS, PORT), _Handler) as server:
        server.contents = _contents()
        print(flush=True)
        server.serve_forever()
