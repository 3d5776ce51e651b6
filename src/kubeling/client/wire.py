"""How a request names an object over HTTP, and how a reply refuses it."""

import contextlib
from urllib.parse import quote

import msgspec

from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Key
from kubeling.machinery.resources import Resource, group_version_path


def path_of(resource: Resource, key: Key, subresource: str = "") -> str:
    namespace, name = key
    scope = ("namespaces", namespace) if namespace else ()
    segments = filter(None, (*scope, resource.plural, name, subresource))
    return "/".join(
        [group_version_path(resource.api_version), *(quote(s, safe="") for s in segments)]
    )


def refusal_in(code: int, body: bytes) -> ApiError:
    with contextlib.suppress(ValueError):
        return ApiError.from_status(msgspec.json.decode(body, type=dict))
    reason = {404: "NotFound", 503: "ServiceUnavailable"}.get(code, "")
    return ApiError.from_status(
        {"code": code, "reason": reason, "message": body.decode(errors="replace")}
    )
