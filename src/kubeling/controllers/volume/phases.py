"""A volume's way from Available through Bound and Released, and back or away.

A volume is Released when the claim that it points at is gone, which is told by the uid: a new claim
of the same name must not get the old one's data. Its reclaim policy then keeps it, deletes it, or
empties it and makes it Available again. Files are removed by a pod (`recycler.py`), and the volume
changes only once that pod has succeeded.

Upstream: `syncVolume` and `reclaimVolume`, in pkg/controller/volume/persistentvolume.
"""

from kubeling.controllers.volume import recycler
from kubeling.controllers.volume.storage import Storage, claim_uid_of
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    finalizers_of,
    is_terminating,
    key_of,
    name_of,
    text_at,
    uid_of,
    updated,
    with_annotations,
    with_metadata,
    with_spec,
    with_status,
)
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.events import Event
from kubeling.reconcile.plan import (
    NOTHING_TO_DO,
    Confirm,
    Create,
    Delete,
    Plan,
    Step,
    Update,
    delete_unchanged,
)
from kubeling.rules.local_storage import LOCAL_PROVISIONER, directory_of
from kubeling.rules.pods import phase_of
from kubeling.rules.volume_matching import BOUND_BY_CONTROLLER, PROVISIONED_BY, claimant_of

_RETRY_SECONDS = 300
"""A recycler pod that has failed stays this long, for its log to be read."""


def plan_volume(volume: Object, storage: Storage, now: float) -> Plan:
    claim = storage.claim_of(volume)
    pod = storage.pods.get(recycler.pod_key(volume))
    is_released = bool(claim_uid_of(volume)) and (claim is None or _was_made_in_vain(volume, claim))
    if pod and recycler.volume_reclaimed_by(pod) == name_of(volume):
        if not (is_released and recycler.is_due(pod, volume)):
            return Plan([Delete(PODS, pod)])
    elif pod:
        pod = None  # somebody's own pod: creating ours will fail, and say so
    may_go = is_terminating(volume) and not _is_to_be_emptied(volume)
    if may_go and (steps := _letting_go(volume)):
        return Plan(steps)
    if not claim_uid_of(volume):
        return Plan(in_phase(volume, "Available"))
    if claim and not is_released:
        return Plan(_while_claimed(volume, claim))
    if volume["status"]["phase"] not in ("Released", "Failed"):
        checks = [] if claim else _confirm_claim_gone(volume)
        return Plan([*checks, *in_phase(volume, "Released")])
    return _reclaiming(volume, pod, storage, now)


def in_phase(volume: Object, phase: str, message: str | None = None) -> list[Step]:
    """The step that puts the volume into this phase, or none if it is there."""
    if volume["status"]["phase"] == phase:
        return []
    return [Update(PERSISTENT_VOLUMES, with_status(volume, phase=phase, message=message), "status")]


def _is_to_be_emptied(volume: Object) -> bool:
    has_had_files = bool(claim_uid_of(volume) and directory_of(volume))
    return has_had_files and recycler.is_ours_to_reclaim(volume)


def _letting_go(volume: Object) -> list[Step]:
    """Removes the finalizer that keeps a built-in volume until its files are gone."""
    if LOCAL_PROVISIONER not in finalizers_of(volume):
        return []
    others = [each for each in finalizers_of(volume) if each != LOCAL_PROVISIONER]
    return [Update(PERSISTENT_VOLUMES, with_metadata(volume, finalizers=others or None))]


def _was_made_in_vain(volume: Object, claim: Object) -> bool:
    """Its claim found another volume while this one was being provisioned."""
    elsewhere = claim["spec"].get("volumeName", name_of(volume)) != name_of(volume)
    is_disposable = volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    return elsewhere and is_disposable and PROVISIONED_BY in annotations_of(volume)


