"""ResourceSlice: some of the devices that a driver offers, with their attributes.

It says in exactly one way where they can be reached: on one node, on those that a selector matches,
or on all. A pool may span many slices, which say how many there are, so that the scheduler can tell
when it has seen them all.

Upstream: pkg/registry/resource/resourceslice/strategy.go;
pkg/apis/resource/validation/validation.go.
"""

import re

from kubeling.machinery import names
from kubeling.machinery.objects import Object, same
from kubeling.machinery.resources import RESOURCE_SLICES
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.kinds.pod.disks import check_csi_driver_name
from kubeling.registry.kinds.pod.node_selection import check_node_selector
from kubeling.registry.kinds.resource import devices
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Deletion, Kind, Request, text_fields
from kubeling.registry.validation.checks import Field

_NUMBER = "(0|[1-9][0-9]*)"
_PRERELEASE = f"({_NUMBER}|[0-9]*[a-zA-Z-][0-9a-zA-Z-]*)"
_SEMVER = (
    rf"{_NUMBER}(\.{_NUMBER}){{2}}(-{_PRERELEASE}(\.{_PRERELEASE})*)?"
    r"(\+[0-9a-zA-Z-]+(\.[0-9a-zA-Z-]+)*)?"
)
_LONGEST_VALUE = 64
_PLACES = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection`"


def _validate(resource_slice: Field) -> None:
    spec = resource_slice["spec"]
    pool = spec["pool"]
    check_csi_driver_name(spec["driver"].immutable())
    devices.check_pool_name(pool["name"].immutable())
    pool["generation"].at_least(0, "must be greater than or equal to zero")
    pool["resourceSliceCount"].positive("must be greater than zero")
    _check_place(spec)
    devices.check_named(spec["devices"], 128)
    for device in spec["devices"]:
        _check_device(device)


def _check_place(spec: Field) -> None:
    name, selector = spec["nodeName"].immutable(), spec["nodeSelector"]
    if name.matches(names.dns_subdomain).value == "":
        name.invalid("must be either unset or set to a non-empty string")
    check_node_selector(selector)
    if selector and len(selector["nodeSelectorTerms"].value or ()) != 1:
        selector["nodeSelectorTerms"].invalid("must have exactly one node selector term")
    if spec["allNodes"].value is False:
        spec["allNodes"].invalid("must be either unset or set to true")
    given = [f"`{each}`" for each in ("nodeName", "nodeSelector", "allNodes") if spec[each].value]
    if not given:
        spec.missing(f"{_PLACES} is required")
    elif len(given) > 1:
        shown = spec.holding(f"{{{', '.join(given)}}}")
        shown.invalid(f"{_PLACES} is required, but multiple fields are set")


def _check_device(device: Field) -> None:
    attributes, capacity = device["attributes"], device["capacity"]
    if (count := len(attributes.value or ()) + len(capacity.value or ())) > devices.MOST:
        device.holding(count).invalid(
            f"the total number of attributes and capacities must not exceed {devices.MOST}"
        )
    for name, entry in (*attributes.entries(), *capacity.entries()):
        devices.check_attribute_name(entry.holding(name))
    for _, attribute in attributes.entries():
        attribute["string"].max_bytes(_LONGEST_VALUE)
        version = attribute["version"].max_bytes(_LONGEST_VALUE)
        if version.value is not None and not re.fullmatch(_SEMVER, version.value[:1024]):
            version.invalid("must be a string compatible with semver.org spec 2.0.0")
        if len(attribute.value) != 1:
            complain = attribute.invalid if attribute.value else attribute.missing
            complain("exactly one value must be specified")


def _prepare(slice_: Object, old: Object | None, request: Request) -> Object:
    """Kubernetes counts the generation before it drops the fields of disabled features."""
    request.raises_generation = old is not None and not same(slice_["spec"], old["spec"])
    return drop_disabled_fields(slice_, old, request)


RESOURCE_SLICE = Kind(
    RESOURCE_SLICES,
    prepare=_prepare,
    validate=_validate,
    generation=("spec",),
    selectable=text_fields("spec.nodeName", "spec.driver"),
    columns=[
        NAME,
        Column("Node", value_at("spec.nodeName")),
        Column("Driver", value_at("spec.driver")),
        Column("Pool", value_at("spec.pool.name")),
        AGE,
    ],
    deletion=Deletion(returns_object=True),
)
