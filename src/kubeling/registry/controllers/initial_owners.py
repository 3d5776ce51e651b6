"""The `managedFields` of the objects that a cluster starts with.

Those objects skip the write path, which would record their writer. But an object without entries
records no later writer either, and an apply to it conflicts with `before-first-apply`. So each gets
the entries that it would have if it had been created through the API, as it is in Kubernetes.

Upstream: none; its post-start hooks are ordinary clients.
"""

from collections.abc import Hashable

from kubeling.machinery.managed_fields import sets
from kubeling.machinery.managed_fields.comparing import compare, fields_in
from kubeling.machinery.managed_fields.sets import FieldSet
from kubeling.machinery.objects import Object, filled, labels_of
from kubeling.machinery.resources import API_SERVICES, FLOW_SCHEMAS, ROLES
from kubeling.machinery.schema.catalog import type_of
from kubeling.machinery.schema.decoding import zero_of
from kubeling.registry.rest.managed_fields import Entries

_WITHOUT_OWNER = ("ComponentStatus", "ServiceAccount")
_WRITERS = {FLOW_SCHEMAS.api_version: "api-priority-and-fairness-config-producer-v1"}
_FILLED_IN = {
    "Namespace": ("spec",),
    "Service": ("spec.clusterIPs", "spec.ipFamilies"),
    "ServiceCIDR": ("metadata.finalizers",),
}
"""By kind, what the server or a controller adds to the object that is sent, besides a status."""
_NUMEROUS = (ROLES.api_version, API_SERVICES.api_version)
"""Their objects have the same fields if they have the same keys and labels."""


class InitialOwners:
    """Works out the entries once for all objects of one shape, since the start waits for this."""

    def __init__(self, now: str) -> None:
        self._now = now
        self._by_shape: dict[Hashable, Entries] = {}

    def entries_for(self, obj: Object) -> Entries:
        if obj["kind"] in _WITHOUT_OWNER:
            return []
        if obj["apiVersion"] not in _NUMEROUS:
            return self._entries(obj)
        shape = (obj["kind"], *obj, *labels_of(obj), *obj.get("spec", ()))
        if shape not in self._by_shape:
            self._by_shape[shape] = self._entries(obj)
        return self._by_shape[shape]

    def _entries(self, obj: Object) -> Entries:
        schema = type_of(obj["apiVersion"], obj["kind"])
        metadata = {
            name: part
            for name, part in obj["metadata"].items()
            if name not in ("name", "namespace", "generation")
        }
        given, _ = compare(
            schema, {**zero_of(schema), "metadata": {}}, obj | {"metadata": metadata}
        )
        unsent = ("apiVersion", "kind", "status", *_FILLED_IN.get(obj["kind"], ()))
        created = sets.without_subtrees(given, unsent)
        if "aggregationRule" not in obj:
            writer = _WRITERS.get(obj["apiVersion"], "kube-apiserver")
            return [self._entry(obj, writer, "Update", created)]
        gathered = fields_in(schema, {"rules": obj["rules"]})
        return [
            self._entry(obj, "clusterrole-aggregation-controller", "Apply", gathered),
            self._entry(obj, "kube-apiserver", "Update", sets.difference(created, gathered)),
        ]

    def _entry(self, obj: Object, manager: str, operation: str, fields: FieldSet | None) -> Object:
        entry = {"manager": manager, "operation": operation, "apiVersion": obj["apiVersion"]}
        return filled(entry, time=self._now, fieldsType="FieldsV1", fieldsV1=fields)
