"""CSIStorageCapacity: how much room a storage class has on some nodes, for the scheduler to read.

Upstream: pkg/registry/storage/csistoragecapacity/strategy.go;
pkg/apis/storage/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import CSI_STORAGE_CAPACITIES
from kubeling.registry.kinds.pod.amounts import check_amount
from kubeling.registry.kinds.pod.node_selection import DEPRECATED_NODE_LABELS, label_key_warnings
from kubeling.registry.rest.columns import NAME, Column, value_at
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_label_selector


def _prepare(capacity: Object, _old: Object | None, request: Request) -> Object:
    topology = Field(capacity)["nodeTopology"]
    for requirement in topology["matchExpressions"]:
        request.warnings += label_key_warnings(requirement["key"])
    for key in topology["matchLabels"].value or ():
        if advice := DEPRECATED_NODE_LABELS.get(key):
            request.warnings.append(f"nodeTopology.matchLabels.{key}: {advice}")
    return capacity


def _validate(capacity: Field) -> None:
    check_label_selector(capacity["nodeTopology"].immutable())
    capacity["storageClassName"].must_match(names.dns_subdomain).immutable()
    check_amount("storage", capacity["capacity"])


CSI_STORAGE_CAPACITY = Kind(
    CSI_STORAGE_CAPACITIES,
    prepare=_prepare,
    validate=_validate,
    columns=[NAME, Column("Created At", value_at("metadata.creationTimestamp"), "date")],
    updates_need_version=True,
)
