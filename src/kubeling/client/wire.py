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
    quoted = (quote(each, safe="") for each in segments)
    return "/".join([group_version_path(resource.api_version), *quoted])


def refusal_in(code: int, body: bytes) -> ApiError:
    """The error that a reply stands for. Its body is a Status, unless a proxy has answered."""
    with contextlib.suppress(ValueError):
        return ApiError.from_status(msgspec.json.decode(body, type=dict))
    reason = {404: "NotFound", 503: "ServiceUnavailable"}.get(code, "")
    message = body.decode(errors="replace")
    return ApiError.from_status({"code": code, "reason": reason, "message": message})
