"""Which PersistentVolume suits a claim, and how the two are bound.

The PersistentVolume controller binds most claims, but the scheduler chooses for those that wait for
a pod, so both must judge alike. A binding is two writes: first the volume's `claimRef`, and then
the claim's `volumeName`. The first settles a race, since only one update of a volume can win.

Upstream: `FindMatchingVolume` and `GetBindVolumeToClaim`, in
staging/src/k8s.io/component-helpers/storage/volume.
"""

from collections.abc import Hashable, Iterable

from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    dig,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    text_at,
    uid_of,
    with_annotations,
    with_spec,
)
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.machinery.selectors import selector_from
from kubeling.rules.node_affinity import selects_node
from kubeling.rules.volumes import requested_storage, storage_class_of

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
"""On a claim: the scheduler has chosen this node, so provisioning may begin."""
PROVISIONER = "volume.kubernetes.io/storage-provisioner"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
NO_PROVISIONER = "kubernetes.io/no-provisioner"


def is_fully_bound(claim: Object) -> bool:
    return "volumeName" in claim["spec"] and BIND_COMPLETED in annotations_of(claim)


def waits_for_consumer(storage_class: Object | None) -> bool:
    return text_at(storage_class, "volumeBindingMode") == "WaitForFirstConsumer"


def claimant_of(volume: Object) -> Key | None:
    """The key of the claim that a volume's `claimRef` names, if any."""
    reference = volume["spec"].get("claimRef")
    if reference is None:
        return None
    return text_at(reference, "namespace"), text_at(reference, "name")


def by_claimant_or_class(volume: Object) -> Iterable[Hashable]:
    """For an informer's index: the key of its claim, or else the name of its class."""
    claimant = claimant_of(volume)
    return (storage_class_of(volume) if claimant is None else claimant,)


def is_reserved_for(volume: Object, claim: Object) -> bool:
    """Whether a volume's `claimRef` names this claim, and not an earlier one of the same name."""
    uid = text_at(volume, "spec", "claimRef", "uid")
    return claimant_of(volume) == key_of(claim) and uid in ("", uid_of(claim))


def reserved(volume: Object, claim: Object) -> Object:
    """The volume, pointing at the claim. Once that is stored, the controller does the rest."""
    if not is_reserved_for(volume, claim):
        volume = with_annotations(volume, {BOUND_BY_CONTROLLER: "yes"})
    elif "uid" in volume["spec"]["claimRef"]:
        return volume
    identity = {f: claim["metadata"][f] for f in ("namespace", "name", "uid", "resourceVersion")}
    return with_spec(volume, claimRef={"kind": claim["kind"], "apiVersion": "v1"} | identity)


def capacity_of(volume: Object) -> Quantity:
    return parse_quantity(dig(volume, "spec", "capacity", "storage", default="0"))


def is_reachable_from(volume: Object, node: Object) -> bool:
    required = dig(volume, "spec", "nodeAffinity", "required")
    return required is None or selects_node(required, node)


def mismatch(volume: Object, claim: Object, *, any_class: bool = False) -> str:
    """Why the volume cannot serve the claim; empty if it can."""
    offered, asked = volume["spec"], claim["spec"]
    attributes = (text_at(spec, "volumeAttributesClassName") for spec in (offered, asked))
    if is_terminating(volume):
        return f'the volume is marked for deletion "{name_of(volume)}"'
    if capacity_of(volume) < requested_storage(claim):
        return "requested PV is too small"
    if not any_class and storage_class_of(volume) != storage_class_of(claim):
        return "storageClassName does not match"
    if len(set(attributes)) > 1:
        return "volumeAttributesClassName does not match"
    if offered["volumeMode"] != asked["volumeMode"]:
        return "incompatible volumeMode"
    if not set(asked["accessModes"]) <= set(offered["accessModes"]):
        return "incompatible accessMode"
    return ""


def reserved_volume(claim: Object, volumes: Iterable[Object]) -> Object | None:
    """A volume that is set aside for the claim, which wins whatever its class and labels."""
    fitting = (each for each in volumes if not mismatch(each, claim, any_class=True))
    return next((each for each in fitting if is_reserved_for(each, claim)), None)


def free_volumes(claim: Object, volumes: Iterable[Object]) -> list[Object]:
    """The unclaimed volumes that could serve the claim, the smallest first."""
    selector = selector_from(claim["spec"].get("selector", {}))
    free = (
        volume
        for volume in volumes
        if "claimRef" not in volume["spec"]
        and volume["status"]["phase"] == "Available"
        and selector.matches(labels_of(volume))
        and not mismatch(volume, claim)
    )
    return sorted(free, key=lambda volume: (capacity_of(volume).nanos, name_of(volume)))
