"""The documents that tell a client which groups, versions and resources are served."""

import base64
import hashlib
from collections.abc import Iterator

from kubeling.model.objects import Object, filled
from kubeling.registry.catalog import Catalog
from kubeling.registry.kind import Connection, Kind


def versions_by_group(kinds: Catalog) -> dict[str, list[str]]:
    groups: dict[str, dict[str, None]] = {}
    for kind in kinds:
        groups.setdefault(kind.resource.group, {})[kind.resource.version] = None
    return {group: list(versions) for group, versions in groups.items()}


def discovery_document(kinds: Catalog, parts: list[str], host: str) -> Object | None:
    """Takes the segments of a path under /api or /apis."""
    groups = versions_by_group(kinds)
    match parts:
        case ["api"]:
            addresses = [{"clientCIDR": "0.0.0.0/0", "serverAddress": host}]
            return {
                "kind": "APIVersions",
                "versions": ["v1"],
                "serverAddressByClientCIDRs": addresses,
            }
        case ["apis"]:
            listed = [_group(name, versions) for name, versions in groups.items() if name]
            return {"kind": "APIGroupList", "apiVersion": "v1", "groups": listed}
        case ["apis", group] if group and group in groups:
            return {"kind": "APIGroup", "apiVersion": "v1"} | _group(group, groups[group])
        case ["api", "v1"]:
            return _resource_list(kinds, "v1")
        case ["apis", group, version] if group and version in groups.get(group, ()):
            return {"apiVersion": "v1"} | _resource_list(kinds, f"{group}/{version}")
    return None


def _group(name: str, versions: list[str]) -> Object:
    listed = [{"groupVersion": f"{name}/{version}", "version": version} for version in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def _resource_list(kinds: Catalog, api_version: str) -> Object:
    served = (kind for kind in kinds if kind.resource.api_version == api_version)
    resources = sorted((r for kind in served for r in _resources(kind)), key=lambda r: r["name"])
    return {"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}


def _resources(kind: Kind) -> Iterator[Object]:
    resource = kind.resource
    common = {"singularName": "", "namespaced": resource.namespaced, "kind": resource.kind}
    yield filled(
        common | {"name": resource.plural, "singularName": kind.singular, "verbs": kind.verbs},
        shortNames=kind.short_names or None,
        categories=kind.categories or None,
        storageVersionHash=None if kind.answer else _storage_hash(kind),
    )
    for subresource in kind.subresources:
        entry = common | {
            "name": f"{resource.plural}/{subresource.name}",
            "verbs": subresource.verbs,
        }
        if isinstance(subresource, Connection):
            entry["kind"] = subresource.kind
        elif subresource.body:
            body = subresource.body.resource
            entry["kind"] = body.kind
            if body.api_version != resource.api_version:
                entry |= {"group": body.group, "version": body.version}
        yield entry


def _storage_hash(kind: Kind) -> str:
    resource = kind.resource
    digest = hashlib.sha256(f"{resource.group}/{resource.version}/{resource.kind}".encode())
    return base64.b64encode(digest.digest()[:8]).decode()
