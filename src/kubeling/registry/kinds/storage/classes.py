"""StorageClass and VolumeAttributesClass, which hand parameters to a volume's driver.

A StorageClass says how a volume is made, and a VolumeAttributesClass what can be changed about it
later, such as its speed. The parameters of neither can change, since volumes have them already.

Upstream: pkg/registry/storage/storageclass/strategy.go;
pkg/registry/storage/volumeattributesclass/strategy.go; pkg/apis/storage/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object, annotations_of, filled, name_of
from kubeling.machinery.resources import STORAGE_CLASSES, VOLUME_ATTRIBUTES_CLASSES
from kubeling.registry.kinds.pod.node_selection import DEPRECATED_NODE_LABELS
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Deletion, Kind, Request
from kubeling.registry.validation.checks import Field, Seen

_MOST_PARAMETERS = 512
_PARAMETER_BYTES = 256 * 1024
_DEFAULT_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


def _check_driver(name: Field) -> None:
    name.required().matches(lambda text: names.qualified_name(text.lower()))


def _check_parameters(parameters: Field) -> None:
    given = parameters.value or {}
    if len(given) > _MOST_PARAMETERS:
        parameters.too_long(_MOST_PARAMETERS)
        return
    if "" in given:
        parameters.holding("").invalid("field can not be empty.")
    if sum(len((key + value).encode()) for key, value in given.items()) > _PARAMETER_BYTES:
        parameters.too_long(_PARAMETER_BYTES)


def _check_fixed(root: Field, *fields: str) -> None:
    for name in fields:
        if root[name].changed:
            root[name].forbidden(f"updates to {name} are forbidden.")


def _validate_attributes(attributes: Field) -> None:
    _check_driver(attributes["driverName"])
    _check_parameters(attributes["parameters"].required("must contain at least one key/value pair"))
    _check_fixed(attributes, "driverName", "parameters")


def _prepare_storage(storage: Object, _old: Object | None, request: Request) -> Object:
    for term in Field(storage)["allowedTopologies"]:
        for requirement in term["matchLabelExpressions"]:
            if advice := DEPRECATED_NODE_LABELS.get((key := requirement["key"]).value):
                request.warnings.append(f"{key.path}: {advice}")
    return storage


def _validate_storage(storage: Field) -> None:
    _check_driver(storage["provisioner"])
    _check_parameters(storage["parameters"])
    storage["reclaimPolicy"].one_of("Delete", "Retain")
    storage["volumeBindingMode"].chosen_from("Immediate", "WaitForFirstConsumer").immutable()
    _check_topologies(storage["allowedTopologies"])
    _check_fixed(storage, "parameters", "provisioner", "reclaimPolicy")


def _check_topologies(terms: Field) -> None:
    seen: Seen = {frozenset()}  # Kubernetes calls an empty term a duplicate
    for term in terms:
        requirements = frozenset(_check_topology(term["matchLabelExpressions"]).items())
        term["matchLabelExpressions"].holding("").unique_by(requirements, seen)


def _check_topology(requirements: Field) -> dict[str, frozenset[object]]:
    values_by_key: dict[str, frozenset[object]] = {}
    for requirement in requirements:
        key = requirement["key"]
        values: Seen = set()
        for value in requirement["values"].required():
            value.unique_by(value.value, values)
        if key.must_match(names.qualified_name).value in values_by_key:
            key.duplicate()
        values_by_key[key.value] = frozenset(values)
    return values_by_key


def _name(storage: Object, _: float) -> str:
    default = any(annotations_of(storage).get(mark) == "true" for mark in _DEFAULT_MARKS)
    return name_of(storage) + (" (default)" if default else "")


STORAGE_CLASS = Kind(
    STORAGE_CLASSES,
    short_names=("sc",),
    defaults={
        "storage.v1.StorageClass": lambda storage: filled(
            storage, reclaimPolicy="Delete", volumeBindingMode="Immediate"
        )
    },
    prepare=_prepare_storage,
    validate=_validate_storage,
    columns=[
        Column("Name", _name, format="name"),
        Column("Provisioner", value_at("provisioner")),
        Column("ReclaimPolicy", value_at("reclaimPolicy")),
        Column("VolumeBindingMode", value_at("volumeBindingMode")),
        Column("AllowVolumeExpansion", value_at("allowVolumeExpansion", False)),
        AGE,
    ],
    deletion=Deletion(returns_object=True),
)
VOLUME_ATTRIBUTES_CLASS = Kind(
    VOLUME_ATTRIBUTES_CLASSES,
    short_names=("vac",),
    validate=_validate_attributes,
    columns=[NAME, Column("DriverName", value_at("driverName")), AGE],
    deletion=Deletion(returns_object=True),
)
