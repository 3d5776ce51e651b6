"""Passes envtest's health check for etcd. The stand-in for the API server keeps its own objects."""

import argparse
import contextlib
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class _Health(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path != "/health":
            self.send_error(HTTPStatus.NOT_IMPLEMENTED, "this stand-in for etcd holds no data")
            return
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        self.wfile.write(b'{"health":"true"}')


def main() -> None:
    parser = argparse.ArgumentParser("etcd", allow_abbrev=False)
    parser.add_argument("--listen-client-urls", required=True)
    url = urlsplit(parser.parse_known_args()[0].listen_client_urls.split(",")[0])
    with (
        ThreadingHTTPServer((url.hostname, url.port), _Health) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        server.serve_forever()


if __name__ == "__main__":
    main()
