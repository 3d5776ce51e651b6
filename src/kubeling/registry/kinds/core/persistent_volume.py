"""PersistentVolume."""

from kubeling.model.objects import Object, filled
from kubeling.model.resources import PERSISTENT_VOLUMES
from kubeling.model.schema.defaulting import Default
from kubeling.registry.checks import Field
from kubeling.registry.kind import Deletion, Kind, status_view
from kubeling.registry.kinds.pod.amounts import rounding
from kubeling.registry.kinds.pod.claim_spec import check_access_modes
from kubeling.registry.request import Request


def _default(volume: Object) -> Object:
    spec = filled(volume["spec"], persistentVolumeReclaimPolicy="Retain", volumeMode="Filesystem")
    return volume | {"spec": spec, "status": filled(volume["status"], phase="Pending")}


def _prepare(volume: Object, old: Object | None, _: Request) -> Object:
    since = volume["metadata"].get("creationTimestamp")
    return (
        volume
        if old
        else volume | {"status": {"phase": "Pending", "lastPhaseTransitionTime": since}}
    )


def check_volume_spec(spec: Field, *, inline: bool = False) -> None:
    check_access_modes(spec["accessModes"].required())


VOLUME_DEFAULTS: dict[str, Default] = {
    "core.v1.PersistentVolumeSpec": rounding("capacity"),
    "core.v1.HostPathVolumeSource": lambda source: filled(source, type=""),
}

PERSISTENT_VOLUME = Kind(
    PERSISTENT_VOLUMES,
    short_names=("pv",),
    defaults=VOLUME_DEFAULTS | {"core.v1.PersistentVolume": _default},
    prepare=_prepare,
    validate=lambda volume: check_volume_spec(volume["spec"]),
    subresources=[status_view()],
    deletion=Deletion(returns_object=True),
)
