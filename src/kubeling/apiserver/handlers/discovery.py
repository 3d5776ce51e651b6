"""The documents that tell a client which groups, versions and resources are served.

kubectl knows no URL for `deploy`. It reads /api and /apis, then the resources of each version, and
takes the first with that name. So the order of the groups matters, and APIServices set it.

Upstream: the handlers in staging/src/k8s.io/apiserver/pkg/endpoints/discovery, and apisHandler, in
staging/src/k8s.io/kube-aggregator/pkg/apiserver/handler_apis.go.
"""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Object, filled, text_at
from kubeling.machinery.resources import API_SERVICES
from kubeling.registry.aggregator.delegation import (
    advice_on,
    api_version_of,
    is_delegated,
    is_pretended,
)
from kubeling.registry.kinds.apiregistration.local import local_spec
from kubeling.registry.rest.catalog import version_rank
from kubeling.registry.rest.kind import Kind, StreamSubresource
from kubeling.registry.rest.registry import Registry


class Version(NamedTuple):
    """One version of a group, whether it is served here or by an extension server."""

    spec: Object
    """The spec of its APIService."""
    kinds: tuple[Kind, ...] = ()
    """Empty unless it is served here."""
    available: bool = True
    has_server: bool = False
    """Whether an extension server has it. One that is only pretended has no resources."""
    advice: str = ""
    """What to tell a client, if it is unavailable only because its server is simulated."""

    @property
    def group(self) -> str:
        return text_at(self.spec, "group")

    @property
    def api_version(self) -> str:
        return api_version_of(self.spec)


def served_versions(registry: Registry) -> list[Version]:
    """All versions, by their APIServices' priorities, in which order clients resolve a name."""
    local: dict[str, list[Kind]] = {}
    for kind in registry.kinds:
        local.setdefault(kind.resource.api_version, []).append(kind)
    versions = {name: Version(local_spec(name), tuple(kinds)) for name, kinds in local.items()}
    for service in registry.table(API_SERVICES).named().values():
        spec = service["spec"]
        name = api_version_of(spec)
        if is_delegated(service) and not is_pretended(service):
            available = condition_holds(service, "Available")
            versions[name] = Version(spec, (), available, True, advice_on(service))
        elif name in versions:
            versions[name] = versions[name]._replace(spec=spec)
        elif is_delegated(service):
            versions[name] = Version(spec)
    priority: dict[str, int] = {}
    for each in versions.values():
        priority[each.group] = max(priority.get(each.group, 0), each.spec["groupPriorityMinimum"])
    return sorted(versions.values(), key=lambda v: (-priority[v.group], v.group, _rank(v.spec)))


def by_group(versions: Sequence[Version]) -> dict[str, list[Version]]:
    return {name: list(each) for name, each in groupby(versions, lambda version: version.group)}


def discovery_document(registry: Registry, parts: list[str]) -> Object | None:
    """The document at a path under /api or /apis, given as its segments, if there is one."""
    groups = by_group(served_versions(registry))
    match parts:
        case ["api"]:
            address = "{}:{}".format(*registry.addresses.listening)
            cidrs = [{"clientCIDR": "0.0.0.0/0", "serverAddress": address}]
            return {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": cidrs}
        case ["apis"]:
            listed = [_group(versions) for name, versions in groups.items() if name]
            return {"kind": "APIGroupList", "apiVersion": "v1", "groups": listed}
        case ["apis", group] if group and group in groups:
            return {"kind": "APIGroup", "apiVersion": "v1"} | _group(groups[group])
        case ["api", "v1"]:
            return _resource_list(groups[""][0])
        case ["apis", group, name] if group:
            for version in groups.get(group, ()):
                if version.spec["version"] == name:
                    return {"apiVersion": "v1"} | _resource_list(version)
    return None


@lru_cache(maxsize=256)
def resources_of(kinds: tuple[Kind, ...]) -> list[Object]:
    """The entries of an APIResourceList for the kinds of one version."""
    ordered = sorted(kinds, key=lambda kind: kind.resource.plural)
    return [resource for kind in ordered for resource in _resources(kind)]


def _rank(spec: Object) -> tuple[object, ...]:
    return -spec["versionPriority"], version_rank(spec["version"])


def _group(versions: list[Version]) -> Object:
    listed = [{"groupVersion": v.api_version, "version": v.spec["version"]} for v in versions]
    return {"name": versions[0].group, "versions": listed, "preferredVersion": listed[0]}


def _resource_list(version: Version) -> Object:
    resources = resources_of(version.kinds)
    return {"kind": "APIResourceList", "groupVersion": version.api_version, "resources": resources}


def _resources(kind: Kind) -> Iterator[Object]:
    resource = kind.resource
    common = {"singularName": "", "namespaced": resource.namespaced, "kind": resource.kind}
    yield filled(
        common | {"name": resource.plural, "singularName": kind.singular, "verbs": kind.verbs},
        shortNames=kind.short_names or None,
        categories=kind.categories or None,
        storageVersionHash=_storage_hash(kind) if "watch" in kind.verbs else None,
    )
    subresources = kind.subresources
    if kind.built_in:
        subresources = sorted(subresources, key=lambda each: each.name)
    for each in subresources:
        entry = common | {"name": f"{resource.plural}/{each.name}", "verbs": each.verbs}
        if isinstance(each, StreamSubresource):
            entry["kind"] = each.kind
        elif each.body:
            body = each.body.resource
            entry["kind"] = body.kind
            if body.api_version != resource.api_version:
                entry |= {"group": body.group, "version": body.version}
        yield entry


def _storage_hash(kind: Kind) -> str:
    resource = kind.resource
    digest = hashlib.sha256(f"{resource.group}/{resource.version}/{resource.kind}".encode())
    return base64.b64encode(digest.digest()[:8]).decode()
