"""Chooses the form of a reply from the Accept header, and writes it.

The header picks an encoding, and may also ask for another shape: `kubectl get` sends
`application/json;as=Table;v=v1;g=meta.k8s.io`, and gets rows instead of objects.

Upstream: NegotiateOutputMediaType, in
staging/src/k8s.io/apiserver/pkg/endpoints/handlers/negotiation.
Differs: a reply is protobuf only if the client accepts neither JSON nor YAML.
"""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from kubeling.apiserver.bodies import JSON, PROTOBUF, YAML
from kubeling.machinery.errors import ApiError, NotAcceptable
from kubeling.transport.messages import HttpRequest, HttpResponse

_LONGEST_ACCEPT = 8192
"""The rest is ignored. Even a refusal reads this header, and a megabyte of it takes seconds."""
_META_VERSIONS = ("v1", "v1beta1")
_TRANSFORMATIONS = ("Table", "PartialObjectMetadata", "PartialObjectMetadataList")
_READ_BY_PEOPLE = ("curl", "Wget", "Mozilla")
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_CHUNK_BYTES = 256 * 1024

Chunks = AsyncGenerator[bytes, None]
"""The body of a reply that streams."""


class Form(NamedTuple):
    """The encoding and the shape that a client is to get."""

    media: str = JSON
    as_kind: str = ""
    """One of the transformations, or empty for the object itself."""
    as_version: str = ""


@lru_cache(maxsize=64)
def negotiate(accept: str, *, transforms: bool = True, protobuf: bool = False) -> Form:
    """The best form on offer, or 406. Protobuf comes last, since JSON is far quicker to write."""
    offered = (JSON, YAML, PROTOBUF) if protobuf else (JSON, YAML)
    for media, parameters in sorted(media_ranges(accept), key=lambda each: each[0] == PROTOBUF):
        if media not in offered or (media, parameters.get("as")) == (PROTOBUF, "Table"):
            continue
        if "as" not in parameters:
            return Form(media)
        known = parameters.get("g") == "meta.k8s.io" and parameters.get("v") in _META_VERSIONS
        if transforms and known and parameters["as"] in _TRANSFORMATIONS:
            return Form(media, parameters["as"], f"meta.k8s.io/{parameters['v']}")
    raise NotAcceptable(f"only the following media types are accepted: {', '.join(offered)}")


def media_ranges(accept: str) -> list[tuple[str, dict[str, str]]]:
    """The media types of an Accept header with their parameters, the most wanted first."""
    ranges = []
    for clause in (accept[:_LONGEST_ACCEPT] or "*/*").split(","):
        media, *parameters = (part.strip() for part in clause.split(";"))
        media = JSON if media in ("*/*", "application/*") else media
        pairs = (parameter.partition("=") for parameter in parameters)
        ranges.append((media, {name: value for name, _, value in pairs}))
    return sorted(ranges, key=lambda each: -_quality(each[1]))


def _quality(parameters: dict[str, str]) -> float:
    try:
        return float(parameters.get("q", 1))
    except ValueError:
        return 0


def reply(http: HttpRequest, value: Any, status: int = 200) -> HttpResponse:
    """Writes a value in JSON, unless the client would rather have YAML."""
    if wants_yaml(http):
        from kubeling.machinery.encoding.yaml_text import write_yaml

        return HttpResponse(status, write_yaml(value).encode(), YAML)
    body = msgspec.json.encode(value)
    if wants_indents(http):
        return HttpResponse(status, msgspec.json.format(body, indent=2))
    return HttpResponse(status, body + b"\n")


async def reply_in_protobuf(value: Any, status: int = 200) -> HttpResponse:
    from kubeling.machinery.encoding.protobuf_writing import write_protobuf

    # A long list takes seconds. Stored objects never change, so a thread may read them.
    return HttpResponse(status, await asyncio.to_thread(write_protobuf, value), PROTOBUF)


def reply_in_any_encoding(http: HttpRequest, value: Any, status: int = 200) -> HttpResponse:
    """For a short value of a built-in type, such as a Status or a document of discovery."""
    if not wants_only_protobuf(http):
        return reply(http, value, status)
    from kubeling.machinery.encoding.protobuf_writing import write_protobuf

    return HttpResponse(status, write_protobuf(value), PROTOBUF)


def wants_only_protobuf(http: HttpRequest) -> bool:
    """A range that asks for another shape, such as a table, says nothing about plain values."""
    accept = http.header("accept")
    if PROTOBUF not in accept:
        return False
    ranges = media_ranges(accept)
    if any(media in (JSON, YAML) for media, _ in ranges):
        return False
    return any(media == PROTOBUF and "as" not in parameters for media, parameters in ranges)


def wants_yaml(http: HttpRequest) -> bool:
    accept = http.header("accept")
    if YAML not in accept:
        return False
    return next((each for each, _ in media_ranges(accept) if each in (JSON, YAML)), JSON) == YAML


def wants_indents(http: HttpRequest) -> bool:
    pretty = http.parameter("pretty")
    return pretty in _TRUE or (not pretty and http.header("user-agent").startswith(_READ_BY_PEOPLE))


def text_reply(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(status, text.encode(), "text/plain; charset=utf-8")


def page_not_found() -> HttpResponse:
    """The plain 404 for a path that nothing serves. Clients tell it from a missing object."""
    return text_reply("404 page not found\n", 404)


def refusal(http: HttpRequest, error: ApiError) -> HttpResponse:
    """Writes an error as a Status."""
    try:
        response = reply_in_any_encoding(http, error.status, error.code)
    except (AttributeError, TypeError, ValueError):  # a webhook's details may fit no Status
        response = reply_in_any_encoding(http, error.status | {"details": None}, error.code)
    if seconds := (error.details or {}).get("retryAfterSeconds"):
        response.headers.append(("Retry-After", str(seconds)))
    return response


def warning_header(text: str) -> tuple[str, str]:
    printable = "".join(char if char.isprintable() else " " for char in text[:4096])
    escaped = printable.replace("\\", "\\\\").replace('"', '\\"')
    return "Warning", f'299 - "{escaped}"'


def in_chunks(parts: Iterable[bytes], gap: bytes = b"") -> Iterator[bytes]:
    """Joins the parts into chunks, taking no more of them than the next chunk needs.

    To encode and encrypt a long reply all at once would hold up every other request.
    """
    held: list[bytes] = []
    size = 0
    for part in parts:
        held.append(part)
        if (size := size + len(part)) >= _CHUNK_BYTES:
            held, size = [gap.join(held)], 0
            yield held.pop()  # a reader may stall here, so only one copy is kept
    if held:
        yield gap.join(held)


class HashedDocument(NamedTuple):
    """A document that seldom changes. A client that has its hash gets 304 instead."""

    body: bytes
    digest: str

    @staticmethod
    def of(body: bytes) -> "HashedDocument":
        return HashedDocument(body, hashlib.sha512(body).hexdigest().upper())

    def reply(self, http: HttpRequest, media: str, caching: str = "") -> HttpResponse:
        tag = f'"{self.digest}"'
        headers = [("Etag", tag), ("Vary", "Accept")]
        if caching:
            headers.append(("Cache-Control", caching))
        if tag in http.header("if-none-match"):
            return HttpResponse(304, b"", media, headers)
        return HttpResponse(200, self.body, media, headers)
