"""PersistentVolume: a piece of storage that outlives pods, and that one claim can be bound to.

Where the data is cannot change: neither the source, nor a node affinity once it is set.

Upstream: pkg/registry/core/persistentvolume/strategy.go; ValidatePersistentVolumeUpdate, in
pkg/apis/core/validation/validation.go.
Differs: the path of a volume of the built-in class may change, as its state directory moves.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from kubeling.machinery.differences import with_diff
from kubeling.machinery.objects import Object, annotations_of, dig, filled, updated, with_status
from kubeling.machinery.resources import PERSISTENT_VOLUMES
from kubeling.registry.kinds.core.persistent_volume_claim import (
    ATTRIBUTES_CLASS,
    VOLUME_MODE,
    access_modes_cell,
    class_annotation_warnings,
    class_cell,
    phase_cell,
)
from kubeling.registry.kinds.core.volume_spec import SOURCES, VOLUME_DEFAULTS, check_volume_spec
from kubeling.registry.kinds.pod.disks import check_iscsi_session_name, retired_source_warnings
from kubeling.registry.kinds.pod.node_selection import RENAMED_NODE_LABELS, term_warnings
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Deletion, Request, status_view
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import ClaimingKind
from kubeling.registry.validation.checks import Field
from kubeling.rules.local_storage import directory_of

_MOUNT_OPTIONS = "volume.beta.kubernetes.io/mount-options"
_RECYCLE_WARNING = (
    "spec.persistentVolumeReclaimPolicy: The Recycle reclaim policy is deprecated. Instead, the "
    "recommended approach is to use dynamic provisioning."
)


def _default(volume: Object) -> Object:
    spec = filled(volume["spec"], persistentVolumeReclaimPolicy="Retain", volumeMode="Filesystem")
    return volume | {"spec": spec, "status": filled(volume["status"], phase="Pending")}


def _prepare(volume: Object, old: Object | None, request: Request) -> Object:
    spec = Field(volume)["spec"]
    request.warnings += class_annotation_warnings(volume)
    if _MOUNT_OPTIONS in annotations_of(volume):
        advice = 'deprecated since v1.31; use "mountOptions" attribute instead'
        request.warnings.append(f"metadata.annotations[{_MOUNT_OPTIONS}]: {advice}")
    if spec["persistentVolumeReclaimPolicy"].value == "Recycle":
        request.warnings.append(_RECYCLE_WARNING)
    for term in spec["nodeAffinity"]["required"]["nodeSelectorTerms"]:
        request.warnings += term_warnings(term)
    request.warnings += retired_source_warnings(spec)
    return volume if old else volume | {"status": {"phase": "Pending"}}


@asynccontextmanager
async def _stamped(
    registry: Registry, _: Request, new: Object | None, old: Object | None
) -> AsyncIterator[Object | None]:
    """Dates a change of phase, unless the writer did."""
    if new is not None:
        given, before = (dig(obj, "status", "lastPhaseTransitionTime") for obj in (new, old))
        moved = new["status"]["phase"] != dig(old, "status", "phase")
        since = given or before
        if moved and since == before:
            since = registry.timestamp()
        new = with_status(new, lastPhaseTransitionTime=since)
    yield new


def _validate(volume: Field) -> None:
    spec = volume["spec"]
    check_volume_spec(spec)
    if iscsi := spec["iscsi"]:
        name = volume["metadata"]["name"].value
        check_iscsi_session_name(iscsi, name, iscsi["targetportal"].holding(name))
    if not spec.changed:
        return
    before, after = (_source(side, spec.old) for side in (spec.old, spec.value))
    if before != after and not _has_only_moved(volume.old, volume.value):
        message = "spec.persistentvolumesource is immutable after creation"
        spec["persistentvolumesource"].forbidden(with_diff(message, before, after))
    if spec["volumeMode"].changed:
        volume["volumeMode"].holding(spec["volumeMode"].value).invalid("field is immutable")
    affinity = spec["nodeAffinity"]
    if affinity.old and not _is_same_or_renamed(affinity.old, affinity.value):
        blamed = volume["nodeAffinity"].holding(affinity.value)
        blamed.invalid("field is immutable, except for updating from beta label to GA")
    if (attributes := spec["volumeAttributesClassName"]).old and attributes.value is None:
        attributes.forbidden("update from non-nil value to nil is forbidden")


def _source(spec: Object, old: Object) -> Object:
    """The volume's source, without the one secret that a CSI volume may gain later."""
    source = {name: spec[name] for name in SOURCES if name in spec}
    if "csi" in source and not dig(old, "csi", "controllerExpandSecretRef"):
        source["csi"] = updated(source["csi"], controllerExpandSecretRef=None)
    return source


def _has_only_moved(old: Object, new: Object) -> bool:
    """A volume of the built-in class follows its state directory. Its node goes by its name."""
    if not directory_of(old) or directory_of(old) != directory_of(new):
        return False
    return updated(old["spec"]["local"], path=None) == updated(new["spec"]["local"], path=None)


def _is_same_or_renamed(old: Any, new: Any) -> bool:
    """A beta label may give way to its successor."""
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_is_same_or_renamed, old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        if RENAMED_NODE_LABELS.get(old.get("key", ""), ("", ""))[1] == new.get("key"):
            old = old | {"key": new["key"]}
        return old.keys() == new.keys() and all(_is_same_or_renamed(old[k], new[k]) for k in old)
    return bool(old == new)


def _claim(volume: Object, _: float) -> str:
    claim = volume["spec"].get("claimRef")
    return "" if claim is None else f"{claim.get('namespace', '')}/{claim.get('name', '')}"


PERSISTENT_VOLUME = ClaimingKind(
    PERSISTENT_VOLUMES,
    short_names=("pv",),
    defaults=VOLUME_DEFAULTS | {"core.v1.PersistentVolume": _default},
    prepare=_prepare,
    validate=_validate,
    claims=_stamped,
    subresources=[status_view()],
    columns=[
        NAME,
        Column("Capacity", value_at("spec.capacity.storage", "0")),
        Column("Access Modes", access_modes_cell("spec")),
        Column("Reclaim Policy", value_at("spec.persistentVolumeReclaimPolicy")),
        Column("Status", phase_cell),
        Column("Claim", _claim),
        Column("StorageClass", class_cell),
        ATTRIBUTES_CLASS,
        Column("Reason", value_at("status.reason")),
        AGE,
        VOLUME_MODE,
    ],
    deletion=Deletion(returns_object=True),
)
