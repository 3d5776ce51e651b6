"""What a claim needs next: a volume, a provisioner, or word that its volume is lost.

A claim that names no volume gets the best free one of its class. If there is none, it is annotated
for the class's provisioner, whose new volume then points at it. With `WaitForFirstConsumer` both
wait for the scheduler, since a volume chosen earlier might be where the pod cannot run.

Upstream: `syncUnboundClaim` and `syncBoundClaim`, in pkg/controller/volume/persistentvolume.
"""

from kubeling.controllers.volume.phases import in_phase
from kubeling.controllers.volume.storage import Storage, claim_uid_of
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    key_of,
    name_of,
    uid_of,
    with_annotations,
    with_spec,
    with_status,
)
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from kubeling.reconcile.events import Event
from kubeling.reconcile.plan import Confirm, Step, Update
from kubeling.rules import volume_matching as matching
from kubeling.rules.default_classes import DEFAULT_STORAGE_MARKS, default_class
from kubeling.rules.pods import node_of
from kubeling.rules.volumes import CLASS_ANNOTATION, storage_class_of

_PROVISIONER_ANNOTATIONS = (matching.PROVISIONER, "volume.beta.kubernetes.io/storage-provisioner")
_SIZE_BEFORE_RESIZE = "volume.alpha.kubernetes.io/pre-resize-capacity"
_NO_VOLUME = "no persistent volumes available for this claim and no storage class is set"
_EXTERNAL = (
    "Waiting for a volume to be created either by the external provisioner '{}' or manually by "
    "the system administrator. If volume creation is delayed, please verify that the provisioner "
    "is running and correctly registered."
)


def plan_claim(claim: Object, storage: Storage) -> list[Step]:
    volume = storage.volume_of(claim)
    if matching.BIND_COMPLETED in annotations_of(claim):
        return _once_bound(claim, volume)
    if "volumeName" not in claim["spec"]:
        return _seeking(claim, storage)
    return _naming(claim, volume) if volume else _unbound(claim, "Pending")


def _once_bound(claim: Object, volume: Object | None) -> list[Step]:
    """The name alone reserves a volume for a new claim. One that was bound needs the uid too."""
    if volume and ("claimRef" not in volume["spec"] or claim_uid_of(volume) == uid_of(claim)):
        return _binding(claim, volume)
    if claim["status"]["phase"] == "Lost":
        return []
    name = claim["spec"].get("volumeName")
    if volume:
        reason = "ClaimMisbound"
        message = "Two claims are bound to the same volume, this one is bound incorrectly"
    else:
        reason, what = "ClaimLost", "its" if name else "reference to"
        message = f"Bound claim has lost {what} PersistentVolume. Data on the volume is lost!"
    seen = [volume] if volume else []
    as_seen = [Confirm(PERSISTENT_VOLUMES, "", lambda found: found == seen, name)] if name else []
    return [*as_seen, *_unbound(claim, "Lost"), Event(claim, reason, message, warning=True)]


def _naming(claim: Object, volume: Object) -> list[Step]:
    """The steps for a claim that names the volume it wants."""
    name = name_of(volume)
    if matching.is_reserved_for(volume, claim):
        return _binding(claim, volume)
    if "claimRef" in volume["spec"]:
        why = "FailedBinding", f'volume "{name}" already bound to a different claim.'
    elif mismatch := matching.mismatch(volume, claim):
        why = "VolumeMismatch", f'Cannot bind to requested volume "{name}": {mismatch}'
    else:
        return _binding(claim, volume)
    return [*_unbound(claim, "Pending"), Event(claim, *why, warning=True)]


def _seeking(claim: Object, storage: Storage) -> list[Step]:
    """The steps for a claim that names no volume."""
    class_name, annotations = storage_class_of(claim), annotations_of(claim)
    class_ = storage.classes.get(("", class_name))
    waits = matching.waits_for_consumer(class_)
    if volume := _best_volume(claim, storage, only_reserved=waits):
        return _binding(claim, volume)
    is_unset = "storageClassName" not in claim["spec"] and CLASS_ANNOTATION not in annotations
    if is_unset and (default := default_class(storage.classes.all(), DEFAULT_STORAGE_MARKS)):
        return [Update(PERSISTENT_VOLUME_CLAIMS, with_spec(claim, storageClassName=default))]
    if waits and matching.SELECTED_NODE not in annotations:
        return [*_unbound(claim, "Pending"), _waiting(claim, storage)]
    if class_name:
        return _provisioning(claim, class_)
    return [*_unbound(claim, "Pending"), Event(claim, "FailedBinding", _NO_VOLUME)]


