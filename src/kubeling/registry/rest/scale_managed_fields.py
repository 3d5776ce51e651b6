"""Who owns the replicas, seen through the `scale` subresource.

A Scale is not stored, so it has no managers of its own. For a write it is lent those who own the
object's replicas; the write then settles ownership as on any object, and the outcome is carried
back. So `kubectl scale` and an applier of the Deployment contend for the same field.

Upstream: ScaleHandler, in staging/src/k8s.io/apimachinery/pkg/util/managedfields/scalehandler.go.
"""

from kubeling.machinery.errors import BadRequest
from kubeling.machinery.managed_fields.sets import difference, intersection, only
from kubeling.machinery.objects import Object, dig, updated, with_metadata, with_spec
from kubeling.machinery.resources import SCALE
from kubeling.registry.rest import managed_fields
from kubeling.registry.rest.kind import Request, View
from kubeling.registry.rest.managed_fields import Entries, by_manager, entries_of, identity

_REPLICAS = only(("spec", "replicas"))
_UNSET = -(2**31)
"""Stands for replicas that a custom object lacks, so that no patch scales it to zero unasked."""


def scale_of(request: Request, view: View, obj: Object) -> Object:
    """The object's Scale, with managers."""
    paths = request.kind.replicas_paths()
    entries = [
        entry | {"apiVersion": SCALE.api_version, "fieldsV1": _REPLICAS}
        for entry in by_manager(entries_of(obj)).values()
        if (path := paths.get(entry["apiVersion"])) and intersection(only(path), entry["fieldsV1"])
    ]
    scale = with_metadata(view.show(obj), managedFields=entries or None)
    is_set = dig(obj, *paths[request.resource.api_version]) is not None
    return scale if is_set else with_spec(scale, replicas=_UNSET)


def carried_back(request: Request, obj: Object, scale: Object) -> Entries:
    """The object's entries, given its Scale as the write left it."""
    paths, version = request.kind.replicas_paths(), request.resource.api_version
    if scale["spec"].get("replicas") == _UNSET:
        raise BadRequest(f'the spec replicas field ".{".".join(paths[version])}" cannot be empty')
    owners = {identity(e): e for e in entries_of(scale) if intersection(_REPLICAS, e["fieldsV1"])}
    entries = {}
    for entry in by_manager(entries_of(obj)).values():
        if (path := paths.get(entry["apiVersion"])) is None:
            continue  # its version is gone
        rest = difference(entry["fieldsV1"], only(path)) if path else entry["fieldsV1"]
        if rest is entry["fieldsV1"] or owners.pop(identity(entry), None) is not None:
            entries[identity(entry)] = entry
        elif rest:
            entries[identity(entry)] = entry | {"fieldsV1": rest}
    for who, owner in owners.items():
        # As in Kubernetes, a new owner is recorded without a time.
        time = entries[who].get("time") if who in entries else None
        entries[who] = updated(owner, apiVersion=version, fieldsV1=only(paths[version]), time=time)
    return managed_fields.in_order(list(entries.values()))
