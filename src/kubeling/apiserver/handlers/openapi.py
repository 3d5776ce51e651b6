"""The paths under /openapi.

The v3 index links to each document with its hash, so a client may keep that one for ever. A link
with an outdated hash is redirected to the current one.

Upstream: OpenAPI, in staging/src/k8s.io/apiserver/pkg/server/routes/openapi.go.
"""

import asyncio

from kubeling.apiserver.bodies import JSON
from kubeling.apiserver.call import Call
from kubeling.apiserver.handlers.discovery import served_versions
from kubeling.apiserver.openapi import v2, v3
from kubeling.apiserver.replies import media_ranges, page_not_found, reply
from kubeling.machinery import errors
from kubeling.machinery.resources import group_version_path
from kubeling.transport.messages import HttpResponse

_PROTOBUF = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
_OLDER_PROTOBUF = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"


async def serve_openapi(call: Call, parts: list[str]) -> HttpResponse:
    match parts:
        case ["v2"]:
            return await _v2(call)
        case ["v3"]:
            return await _v3_index(call)
        case ["v3", "api", version]:
            return _v3(call, version)
        case ["v3", "apis", group, version]:
            return _v3(call, f"{group}/{version}")
    return page_not_found()


async def _v2(call: Call) -> HttpResponse:
    as_protobuf = _choose(call, _PROTOBUF, _OLDER_PROTOBUF) != JSON
    document = await v2.document_of(call.registry.release, tuple(call.registry.kinds), as_protobuf)
    return document.reply(call.http, _PROTOBUF if as_protobuf else JSON)


async def _v3_index(call: Call) -> HttpResponse:
    release = call.registry.release
    paths = {}
    for version in list(served_versions(call.registry)):
        await asyncio.sleep(0)  # a digest takes a whole document
        if version.kinds or (version.has_server and version.available):
            path = group_version_path(version.api_version)
            query = f"?hash={v3.digest_of(release, version.kinds)}" if version.kinds else ""
            paths[path[1:]] = {"serverRelativeURL": f"/openapi/v3{path}{query}"}
    return reply(call.http, {"paths": paths})


def _v3(call: Call, api_version: str) -> HttpResponse:
    kinds = tuple(k for k in call.registry.kinds if k.resource.api_version == api_version)
    if not kinds:
        raise errors.no_such_path()
    _choose(call)
    document, asked = v3.document_of(call.registry.release, kinds), call.http.parameter("hash")
    if asked and asked != document.digest:
        location = f"/openapi/v3{group_version_path(api_version)}?hash={document.digest}"
        return HttpResponse(301, headers=[("Location", location)])
    return document.reply(call.http, JSON, "public, immutable" if asked else "")


def _choose(call: Call, *others: str) -> str:
    for media, _ in media_ranges(call.http.header("accept")):
        if media == JSON or media in others:
            return media
    raise errors.NotAcceptable(f"only {', '.join((JSON, *others))} can be served here")
