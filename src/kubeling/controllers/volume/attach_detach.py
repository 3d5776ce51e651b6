"""Asks CSI attachers to put each disk on the nodes whose pods need it, and to take it off again.

A cloud disk must be attached to a machine before it can be mounted. This controller creates a
VolumeAttachment, the driver's attacher does the work and says so, and the disk is then listed in
the node's `volumesAttached`, which is the kubelet's sign to mount it.

There are two ways to corrupt a disk. One is to attach a single-writer disk to two nodes, so one
plan covers one disk on all nodes. The other is to detach it while it is mounted, so the controller
waits for it to leave the node's `volumesInUse`. A dead node never says so. Its disk is taken after
six minutes, or at once if the node is tainted `out-of-service`.

Upstream: `AttachDetachController`, in pkg/controller/volume/attachdetach.
Differs: it plans from the objects, where Kubernetes keeps a desired and an actual state of the
world in memory. An attachment carries its disk's handle in an annotation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kubeling.client.identity import controller_identity
from kubeling.controllers.volume import attach_detach_steps as steps
from kubeling.controllers.volume.attach_detach_steps import disks_attached, disks_in_use, listing
from kubeling.controllers.volume.storage import Storage, claims_of
from kubeling.machinery import resources as r
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    dig,
    is_terminating,
    key_of,
    name_of,
    text_at,
)
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Confirm, Create, Delete, Plan
from kubeling.rules.attachments import Disk
from kubeling.rules.node_health import is_out_of_service
from kubeling.rules.pods import by_node, node_of
from kubeling.rules.volumes import CONTROLLER_ATTACHES

_ATTACH_SECONDS = 120
_UNMOUNT_SECONDS = 360
"""After this long, a disk is taken from a node that is not ready without waiting for its word."""
_SHARED_MODES = frozenset(("ReadWriteMany", "ReadOnlyMany"))


class _Demand(NamedTuple):
    """The pods on one node that need a disk, and the volume by which they know it."""

    volume: Object
    pods: list[Object]


@dataclass
class _Memory:
    unwanted_since: dict[str, float] = field(default_factory=dict)
    """For the attachments that wait to be unmounted."""
    unseen: dict[Disk, list[str]] = field(default_factory=dict)
    """Attachments that were asked for, and may exist though the cache does not show them."""


class AttachDetachController(Controller[Disk]):
    name = "persistentvolume-attach-detach-controller"
    identity = controller_identity("attachdetach-controller")
    event_source = "attachdetach-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._memory = manager.remember(self.name, _Memory)
        self._storage = Storage(manager)
        self._nodes = self.watch(r.NODES, lambda node: disks_attached(node) + disks_in_use(node))
        self._nodes.on_change(self._on_node)
        self._drivers = self.watch(r.CSI_DRIVERS, self._disks_of_driver)
        self._attachments = self.watch(r.VOLUME_ATTACHMENTS, self._disks_of_attachment)
        self._attachments.on_change(self._on_attachment)
        self.watch(r.PERSISTENT_VOLUMES, _disks_of_volume)
        self.watch(r.PERSISTENT_VOLUME_CLAIMS, self._disks_of_claim)
        self.watch(r.PODS, self._disks_of_pod)

    def plan(self, key: Disk, now: float) -> Plan:
        volumes = self._storage.volumes.find(_disks_of_volume, key)
        present, demands = self._present(key, volumes), self._demands(key, volumes)
        if not volumes:
            self._memory.unseen.pop(key, None)
        listers = map(name_of, self._nodes.find(disks_attached, key))
        plans = []
        for name in dict.fromkeys((*present, *listers, *demands)):
            attachment, demand = present.get(name), demands.get(name)
            if attachment and demand and not is_terminating(attachment):
                plans.append(self._keeping(key, attachment, demand, now))
            elif attachment and not is_terminating(attachment):
                plans.append(self._detaching(key, attachment, now))
            elif unlisting := listing(self._nodes.get(("", name)), key, attached=False):
                plans.append(Plan(unlisting))
            elif demand and not attachment:
                plans.append(self._attaching(key, name, demands, present))
        deadline = min((plan.recheck_at for plan in plans if plan.recheck_at), default=None)
        return Plan([step for plan in plans for step in plan.steps], deadline)

    def _present(self, disk: Disk, volumes: list[Object]) -> dict[str, Object]:
        """The attachments by node. Those with names of another form are somebody else's."""
        entries = (disk, *map(name_of, volumes))
        found = (each for entry in entries for each in self._attachments.find(_by_source, entry))
        return {
            each["spec"]["nodeName"]: each
            for each in found
            if name_of(each) == disk.attachment_name(each["spec"]["nodeName"])
        }

    def _demands(self, disk: Disk, volumes: list[Object]) -> dict[str, _Demand]:
        demands: dict[str, _Demand] = {}
        if dig(self._drivers.get(("", disk.driver)), "spec", "attachRequired", default=True):
            for volume in volumes:
                claim = self._storage.claim_of(volume)
                if claim and claim["spec"].get("volumeName") == name_of(volume):
                    for pod in self._storage.users_of(key_of(claim)):
                        if _is_managed(self._nodes.get(("", node_of(pod)))):
                            demands.setdefault(node_of(pod), _Demand(volume, [])).pods.append(pod)
        return demands

    def _attaching(
        self, disk: Disk, node: str, demands: dict[str, _Demand], present: dict[str, Object]
    ) -> Plan:
        volume, pods = demands[node]
        attachment = steps.new_attachment(disk, volume, node)
        if not _SHARED_MODES.isdisjoint(volume["spec"]["accessModes"]):
            return Plan([Create(r.VOLUME_ATTACHMENTS, attachment)])
        if present:
            holders = [pod for name in present if name in demands for pod in demands[name].pods]
            return Plan([steps.taken(pod, volume, holders) for pod in pods])
        if node != next(iter(demands)):
            return NOTHING_TO_DO
        rivals = [name for name in self._memory.unseen.get(disk, ()) if name != name_of(attachment)]
        self._memory.unseen[disk] = [*rivals, name_of(attachment)]
        absent = (Confirm(r.VOLUME_ATTACHMENTS, "", lambda found: not found, n) for n in rivals)
        return Plan([*absent, Create(r.VOLUME_ATTACHMENTS, attachment)])

    def _keeping(self, disk: Disk, attachment: Object, demand: _Demand, now: float) -> Plan:
        self._memory.unwanted_since.pop(name_of(attachment), None)
        node = self._nodes.get(("", attachment["spec"]["nodeName"]))
        volume, pods = demand
        attached = attachment["status"]["attached"]
        writes = listing(node, disk, attached=attached)
        if attached:
            return Plan([*writes, *(steps.succeeded(pod, volume) for pod in pods if writes)])
        why = text_at(attachment, "status", "attachError", "message")
        due = parse_timestamp(attachment["metadata"]["creationTimestamp"]) + _ATTACH_SECONDS
        if not why and now < due:
            return Plan(writes, due)
        late = f"external-attacher of {disk.driver} CSI driver to attach volume {disk.handle}"
        why = why or f"timed out waiting for {late}"
        return Plan([*writes, *(steps.failed(pod, volume, why) for pod in pods)])

    def _detaching(self, disk: Disk, attachment: Object, now: float) -> Plan:
        name = attachment["spec"]["nodeName"]
        waiting = self._memory.unwanted_since
        node = self._nodes.get(("", name))
        is_mounted = disk in disks_in_use(node) if node else name_of(attachment) in waiting
        if is_mounted and not is_out_of_service(node):
            due = waiting.setdefault(name_of(attachment), now) + _UNMOUNT_SECONDS
            if now < due or (node and condition_holds(node, "Ready")):
                return Plan(recheck_at=due if now < due else None)

        def is_as_seen(found: list[Object]) -> bool:
            return is_mounted or not any(disk in disks_in_use(each) for each in found)

        # Either step fails if the kubelet has begun to mount the disk since we looked.
        first = listing(node, disk, attached=False) or [Confirm(r.NODES, "", is_as_seen, name)]
        return Plan([*first, Delete(r.VOLUME_ATTACHMENTS, attachment)])

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        if (node := new or old) is None or not self._storage.volumes.all():
            return
        for disk in () if new else set(disks_in_use(node)) & set(disks_attached(node)):
            name = disk.attachment_name(name_of(node))
            self._memory.unwanted_since.setdefault(name, self.manager.clock.now())
        if _is_managed(old) != _is_managed(new):
            for pod in self._storage.pods.find(by_node, name_of(node)):
                self.queue.add_all(self._disks_of_pod(pod))

    def _on_attachment(self, old: Object | None, new: Object | None) -> None:
        if old and new is None:
            self._memory.unwanted_since.pop(name_of(old), None)
        for disk in self._disks_of_attachment(new) if new else ():
            self._memory.unseen.pop(disk, None)

    def _disks_of_driver(self, driver: Object) -> list[Disk]:
        disks = (disk for each in self._storage.volumes.all() for disk in _disks_of_volume(each))
        return sorted(disk for disk in disks if disk.driver == name_of(driver))

    def _disks_of_attachment(self, attachment: Object) -> list[Disk]:
        (source,) = _by_source(attachment)
        if isinstance(source, Disk):
            return [source]
        return _disks_of_volume(self._storage.volumes.get(("", source)))

    def _disks_of_claim(self, claim: Object | None) -> list[Disk]:
        return _disks_of_volume(self._storage.volume_of(claim))

    def _disks_of_pod(self, pod: Object) -> Iterator[Disk]:
        for key in claims_of(pod) if self._storage.volumes.all() else ():
            yield from self._disks_of_claim(self._storage.claims.get(key))


def _disks_of_volume(volume: Object | None) -> list[Disk]:
    return [disk] if (disk := Disk.of(volume)) else []


def _by_source(attachment: Object) -> tuple[Disk | str]:
    """Indexes an attachment by its disk if it names one, or else by its volume's name."""
    if handle := annotations_of(attachment).get(steps.HANDLE_ANNOTATION):
        return (Disk(attachment["spec"]["attacher"], handle),)
    return (text_at(attachment, "spec", "source", "persistentVolumeName"),)


def _is_managed(node: Object | None) -> bool:
    return node is not None and CONTROLLER_ATTACHES in annotations_of(node)
