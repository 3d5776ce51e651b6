"""Makes the default storage class, provisions and expands its volumes, and keeps their paths true.

A claim should work on a new cluster with no driver. The class `standard` waits for the scheduler to
choose a node, and this controller then creates a `local` volume that is a directory on that node.
It is only an object until the node first mounts it. The binder reclaims it.

The volume is named after the claim's uid, so a retry cannot make a second one.

Upstream: none; a cluster installs a provisioner, such as Rancher's local-path-provisioner.
Differs: Kubernetes has no default storage class of its own.
"""

from collections.abc import Iterator

from kubeling.client.identity import add_on_identity
from kubeling.controllers.volume.recycler import home_of
from kubeling.controllers.volume.storage import Storage
from kubeling.machinery import resources as r
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    dig,
    filled,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    uid_of,
    with_annotations,
    with_spec,
    with_status,
)
from kubeling.machinery.quantity import parse_quantity
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Create, Plan, Remember, Step, Update
from kubeling.rules import volume_matching as matching
from kubeling.rules.default_classes import DEFAULT_STORAGE_MARKS, default_class
from kubeling.rules.local_storage import (
    CREATE_DIRECTORY,
    DIRECTORY_PREFIX,
    LOCAL_PROVISIONER,
    VOLUME_FOLDER,
    directory_of,
)
from kubeling.rules.volumes import requested_storage, storage_class_of

_CLASS: Key = ("", "")
"""The key for creating the class. All others are those of claims and of volumes."""
_CLASS_NAME = "standard"
_HOST_NAME = "kubernetes.io/hostname"
_SIMULATED_FOLDER = "/var/lib/kubeling/local-volumes"


class LocalStorageController(Controller[Key]):
    name = "local-storage-controller"
    identity = add_on_identity("local-storage")
    event_source = LOCAL_PROVISIONER

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._storage = Storage(manager)
        self._done: dict[Key, bool] = manager.remember(self.name, dict)
        self.watch(r.PERSISTENT_VOLUME_CLAIMS, _if_ours)
        self.watch(r.PERSISTENT_VOLUMES, lambda each: [key_of(each)] if directory_of(each) else [])
        self._storage.nodes.on_change(self._on_node)
        self.queue.add(_CLASS)

    def plan(self, key: Key, now: float) -> Plan:
        if key == _CLASS:
            return Plan([*self._installing(), Remember(self._done, key, True)])
        if not key[0]:
            return Plan(self._following_its_node(key))
        claim = self._storage.claims.get(key)
        if claim is None or is_terminating(claim):
            return NOTHING_TO_DO
        if "volumeName" not in claim["spec"]:
            return Plan(self._provisioning(claim))
        volume = self._storage.volume_of(claim)
        is_ours = volume and directory_of(volume) and claim["status"]["phase"] == "Bound"
        return Plan(_expanding(claim, volume)) if volume and is_ours else NOTHING_TO_DO

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        before, after = (dig(each, "metadata", "annotations", VOLUME_FOLDER) for each in (old, new))
        if after not in (None, before):
            self.queue.add_all(map(key_of, filter(directory_of, self._storage.volumes.all())))

    def _following_its_node(self, key: Key) -> list[Step]:
        """A state directory may be moved, or restored elsewhere. Its Node then says where it is."""
        volume = self._storage.volumes.get(key)
        if volume is None or (home := home_of(volume, self._storage)) is None:
            return []
        folder = annotations_of(home)[VOLUME_FOLDER]
        path = f"{folder}/{directory_of(volume)}"
        if (local := volume["spec"]["local"])["path"] == path:
            return []
        return [Update(r.PERSISTENT_VOLUMES, with_spec(volume, local=local | {"path": path}))]

    def _installing(self) -> list[Step]:
        """Creates the class once for each start, unless the user has a default class."""
        classes = self._storage.classes
        has_default = default_class(classes.all(), DEFAULT_STORAGE_MARKS)
        if self._done or has_default or classes.get(("", _CLASS_NAME)):
            return []
        class_ = {
            "metadata": {"name": _CLASS_NAME, "annotations": {DEFAULT_STORAGE_MARKS[0]: "true"}},
            "provisioner": LOCAL_PROVISIONER,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowVolumeExpansion": True,
        }
        return [Create(r.STORAGE_CLASSES, r.STORAGE_CLASSES.type_meta | class_)]

    def _provisioning(self, claim: Object) -> list[Step]:
        class_ = self._storage.classes.get(("", storage_class_of(claim)))
        name = _volume_name(claim)
        if class_ is None or self._storage.volumes.get(("", name)):
            return []
        if why := next(_refusals(claim, class_), None):
            message = f'failed to provision volume with StorageClass "{name_of(class_)}": {why}'
            return [Event(claim, "ProvisioningFailed", message, warning=True)]
        if (selected := annotations_of(claim).get(matching.SELECTED_NODE)) is None:
            return []
        if (node := self._storage.nodes.get(("", selected))) is None:
            undecided = with_annotations(claim, {matching.SELECTED_NODE: None})
            return [Update(r.PERSISTENT_VOLUME_CLAIMS, undecided)]  # the scheduler chooses again
        return [
            Create(r.PERSISTENT_VOLUMES, _volume_for(claim, class_, node)),
            Event(claim, "ProvisioningSucceeded", f"Successfully provisioned volume {name}"),
        ]


