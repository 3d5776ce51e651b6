"""The paths that name no resource: health, version, metrics, discovery and OpenAPI.

Most servers are asked for only some of them, so the larger modules are imported on first use.

Upstream: Index, Version and the other routes in staging/src/k8s.io/apiserver/pkg/server/routes.
"""

import platform

import msgspec

from kubeling.apiserver.call import Call
from kubeling.apiserver.handlers.aggregated_discovery import serve_aggregated, wants_aggregated
from kubeling.apiserver.handlers.discovery import discovery_document, served_versions
from kubeling.apiserver.handlers.health import PROBES, serve_health
from kubeling.apiserver.replies import negotiate, page_not_found, reply, reply_in_any_encoding
from kubeling.machinery import errors
from kubeling.machinery.machine import architecture, operating_system
from kubeling.machinery.objects import Object
from kubeling.machinery.release import Release
from kubeling.machinery.resources import group_version_path
from kubeling.registry.auth.openid import OPENID_PATHS, openid_document
from kubeling.registry.rest.registry import Registry
from kubeling.rules.joining import KEYS_PATH, NODE_VIEW
from kubeling.transport.messages import HttpResponse

_FIXED_PATHS = (
    *("/api", "/apis", "/metrics", "/metrics/slis"),
    *("/openapi/v2", "/openapi/v3", "/version"),
)


async def serve_path(call: Call) -> HttpResponse:
    path = call.attributes.path.rstrip("/")
    parts = path.split("/")[1:]
    if parts and parts[0] in PROBES:
        return await serve_health(call, parts[0], "/".join(parts[1:]))
    if f"{path}/".startswith(f"{NODE_VIEW}/"):
        from kubeling.apiserver.handlers.joining import serve_node_view

        return await serve_node_view(call)
    if path == KEYS_PATH:
        from kubeling.apiserver.handlers.joining import serve_keys

        return serve_keys(call)
    response = _openid(call, path) if path in OPENID_PATHS else await _document(call, parts)
    verb = call.attributes.verb
    is_allowed = verb == "get" or (verb == "head" and _serves_head(call.registry, path))
    if response.status != 404 and not is_allowed:
        raise errors.method_not_allowed()
    return response


def _serves_head(registry: Registry, path: str) -> bool:
    """In Kubernetes the paths that kube-apiserver itself declares take GET alone."""
    built_in = {group_version_path(each.api_version) for each in registry.kinds.built_in_resources}
    return path not in {"/api", "/version", *OPENID_PATHS, *built_in}


def is_unknown_group(registry: Registry, group: str) -> bool:
    return all(version.group != group for version in served_versions(registry))


async def _document(call: Call, parts: list[str]) -> HttpResponse:
    match parts:
        case []:
            return reply(call.http, {"paths": _index(call.registry)})
        case ["version"]:
            return reply(call.http, _version(call.registry.release))
        case ["metrics"]:
            from kubeling.apiserver.handlers.metrics import serve_metrics

            return await serve_metrics(call)
        case ["metrics", "slis"]:
            from kubeling.apiserver.handlers.metrics import serve_slis

            return await serve_slis(call)
        case ["kubeling", "history"]:
            from kubeling.apiserver.handlers.history import serve_history

            return serve_history(call)
        case ["openapi", *rest]:
            from kubeling.apiserver.handlers.openapi import serve_openapi

            return await serve_openapi(call, rest)
        case ["api" | "apis" as root] if wants_aggregated(call.http):
            return serve_aggregated(call, core=root == "api")
        case ["api" | "apis", *_]:
            return _discovery(call, parts)
    return page_not_found()


def _discovery(call: Call, parts: list[str]) -> HttpResponse:
    if document := discovery_document(call.registry, parts):
        negotiate(call.http.header("accept"), transforms=False, protobuf=True)
        return reply_in_any_encoding(call.http, document)
    if parts[0] == "apis" and is_unknown_group(call.registry, parts[1]):
        return page_not_found()
    raise errors.no_such_path()


def _openid(call: Call, path: str) -> HttpResponse:
    document, media = openid_document(call.registry, path)
    caching = ("Cache-Control", "public, max-age=3600")
    return HttpResponse(200, msgspec.json.encode(document), media, [caching])


def _index(registry: Registry) -> list[str]:
    paths = {*_FIXED_PATHS, *OPENID_PATHS}
    for version in served_versions(registry):
        path = group_version_path(version.api_version)
        paths |= {path, path.rpartition("/")[0]}
    for probe, checks in PROBES.items():
        paths |= {f"/{probe}", *(f"/{probe}/{name}" for name in checks)}
    return sorted(paths)


def _version(release: Release) -> Object:
    return {
        "major": "1",
        "minor": str(release.minor),
        "emulationMajor": "1",
        "emulationMinor": str(release.minor),
        "minCompatibilityMajor": "1",
        "minCompatibilityMinor": str(release.minor - 1),
        "gitVersion": release.git_version,
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": f"{operating_system()}/{architecture()}",
    }
