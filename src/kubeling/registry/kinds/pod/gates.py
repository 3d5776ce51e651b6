"""The fields of a pod whose feature gates are off by default. They are dropped without a word."""

from typing import Any

from kubeling.machinery.objects import Object, updated
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.kinds.pod.containers import CONTAINER_LISTS
from kubeling.rules.pods import is_sidecar

_Tree = dict[str, "_Tree | None"]
"""Leads through structs and their lists to the fields to drop, which are marked by None."""

_CONTAINER: _Tree = {
    "restartPolicyRules": None,
    "env": {"valueFrom": {"fileKeyRef": None}},
    "lifecycle": {"stopSignal": None},
}
_SPEC: _Tree = {
    "hostnameOverride": None,
    "volumes": {
        "projected": {"sources": {"clusterTrustBundle": None, "podCertificate": None}},
    },
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "ephemeralContainers": _CONTAINER,
}
_CONTAINER_STATUS: _Tree = {"allocatedResourcesStatus": None}
_STATUS: _Tree = {
    "extendedResourceClaimStatus": None,
    "containerStatuses": _CONTAINER_STATUS,
    "initContainerStatuses": _CONTAINER_STATUS,
    "ephemeralContainerStatuses": _CONTAINER_STATUS,
}


def _pruned(value: Any, tree: _Tree) -> Any:
    if isinstance(value, list):
        items = [_pruned(item, tree) for item in value]
        return value if items == value else items
    for name, below in tree.items():
        if (part := value.get(name)) is None:
            continue
        rest = None if below is None else _pruned(part, below)
        if rest is None or (name == "lifecycle" and part and not rest):
            value = {key: kept for key, kept in value.items() if key != name}
        elif rest is not part:
            value = value | {name: rest}
    return value


@once_per_value
def ungated_spec(spec: Object) -> Object:
    pruned: Object = _pruned(spec, _SPEC)
    images = {volume["name"] for volume in spec.get("volumes", ()) if "image" in volume}
    for field in CONTAINER_LISTS:
        before = pruned.get(field) or []
        if (after := [_ungated_container(each, field, images) for each in before]) != before:
            pruned = pruned | {field: after}
    return updated(pruned, volumes=_without(images, pruned["volumes"])) if images else pruned


def _ungated_container(container: Object, field: str, images: set[str]) -> Object:
    """Only a sidecar has a restart policy of its own. Image volumes take their mounts with them."""
    if field != "initContainers" or not is_sidecar(container):
        container = _pruned(container, {"restartPolicy": None})
    if images:
        return updated(container, volumeMounts=_without(images, container.get("volumeMounts", [])))
    return container


def _without(names: set[str], items: list[Object]) -> list[Object] | None:
    return [item for item in items if item["name"] not in names] or None


def ungated_status(status: Object) -> Object:
    pruned: Object = _pruned(status, _STATUS)
    return pruned
