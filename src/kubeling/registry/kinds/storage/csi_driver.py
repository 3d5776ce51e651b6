"""CSIDriver: tells the cluster how to treat a driver, such as whether its volumes need attaching.

Upstream: pkg/registry/storage/csidriver/strategy.go; pkg/apis/storage/validation/validation.go.
"""

from kubeling.machinery.objects import Object, filled, with_metadata
from kubeling.machinery.resources import CSI_DRIVERS
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Deletion, Kind, Request
from kubeling.registry.validation.checks import Field, check_token_lifetime


def _default_spec(spec: Object) -> Object:
    return filled(
        spec,
        attachRequired=True,
        podInfoOnMount=False,
        storageCapacity=False,
        fsGroupPolicy="ReadWriteOnceWithFSType",
        volumeLifecycleModes=["Persistent"],
        requiresRepublish=False,
        seLinuxMount=False,
    )


def _prepare(driver: Object, old: Object | None, request: Request) -> Object:
    """It has no generation until its spec first changes."""
    if old is None:
        driver = with_metadata(driver, generation=None)
    return drop_disabled_fields(driver, old, request)


def _validate(driver: Field) -> None:
    spec = driver["spec"]
    spec["fsGroupPolicy"].chosen_from("File", "None", "ReadWriteOnceWithFSType")
    modes = spec["volumeLifecycleModes"].immutable()
    for mode in modes.value:
        modes.holding(mode).chosen_from("Persistent", "Ephemeral")
    if spec["attachRequired"].changed:  # Kubernetes misspells the path
        spec["attachedRequired"].holding(spec["attachRequired"].value).invalid("field is immutable")
    audiences = set()
    for token in spec["tokenRequests"]:
        audience, seconds = token["audience"], token["expirationSeconds"]
        if audience.value in audiences:
            audience.duplicate()
        else:
            check_token_lifetime(seconds)
        audiences.add(audience.value)


def _audiences(driver: Object, _: float) -> str:
    tokens = driver["spec"].get("tokenRequests")
    return ",".join(token["audience"] for token in tokens) if tokens else "<unset>"


CSI_DRIVER = Kind(
    CSI_DRIVERS,
    defaults={"storage.v1.CSIDriverSpec": _default_spec},
    prepare=_prepare,
    validate=_validate,
    generation=("spec",),
    columns=[
        NAME,
        Column("AttachRequired", value_at("spec.attachRequired", False), "boolean"),
        Column("PodInfoOnMount", value_at("spec.podInfoOnMount", False), "boolean"),
        Column("StorageCapacity", value_at("spec.storageCapacity", False), "boolean"),
        Column("TokenRequests", _audiences),
        Column("RequiresRepublish", value_at("spec.requiresRepublish", False), "boolean"),
        Column("Modes", lambda driver, _: ",".join(driver["spec"]["volumeLifecycleModes"])),
        AGE,
    ],
    deletion=Deletion(returns_object=True),
    updates_need_version=True,
)
