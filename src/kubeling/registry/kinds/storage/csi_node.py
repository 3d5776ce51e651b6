"""CSINode: the drivers on one node, each with its own ID for the node and its limit of volumes.

A driver's entry cannot change. It can only be removed, and added again.

Upstream: pkg/registry/storage/csinode/strategy.go; pkg/apis/storage/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.resources import CSI_NODES
from kubeling.registry.kinds.pod.disks import check_csi_driver_name
from kubeling.registry.rest.columns import AGE, NAME, Column
from kubeling.registry.rest.kind import Deletion, Kind
from kubeling.registry.validation.checks import Field, Seen

_LONGEST_NODE_ID = 256


def _validate(node: Field) -> None:
    drivers, seen = node["spec"]["drivers"], Seen()
    before = {driver["name"]: driver for driver in drivers.old or ()}
    for driver in drivers:
        check_csi_driver_name(driver["name"].unique(seen))
        if len(driver["nodeID"].required().value.encode()) > _LONGEST_NODE_ID:
            driver["nodeID"].invalid(f"must be {_LONGEST_NODE_ID} characters or less")
        driver["allocatable"]["count"].at_least(0)
        keys: Seen = set()
        for key in driver["topologyKeys"].value or ():
            driver.holding(key).required().unique(keys).must_match(names.qualified_name)
        if before.get(driver["name"].value, driver.value) != driver.value:
            drivers.holding(driver.value).invalid("field is immutable")


CSI_NODE = Kind(
    CSI_NODES,
    validate=_validate,
    columns=[
        NAME,
        Column("Drivers", lambda node, _: len(node["spec"]["drivers"] or ()), "integer"),
        AGE,
    ],
    deletion=Deletion(returns_object=True),
    updates_need_version=True,
)
