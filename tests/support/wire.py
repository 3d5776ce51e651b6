"""A bare TLS connection to an API server, for what no HTTP client would send."""

import socket
from urllib.parse import urlsplit


def connect(api):
    url = urlsplit(api.url)
    plain = socket.create_connection((url.hostname, url.port), timeout=60)
    return api.tls.wrap_socket(plain, server_hostname=url.hostname)


def head(method, path, **headers):
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: test", *lines, "", ""]).encode()


def read_until(connection, ending):
    data = b""
    while ending not in data:
        chunk = connection.recv(65536)
        assert chunk, f"the connection ended after {data!r}"
        data += chunk
    return data
