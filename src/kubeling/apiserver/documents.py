"""Documents that seldom change, and that a client need not fetch again while it has their hash."""

import hashlib
from typing import NamedTuple

from kubeling.transport.messages import HttpRequest, HttpResponse


class HashedDocument(NamedTuple):
    body: bytes
    digest: str

    @staticmethod
    def of(body: bytes) -> "HashedDocument":
        return HashedDocument(body, hashlib.sha512(body).hexdigest().upper())

    def reply(self, http: HttpRequest, media: str, caching: str = "") -> HttpResponse:
        tag = f'"{self.digest}"'
        headers = [("Etag", tag), ("Vary", "Accept")]
        headers += [("Cache-Control", caching)] if caching else []
        if tag in http.header("if-none-match"):
            return HttpResponse(304, b"", media, headers)
        return HttpResponse(200, self.body, media, headers)
