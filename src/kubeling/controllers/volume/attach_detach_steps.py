"""What attaching a disk to a node writes, and what it tells the pods that wait for it."""

from collections.abc import Sequence

from kubeling.machinery.objects import Object, dig, name_of, namespace_of, with_status
from kubeling.machinery.resources import NODES, VOLUME_ATTACHMENTS
from kubeling.reconcile.events import Event
from kubeling.reconcile.plan import Step, Update
from kubeling.rules.attachments import Disk

HANDLE_ANNOTATION = "kubeling.io/volume-handle"
"""With it an attachment can be undone even after its PersistentVolume is gone."""


def new_attachment(disk: Disk, volume: Object, node: str) -> Object:
    source = {"persistentVolumeName": name_of(volume)}
    meta = {"name": disk.attachment_name(node), "annotations": {HANDLE_ANNOTATION: disk.handle}}
    spec = {"attacher": disk.driver, "nodeName": node, "source": source}
    return VOLUME_ATTACHMENTS.type_meta | {"metadata": meta, "spec": spec}


def disks_attached(node: Object) -> list[Disk]:
    listed = dig(node, "status", "volumesAttached", default=())
    return [disk for each in listed if (disk := Disk.named(each["name"]))]


def disks_in_use(node: Object | None) -> list[Disk]:
    return list(filter(None, map(Disk.named, dig(node, "status", "volumesInUse", default=()))))


def listing(node: Object | None, disk: Disk, *, attached: bool) -> list[Step]:
    """Adds the disk to the node's `volumesAttached` or removes it, unless that is done."""
    if node is None or (disk in disks_attached(node)) == attached:
        return []
    before = node["status"].get("volumesAttached", ())
    listed = [each for each in before if each["name"] != disk.unique_name]
    listed += [{"name": disk.unique_name, "devicePath": ""}] if attached else []
    return [Update(NODES, with_status(node, volumesAttached=listed or None), "status")]


def succeeded(pod: Object, volume: Object) -> Event:
    message = f'AttachVolume.Attach succeeded for volume "{name_of(volume)}" '
    return Event(pod, "SuccessfulAttachVolume", message)


def failed(pod: Object, volume: Object, why: str) -> Event:
    message = f'AttachVolume.Attach failed for volume "{name_of(volume)}" : {why}'
    return Event(pod, "FailedAttachVolume", message, warning=True)


def taken(pod: Object, volume: Object, holders: Sequence[Object]) -> Event:
    """The Multi-Attach warning. It names no pod of another namespace."""
    near = [name_of(each) for each in holders if namespace_of(each) == namespace_of(pod)]
    users = [f"pod(s) {', '.join(near)}"] if near else []
    if far := len(holders) - len(near):
        users.append(f"{far} pod(s) in different namespaces")
    why = "exclusively attached to one node and can't be attached to another"
    why = f"used by {' and '.join(users)}" if users else why
    message = f'Multi-Attach error for volume "{name_of(volume)}" Volume is already {why}'
    return Event(pod, "FailedAttachVolume", message, warning=True)
