"""Chooses the form of a reply from the Accept header, and writes it."""

import asyncio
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


class Form(NamedTuple):
    media: str = JSON
    as_kind: str = ""
    """One of the transformations, or empty for the object itself."""
    as_version: str = ""


@lru_cache(maxsize=64)
def negotiate(accept: str, *, transforms: bool = True, protobuf: bool = False) -> Form:
    """Protobuf is the last resort, since JSON is far quicker for us to write."""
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
    """The most wanted first."""
    ranges = []
    for clause in (accept[:_LONGEST_ACCEPT] or "*/*").split(","):
        media, *parameters = (part.strip() for part in clause.split(";"))
        media = JSON if media in ("*/*", "application/*") else media
        ranges.append((media, {k: v for k, _, v in (p.partition("=") for p in parameters)}))
    return sorted(ranges, key=lambda each: -_quality(each[1]))


def _quality(parameters: dict[str, str]) -> float:
    try:
        return float(parameters.get("q", 1))
    except ValueError:
        return 0


def reply(http: HttpRequest, value: Any, status: int = 200) -> HttpResponse:
    """In JSON, unless the client would rather have YAML."""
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


def wants_yaml(http: HttpRequest) -> bool:
    return YAML in (accept := http.header("accept")) and _media(accept) == YAML


def wants_indents(http: HttpRequest) -> bool:
    pretty = http.parameter("pretty")
    return pretty in _TRUE or (not pretty and http.header("user-agent").startswith(_READ_BY_PEOPLE))


def _media(accept: str) -> str:
    return next((media for media, _ in media_ranges(accept) if media in (JSON, YAML)), JSON)


def text_reply(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(status, text.encode(), "text/plain; charset=utf-8")


def page_not_found() -> HttpResponse:
    """For a path that nothing has a claim to. Clients tell it from a missing object."""
    return text_reply("404 page not found\n", 404)


def refusal(http: HttpRequest, error: ApiError) -> HttpResponse:
    response = reply(http, error.status, error.code)
    if seconds := (error.details or {}).get("retryAfterSeconds"):
        response.headers.append(("Retry-After", str(seconds)))
    return response


def warning_header(text: str) -> tuple[str, str]:
    printable = "".join(char if char.isprintable() else " " for char in text[:4096])
    escaped = printable.replace("\\", "\\\\").replace('"', '\\"')
    return "Warning", f'299 - "{escaped}"'
