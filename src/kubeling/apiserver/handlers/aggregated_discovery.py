"""All of discovery in one document, which saves a client a request for each group.

It is served at /api and /apis to a client whose Accept header asks for it. An extension server that
is down does not fail the document: its version is marked as Stale.

Upstream: ResourceManager, in staging/src/k8s.io/apiserver/pkg/endpoints/discovery/aggregated.
"""

import msgspec

from kubeling.apiserver.bodies import JSON, PROTOBUF
from kubeling.apiserver.call import Call
from kubeling.apiserver.handlers.discovery import Version, by_group, resources_of, served_versions
from kubeling.apiserver.replies import HashedDocument, media_ranges
from kubeling.machinery.objects import Object, filled
from kubeling.registry.rest.registry import Registry
from kubeling.transport.messages import HttpRequest, HttpResponse

_FORM = {"g": "apidiscovery.k8s.io", "v": "v2", "as": "APIGroupDiscoveryList"}
_PARAMETERS = ";".join(f"{name}={value}" for name, value in _FORM.items())


def wants_aggregated(http: HttpRequest) -> bool:
    return bool(_aggregated_media(http))


def _aggregated_media(http: HttpRequest) -> str:
    """Empty for a client that would rather have the plain documents."""
    offers = [
        (media, "as" in parameters)
        for media, parameters in media_ranges(http.header("accept"))
        if media in (JSON, PROTOBUF)
        and (_FORM.items() <= parameters.items() or "as" not in parameters)
    ]
    if not offers or not offers[0][1]:
        return ""
    return JSON if (JSON, True) in offers else PROTOBUF


def serve_aggregated(call: Call, *, core: bool) -> HttpResponse:
    served = served_versions(call.registry)
    if not core:  # `kubectl top` gives up on a stale version, and would never see its 503
        call.warnings += [version.advice for version in served if version.advice]
    groups = [
        {
            "metadata": filled({}, name=name or None),
            "versions": [_version(call.registry, version) for version in versions],
        }
        for name, versions in by_group(served).items()
        if core == (not name)
    ]
    type_meta = {"kind": _FORM["as"], "apiVersion": f"{_FORM['g']}/{_FORM['v']}"}
    document, media = type_meta | {"metadata": {}, "items": groups}, _aggregated_media(call.http)
    if media == PROTOBUF:
        from kubeling.machinery.encoding.protobuf_writing import write_protobuf

        body = write_protobuf(document)
    else:
        body = msgspec.json.encode(document) + b"\n"
    return HashedDocument.of(body).reply(call.http, f"{media};{_PARAMETERS}", "public")


def _version(registry: Registry, version: Version) -> Object:
    listed: list[Object] | None = resources_of(version.kinds)
    if version.has_server:
        listed = registry.extension_resources.get(version.api_version)
    # Built-in kinds leave their own group and version unsaid.
    built_in = version.kinds and version.kinds[0].built_in
    home = ("", "") if built_in else (version.group, version.spec["version"])
    return filled(
        {"version": version.spec["version"]},
        resources=_nested(listed or [], *home) or None,
        freshness="Current" if version.available and listed is not None else "Stale",
    )


def _nested(listed: list[Object], group: str, version: str) -> list[Object]:
    """Turns an APIResourceList, where `pods/log` stands beside `pods`, into the nested form."""
    resources: dict[str, Object] = {}
    for entry in listed:
        name, _, subresource = entry["name"].partition("/")
        scope = "Namespaced" if entry["namespaced"] else "Cluster"
        blank = {"resource": name, "scope": scope, "singularResource": "", "verbs": []}
        resource = resources.setdefault(name, blank)
        kind = {"group": entry.get("group", group), "version": entry.get("version", version)}
        served = {"responseKind": kind | {"kind": entry["kind"]}, "verbs": entry["verbs"]}
        if subresource:
            resource.setdefault("subresources", []).append({"subresource": subresource} | served)
        else:
            resource |= filled(
                served,
                singularResource=entry["singularName"],
                shortNames=entry.get("shortNames"),
                categories=entry.get("categories"),
            )
    return list(resources.values())
