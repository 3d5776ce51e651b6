"""Chooses the form of a reply from the Accept header, and writes it."""

from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from kubeling.apiserver.bodies import JSON, YAML
from kubeling.model.errors import ApiError, NotAcceptable
from kubeling.transport.messages import HttpResponse

_META_VERSIONS = ("v1", "v1beta1")


class Form(NamedTuple):
    media: str = JSON
    as_kind: str = ""
    """`Table`, or empty for the object itself."""
    as_version: str = ""


@lru_cache(maxsize=64)
def negotiate(accept: str) -> Form:
    for media, parameters in media_ranges(accept):
        media = JSON if media in ("*/*", "application/*") else media
        if media not in (JSON, YAML):
            continue
        if "as" not in parameters:
            return Form(media)
        known = parameters.get("g") == "meta.k8s.io" and parameters.get("v") in _META_VERSIONS
        if known and parameters["as"] == "Table":
            return Form(media, parameters["as"], f"meta.k8s.io/{parameters['v']}")
    raise NotAcceptable(f"only the following media types are accepted: {JSON}, {YAML}", {})


def media_ranges(accept: str) -> list[tuple[str, dict[str, str]]]:
    """The most wanted first."""
    ranges = []
    for clause in (accept or "*/*").split(","):
        media, *parameters = (part.strip() for part in clause.split(";"))
        ranges.append((media, {k: v for k, _, v in (p.partition("=") for p in parameters)}))
    return sorted(ranges, key=lambda each: each[1].get("q", "1"), reverse=True)


def reply(value: Any, status: int = 200, media: str = JSON) -> HttpResponse:
    if media == YAML:
        from kubeling.model.encoding.yaml_text import write_yaml

        return HttpResponse(status, write_yaml(value).encode(), YAML)
    return HttpResponse(status, msgspec.json.encode(value) + b"\n")


def text_reply(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(status, text.encode(), "text/plain; charset=utf-8")


def refusal(error: ApiError) -> HttpResponse:
    response = reply(error.status, error.code)
    if seconds := (error.details or {}).get("retryAfterSeconds"):
        response.headers.append(("Retry-After", str(seconds)))
    return response


def warning_header(text: str) -> tuple[str, str]:
    printable = "".join(char if char.isprintable() else " " for char in text[:4096])
    escaped = printable.replace("\\", "\\\\").replace('"', '\\"')
    return "Warning", f'299 - "{escaped}"'