def _if_ours(claim: Object) -> list[Key]:
    is_ours = annotations_of(claim).get(matching.PROVISIONER) == LOCAL_PROVISIONER
    return [key_of(claim)] if is_ours or "volumeName" in claim["spec"] else []


def _refusals(claim: Object, class_: Object) -> Iterator[str]:
    if not matching.waits_for_consumer(class_):
        yield "its volumeBindingMode must be WaitForFirstConsumer"
    if claim["spec"]["volumeMode"] == "Block":
        yield "its volumes are directories, and cannot be block devices"
    for field in ("selector", "dataSource", "dataSourceRef", "volumeAttributesClassName"):
        if claim["spec"].get(field):
            yield f"it does not support claims with a {field}"


def _volume_name(claim: Object) -> str:
    return DIRECTORY_PREFIX + uid_of(claim)


def _volume_for(claim: Object, class_: Object, node: Object) -> Object:
    name = _volume_name(claim)
    folder = annotations_of(node).get(VOLUME_FOLDER, _SIMULATED_FOLDER)
    host = labels_of(node).get(_HOST_NAME, name_of(node))
    term = {"matchExpressions": [{"key": _HOST_NAME, "operator": "In", "values": [host]}]}
    identity = {field: claim["metadata"][field] for field in ("namespace", "name", "uid")}
    marks = {matching.PROVISIONED_BY: LOCAL_PROVISIONER, matching.SELECTED_NODE: name_of(node)}
    if VOLUME_FOLDER in annotations_of(node):
        marks[CREATE_DIRECTORY] = "true"
    spec = {
        "accessModes": claim["spec"]["accessModes"],
        "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
        "claimRef": r.PERSISTENT_VOLUME_CLAIMS.type_meta | identity,
        "local": {"path": f"{folder}/{name}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        "persistentVolumeReclaimPolicy": class_["reclaimPolicy"],
        "storageClassName": name_of(class_),
    }
    return r.PERSISTENT_VOLUMES.type_meta | {
        "metadata": {"name": name, "annotations": marks, "finalizers": [LOCAL_PROVISIONER]},
        "spec": filled(spec, mountOptions=class_.get("mountOptions")),
    }


def _expanding(claim: Object, volume: Object) -> list[Step]:
    """A directory has no limit of its own, so only the figures change."""
    wanted = requested_storage(claim)
    steps: list[Step] = []
    if parse_quantity(dig(claim, "status", "capacity", "storage", default="0")) >= wanted:
        return []
    if matching.capacity_of(volume) < wanted:
        size = claim["spec"]["resources"]["requests"]["storage"]
        volume = with_spec(volume, capacity={"storage": size})
        steps.append(Update(r.PERSISTENT_VOLUMES, volume))
    grown = with_status(claim, capacity=volume["spec"]["capacity"])
    steps.append(Update(r.PERSISTENT_VOLUME_CLAIMS, grown, "status"))
    return [*steps, Event(claim, "VolumeResizeSuccessful", "Resize volume succeeded")]
