"""The spec of a PersistentVolumeClaim, which pods and StatefulSets also carry as a template.

Upstream: ValidatePersistentVolumeClaimSpec, in pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object
from kubeling.registry.kinds.pod.amounts import check_positive, quantity_of
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_label_selector

VOLUME_MODES = ("Block", "Filesystem")
_ACCESS_MODES = ("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")


def check_access_modes(modes: Field) -> None:
    for mode in modes.value or ():
        modes.holding(mode).chosen_from(*_ACCESS_MODES)
    known = set(modes.value or ()) & set(_ACCESS_MODES)
    if "ReadWriteOncePod" in known and len(known) > 1:
        modes.forbidden("may not use ReadWriteOncePod with other access modes")


def check_claim_spec(spec: Field) -> None:
    check_access_modes(spec["accessModes"].required("at least 1 access mode is required"))
    check_label_selector(spec["selector"])
    resources = spec["resources"]
    if size := resources.key("storage").holding(resources["requests"]["storage"].value).required():
        check_positive(size)
    spec["storageClassName"].matches(names.dns_subdomain)
    spec["volumeMode"].chosen_from(*VOLUME_MODES)
    _check_sources(spec)
    spec["volumeAttributesClassName"].matches(names.dns_subdomain)


def _check_sources(spec: Field) -> None:
    source, reference = spec["dataSource"], spec["dataSourceRef"]
    for given in filter(None, (source, reference)):
        given["name"].required()
        kind = given["kind"].required().value
        if given.old is None:
            given["apiGroup"].matches(names.dns_subdomain)
        if not given["apiGroup"] and kind != "PersistentVolumeClaim":
            demand = "must be 'PersistentVolumeClaim' when referencing the default apiGroup"
            given.holding(kind).invalid(demand)
    both = spec.holding({})
    if reference["namespace"].matches(names.dns_label):
        if source:
            both.invalid("may not be specified when dataSourceRef.namespace is specified")
    elif source and reference and any(reference[k].value != v for k, v in source.value.items()):
        both.invalid("must match dataSourceRef")


def size_warnings(size: Field) -> list[str]:
    """Warns of a fraction of a byte, as when `100m` is written for `100M`."""
    if size and quantity_of(size).milli % 1000:
        return [f'{size.path}: fractional byte value "{size.value}" is invalid, must be an integer']
    return []


def claim_spec_warnings(spec: Object, path: str) -> list[str]:
    resources = Field(spec, step=path)["resources"]
    sizes = (resources[side].key("storage") for side in ("requests", "limits"))
    return [warning for size in sizes for warning in size_warnings(size)]