def _best_volume(claim: Object, storage: Storage, *, only_reserved: bool) -> Object | None:
    """One that is reserved for the claim, or else the smallest with the fewest access modes."""
    reserved = storage.volumes.find(matching.by_claimant_or_class, key_of(claim))
    if (volume := matching.reserved_volume(claim, reserved)) or only_reserved:
        return volume
    unclaimed = storage.volumes.find(matching.by_claimant_or_class, storage_class_of(claim))
    free = matching.free_volumes(claim, unclaimed)
    return min(free, key=lambda each: len(each["spec"]["accessModes"]), default=None)


def _waiting(claim: Object, storage: Storage) -> Event:
    pods = [name_of(pod) for pod in storage.users_of(key_of(claim)) if not node_of(pod)]
    if not pods:
        message = "waiting for first consumer to be created before binding"
        return Event(claim, "WaitForFirstConsumer", message)
    who = f"{'pods' if pods[1:] else 'pod'} {','.join(pods)}"
    return Event(claim, "WaitForPodScheduled", f"waiting for {who} to be scheduled")


def _provisioning(claim: Object, class_: Object | None) -> list[Step]:
    """A provisioner takes up the claims that bear its name."""
    if class_ is None:
        why = f'storageclass.storage.k8s.io "{storage_class_of(claim)}" not found'
        return [Event(claim, "ProvisioningFailed", why, warning=True)]
    provisioner = class_["provisioner"]
    if provisioner.startswith("kubernetes.io/"):
        why = f"no volume plugin matched name: {provisioner}"
        return [Event(claim, "ProvisioningFailed", why, warning=True)]
    handed_over = with_annotations(claim, dict.fromkeys(_PROVISIONER_ANNOTATIONS, provisioner))
    if handed_over != claim:
        return [Update(PERSISTENT_VOLUME_CLAIMS, handed_over)]
    return [Event(claim, "ExternalProvisioning", _EXTERNAL.format(provisioner))]


def _binding(claim: Object, volume: Object) -> list[Step]:
    """Whichever of a binding's four writes are missing: the volume's two, then the claim's."""
    reserved = matching.reserved(volume, claim)
    steps: list[Step] = [] if reserved is volume else [Update(PERSISTENT_VOLUMES, reserved)]
    steps += in_phase(reserved, "Bound")
    bound = with_annotations(claim, {matching.BIND_COMPLETED: "yes"})
    if "volumeName" not in claim["spec"]:
        bound = with_annotations(bound, {matching.BOUND_BY_CONTROLLER: "yes"})
        bound = with_spec(bound, volumeName=name_of(volume))
    if bound != claim:
        steps.append(Update(PERSISTENT_VOLUME_CLAIMS, bound))
    return steps + _showing(bound, **_bound_status(claim, volume))


def _bound_status(claim: Object, volume: Object) -> Object:
    """The size and the attributes are set once. After that they are the resizer's to report."""
    spec, phase = volume["spec"], claim["status"]["phase"]
    status = {"phase": "Bound", "accessModes": spec["accessModes"]}
    if phase != "Bound":
        before = annotations_of(volume).get(_SIZE_BEFORE_RESIZE, "")
        status["capacity"] = spec["capacity"] | ({"storage": before} if _is_size(before) else {})
    if phase == "Pending":
        status["currentVolumeAttributesClassName"] = spec.get("volumeAttributesClassName")
    return status


def _is_size(text: str) -> bool:
    try:
        return parse_quantity(text).nanos > 0
    except ValueError:
        return False


def _unbound(claim: Object, phase: str) -> list[Step]:
    cleared = dict.fromkeys(("accessModes", "capacity", "currentVolumeAttributesClassName"))
    return _showing(claim, phase=phase, **cleared)


def _showing(claim: Object, **status: object) -> list[Step]:
    shown = with_status(claim, **status)
    return [] if shown == claim else [Update(PERSISTENT_VOLUME_CLAIMS, shown, "status")]
