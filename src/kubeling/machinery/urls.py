"""Parses URLs as Go does.

A webhook's URL, a CRD's `format: uri` and CEL's `isURL` must accept what Kubernetes accepts, and
refuse the rest in the same words. `urllib.parse` cannot serve, since it takes nearly anything: a
bad `%` escape, a space in the host, a port that is no number. Stricter libraries follow other
standards than Go's, and normalise what they read.

Upstream: none; `Parse` and `ParseRequestURI`, in Go's own package `net/url`, do this job there.
"""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

_PARTS = r"(?s)(?:([A-Za-z][-+.A-Za-z0-9]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?"
_HOST = r"(\[[^\]]*\]|.*?)(?::([^:\]]*))?"
_PATH_MARKS = "/$&+,:;=@"


class Url(NamedTuple):
    scheme: str
    user: str | None
    host: str
    """With the port."""
    hostname: str
    port: str
    path: str
    query: str
    fragment: str

    @property
    def escaped_path(self) -> str:
        if quote(self.path, safe=_PATH_MARKS + "%!'()*[]") == self.path:
            return self.path
        return quote(unquote(self.path), safe=_PATH_MARKS)


def parse_url(text: str) -> Url:
    """Raises ValueError, in Go's words, if Go would not take the URL."""
    parts = re.fullmatch(_PARTS, text)
    assert parts  # every part may be empty
    scheme, authority, path, query, fragment = parts.groups("")
    user, at, host = authority.rpartition("@")
    address = re.fullmatch(f"(?s){_HOST}", host)
    assert address
    hostname, port = address.groups("")
    if flaw := _flaw(text, hostname, port) or _bad_escape(f"{authority}/{path}#{fragment}"):
        raise ValueError(f'parse "{text}": {flaw}')
    hostname = hostname.removeprefix("[").removesuffix("]")
    return Url(scheme.lower(), user if at else None, host, hostname, port, path, query, fragment)


def parse_request_url(text: str) -> Url:
    """Like `parse_url`, but takes only an absolute URL or an absolute path."""
    url = parse_url(text)
    if not url.scheme and not text.startswith("/") and text != "*":
        raise ValueError(f'parse "{text}": {"invalid URI for request" if text else "empty url"}')
    return url


def _flaw(text: str, hostname: str, port: str) -> str | None:
    if re.search(r"[\x00-\x1f\x7f]", text):
        return "net/url: invalid control character in URL"
    if text.startswith(":"):
        return "missing protocol scheme"
    if hostname.startswith("[") and not hostname.endswith("]"):
        return "missing ']' in host"
    if not re.fullmatch("[0-9]*", port):
        return f'invalid port ":{port}" after host'
    found = re.search(r"[ \\^`{|}]", hostname)
    return found and f'invalid character "{found[0]}" in host name'


def _bad_escape(text: str) -> str | None:
    found = re.search("%(?![0-9A-Fa-f]{2})[^#]{0,2}", text)
    return found and f'invalid URL escape "{found[0]}"'