def _confirm_claim_gone(volume: Object) -> list[Step]:
    """Data is about to be given up, and the claim may only be too new for the cache."""
    namespace, name = claimant_of(volume) or ("", "")

    def is_gone(found: list[Object]) -> bool:
        return claim_uid_of(volume) not in map(uid_of, found)

    confirm = Confirm(PERSISTENT_VOLUME_CLAIMS, namespace, is_gone, name)
    return [confirm] if namespace and name else []


def _while_claimed(volume: Object, claim: Object) -> list[Step]:
    if chosen := claim["spec"].get("volumeName"):
        return in_phase(volume, "Bound") if chosen == name_of(volume) else _freeing(volume)
    if volume["spec"]["volumeMode"] == claim["spec"]["volumeMode"]:
        return []
    template = "Cannot bind PersistentVolume{} to requested PersistentVolumeClaim{} due to {}."
    why = "incompatible volumeMode"
    return [
        Event(volume, "VolumeMismatch", template.format("", f' "{name_of(claim)}"', why), True),
        Event(claim, "VolumeMismatch", template.format(f' "{name_of(volume)}"', "", why), True),
    ]


def _freeing(volume: Object) -> list[Step]:
    """Unbinds the volume. One that a user reserved stays so, for the next claim of that name."""
    kept = None if BOUND_BY_CONTROLLER in annotations_of(volume) else volume["spec"]["claimRef"]
    freed = with_spec(volume, claimRef=kept and updated(kept, uid=None))
    freed = with_annotations(freed, {BOUND_BY_CONTROLLER: None})
    return [Update(PERSISTENT_VOLUMES, freed), *in_phase(freed, "Available")]


def _reclaiming(volume: Object, pod: Object | None, storage: Storage, now: float) -> Plan:
    if not recycler.is_ours_to_reclaim(volume):
        return NOTHING_TO_DO
    if obstacle := recycler.obstacle(volume):
        return Plan(_failing(volume, obstacle))
    if directory_of(volume) and not recycler.home_of(volume, storage):
        return _once_emptied(volume)
    if pod is None:
        return _starting_recycler(volume, storage)
    if phase_of(pod) == "Failed":
        due = parse_timestamp(pod["metadata"]["creationTimestamp"]) + _RETRY_SECONDS
        steps = _failing(volume, _failure(volume, text_at(pod, "status", "message")))
        return Plan(steps, due) if now < due else Plan([*steps, Delete(PODS, pod)])
    return _once_emptied(volume) if phase_of(pod) == "Succeeded" else NOTHING_TO_DO


def _once_emptied(volume: Object) -> Plan:
    if recycler.is_recycled(volume):
        return Plan([*_freeing(volume), Event(volume, "VolumeRecycled", "Volume recycled")])
    if is_terminating(volume):
        return Plan(_letting_go(volume))
    return Plan([delete_unchanged(PERSISTENT_VOLUMES, volume)])


def _starting_recycler(volume: Object, storage: Storage) -> Plan:
    claimant = claimant_of(volume) or ("", "")
    if not storage.claims.get(claimant) and (users := storage.users_of(claimant)):
        message = f"Volume is used by pods: {','.join('/'.join(key_of(user)) for user in users)}"
        return Plan([Event(volume, _failure_reason(volume), message)])
    unchanged = Confirm(PERSISTENT_VOLUMES, "", lambda found: found == [volume], name_of(volume))
    create = Create(PODS, recycler.recycler_pod(volume, recycler.home_of(volume, storage)))
    return Plan([unchanged, create], on_error=lambda e: _failing(volume, _failure(volume, str(e))))


def _failure(volume: Object, why: str) -> str:
    policy = volume["spec"]["persistentVolumeReclaimPolicy"]
    return f"{policy} failed: failed to {policy.lower()} volume: {why or 'pod failed'}"


def _failure_reason(volume: Object) -> str:
    return "VolumeFailedRecycle" if recycler.is_recycled(volume) else "VolumeFailedDelete"


def _failing(volume: Object, why: str) -> list[Step]:
    steps = in_phase(volume, "Failed", why)
    return [*steps, Event(volume, _failure_reason(volume), why, warning=True)] if steps else []
