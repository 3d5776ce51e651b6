"""Has drivers stage, publish and expand volumes, and undo that.

The first pod that uses a volume on this node has it staged, and the last one has it unstaged. Each
has it published at a path of its own.

Two races shape the order of the steps. The kubelet may die during a call, so a record is written
before the call, and after a restart each call is made again: CSI has them all idempotent. And the
attach-detach controller may detach a disk just as it is being mounted, so the disk is first listed
in the Node's `volumesInUse`, and counts as attached only if the reply to that write says so.

Upstream: `csiMountMgr`, in pkg/volume/csi/csi_mounter.go, and `csiAttacher.MountDevice`, in
pkg/volume/csi/csi_attacher.go.
"""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path
from weakref import WeakValueDictionary

from kubeling.kubelet.shared.clients import client_of
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.volumes import statistics
from kubeling.kubelet.volumes.claims import Backing
from kubeling.kubelet.volumes.csi import expansion
from kubeling.kubelet.volumes.csi.drivers import Driver, Drivers
from kubeling.kubelet.volumes.csi.node_objects import NodeObjects
from kubeling.kubelet.volumes.csi.protocol import DriverFailure, NodeCapability
from kubeling.kubelet.volumes.csi.records import MountRecord, Records
from kubeling.kubelet.volumes.csi.requests import common_fields, driver_settings, publishing_context
from kubeling.kubelet.volumes.csi.usage import VolumeUse
from kubeling.kubelet.volumes.plain import apply_fs_group
from kubeling.machinery import resources
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import EMPTY, Object, dig, key_of, name_of, uid_of
from kubeling.machinery.resources import CSI_DRIVERS, NODES, VOLUME_ATTACHMENTS
from kubeling.rules.attachments import Disk
from kubeling.runtime import mounts
from kubeling.runtime.protocol import RuntimeFailure, mount_failure
from kubeling.runtime.volume_folders import VolumeFolders

_UNITS = {1: statistics.in_bytes, 2: statistics.in_inodes}


class Publisher:
    """`wake` is called when a driver or its CSIDriver arrives, so that mounts are tried again."""

    def __init__(
        self, deps: Dependencies, folders: VolumeFolders, node: str, wake: Callable[[], None]
    ) -> None:
        self._deps, self._root, self._node = deps, folders.root, node
        self._client = client_of(deps.manager, node)
        self._objects = NodeObjects(deps, node)
        self._drivers = Drivers(deps.manager, folders, self._objects, wake)
        self._records = Records(folders.root)
        self._inherited = {each.target for each in self._records if each.published}
        """The targets that an earlier process had published, and this one has not looked at."""
        self._staged: set[str] = set()
        """The staging paths that a driver has confirmed to this process."""
        self._cannot_grow: set[Disk] = set()
        """Those that a driver will not expand, for as long as they are on this node."""
        self._locks: WeakValueDictionary[Disk, asyncio.Lock] = WeakValueDictionary()
        self._in_use_queue = deps.manager.queue("volumes-in-use", self._report_use)
        deps.manager.informer(NODES).on_change(self._on_node)
        deps.manager.informer(CSI_DRIVERS).on_change(lambda old, new: wake())

    async def publish(self, use: VolumeUse) -> Path | None:
        """Returns where the volume is for this pod, or None while it is not attached."""
        settings, target = await driver_settings(self._deps, use), self._root / use.target
        async with self._lock(use.disk):
            record = self._record(use, settings)
            if (context := await self._attachment(record)) is None:
                return None
            driver = self._drivers.get(use.disk.driver)
            if use.backing and record.target in self._inherited:
                await self._unpublish_if_rebooted(record)
            if use.backing and driver.supports(NodeCapability.STAGE_UNSTAGE_VOLUME):
                record = await self._stage(driver, use, record, context)
            is_new = not await mounts.is_still_mounted(target)
            await self._publish(driver, use, record, settings, context)
        is_new = is_new or not condition_holds(use.pod, "PodReadyToStartContainers")
        needs_group = is_new and not driver.supports(NodeCapability.VOLUME_MOUNT_GROUP)
        if needs_group and use.takes_fs_group(settings.get("fsGroupPolicy", "")):
            await apply_fs_group(use.pod, target)
        return target

    async def republish(self, use: VolumeUse) -> None:
        """Publishes again if the driver asks for that, as it may to renew files or tokens."""
        settings = await driver_settings(self._deps, use)
        if settings.get("requiresRepublish"):
            async with self._lock(use.disk):
                record, driver = self._record(use, settings), self._drivers.get(use.disk.driver)
                if (context := await self._attachment(record)) is not None:
                    await self._publish(driver, use, record, settings, context)

    async def expand(self, use: VolumeUse) -> bool:
        """Grows a published volume if that is due. Returns whether nothing is left to try."""
        if use.backing is None or use.is_read_only or not self._is_due(use, use.backing):
            return True
        async with self._lock(use.disk):
            # Another pod of the volume may have had its turn meanwhile.
            key = key_of(use.backing.claim)
            claim = await self._client.get(resources.PERSISTENT_VOLUME_CLAIMS, key)
            backing = use.backing._replace(claim=claim)
            if not self._is_due(use, backing):
                return True
            return await expansion.expand(self._deps, use.pod, backing, lambda: self._grow(use))

    async def figures(self, use: VolumeUse) -> Object | None:
        """How full the volume is, if its driver can tell."""
        record, figures = self._records.get(uid_of(use.pod), use.name), Object()
        with contextlib.suppress(RuntimeFailure):
            driver = self._drivers.get(use.disk.driver)
            if record and driver.supports(NodeCapability.GET_VOLUME_STATS):
                fields = {"volume_id": record.handle, **_paths(driver, record, "volume_path")}
                reply = await driver.call("NodeGetVolumeStats", mounts.ANSWER_SECONDS, **fields)
                for each in (each for each in reply.usage if each.unit in _UNITS):
                    figures |= _UNITS[each.unit](each.available, each.total, each.used)
        return figures or None

    async def unpublish(self, pod_uid: str, progressed: Callable[[], None]) -> None:
        """Tries all of the pod's volumes, and then raises the first failure.

        `progressed` is called as soon as a broken mount has been removed, before the driver is
        asked.
        """
        records = (record for record in self._records if record.pod_uid == pod_uid)
        work = (self._unpublish(record, progressed) for record in records)
        for outcome in await asyncio.gather(*work, return_exceptions=True):
            if outcome is not None:
                raise outcome

    def mark_lost(self, pod_uid: str, target: Path) -> None:
        """Records that the mount at `target` was removed without its driver."""
        for record in self._records:
            if record.pod_uid == pod_uid and self._root / record.target == target:
                self._records.save(record, lost=True)

    def has_only_lost_mounts(self, pod_uid: str) -> bool:
        """A driver whose share has vanished may never succeed, and no pod is to wait for that."""
        left = [record for record in self._records if record.pod_uid == pod_uid]
        return bool(left) and all(record.lost or not record.published for record in left)

    def _lock(self, disk: Disk) -> asyncio.Lock:
        """CSI wants no more than one call in flight for a volume."""
        return self._locks.setdefault(disk, asyncio.Lock())

    def _record(self, use: VolumeUse, settings: Object) -> MountRecord:
        uid, (driver, handle) = uid_of(use.pod), use.disk
        if (record := self._records.get(uid, use.name)) is None:
            record = MountRecord(uid, use.name, driver, handle, use.target, size=use.size)
        if record.disk != use.disk:
            raise mount_failure(f'the pod has two CSI volumes that are named "{use.name}"')
        attaches = use.backing is not None and settings.get("attachRequired", True)
        return self._records.save(record, attaches=attaches)

    async def _attachment(self, record: MountRecord) -> Object | None:
        """What the attacher has to tell the node, or None if it has yet to finish."""
        if not record.attaches:
            return EMPTY
        node = await self._objects.report_use(self._in_use)
        attached = (each["name"] for each in node["status"].get("volumesAttached", ()))
        if record.disk.unique_name not in attached:
            return None
        key = "", record.disk.attachment_name(self._node)
        status = (await self._client.get(VOLUME_ATTACHMENTS, key))["status"]
        return status.get("attachmentMetadata", EMPTY) if status["attached"] else None

    async def _unpublish_if_rebooted(self, record: MountRecord) -> None:
        """A driver that counts its publications must hear that one has ended without it."""
        self._inherited.remove(record.target)
        if (target := self._root / record.target) not in mounts.mount_points():
            with contextlib.suppress(OSError, DriverFailure):
                target.rmdir()  # fails if the driver serves its files without a mount
                await self._undo(record, "NodeUnpublishVolume", "target_path", record.target)

    async def _stage(
        self, driver: Driver, use: VolumeUse, record: MountRecord, context: Object
    ) -> MountRecord:
        path, before = self._root / use.staging, record
        if await mounts.condition_of(path) == "stale":
            await mounts.unmount(path)
            self._staged.discard(use.staging)
        if use.staging in self._staged:
            return self._records.save(record, staging=use.staging)
        fields = await common_fields(self._deps, driver, use, "nodeStageSecretRef")
        fields["volume_context"] = use.source.get("volumeAttributes", EMPTY)
        fields |= {"staging_target_path": driver.path(use.staging), "publish_context": context}
        record = self._records.save(record, staging=use.staging)
        if not await mounts.is_still_mounted(path):
            path.mkdir(mode=0o750, parents=True, exist_ok=True)
        await self._call_or_roll_back(driver, "NodeStageVolume", fields, before, path)
        self._staged.add(use.staging)
        return record

    async def _publish(
        self, driver: Driver, use: VolumeUse, record: MountRecord, settings: Object, context: Object
    ) -> None:
        fields = await common_fields(self._deps, driver, use, "nodePublishSecretRef")
        fields["volume_context"] = await publishing_context(self._deps, use, settings)
        fields |= _paths(driver, record, "target_path")
        fields |= {"readonly": use.is_read_only, "publish_context": context}
        target = self._root / record.target
        target.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        self._records.save(record, published=True)
        await self._call_or_roll_back(driver, "NodePublishVolume", fields, record, target)

    async def _call_or_roll_back(
        self, driver: Driver, method: str, fields: Object, before: MountRecord, path: Path
    ) -> None:
        """After a clear refusal there is nothing to undo, and the pod can go without the driver."""
        try:
            await driver.call(method, **fields)
        except DriverFailure as failure:
            if failure.is_final and path not in mounts.mount_points():
                self._records.save(before)
            raise

    def _is_due(self, use: VolumeUse, backing: Backing) -> bool:
        if use.disk in self._cannot_grow:
            return False
        record = self._records.get(uid_of(use.pod), use.name)
        known = record.size if record else use.size
        return expansion.is_awaited(backing) or expansion.was_done_elsewhere(backing, known)

    async def _grow(self, use: VolumeUse) -> None:
        driver = self._drivers.get(use.disk.driver)
        record = self._records.get(uid_of(use.pod), use.name)
        if record and driver.supports(NodeCapability.EXPAND_VOLUME):
            fields = await common_fields(self._deps, driver, use, "nodeExpandSecretRef")
            fields |= _paths(driver, record, "volume_path")
            size = {"required_bytes": use.size}
            try:
                await driver.call("NodeExpandVolume", capacity_range=size, **fields)
            except DriverFailure as failure:
                if failure.code in expansion.NEVER_RETRIED:
                    self._cannot_grow.add(use.disk)
                elif failure.code in expansion.INFEASIBLE:
                    self._save_size(use)  # or a shared volume would be asked about for ever
                raise
        self._save_size(use)

    def _save_size(self, use: VolumeUse) -> None:
        for record in (each for each in self._records if each.disk == use.disk):
            self._records.save(record, size=use.size)

    async def _unpublish(self, record: MountRecord, progressed: Callable[[], None]) -> None:
        target, staging = self._root / record.target, self._root / record.staging
        async with self._lock(record.disk):
            others = (each for each in self._records if each.target != record.target)
            sharers = [each for each in others if record.staging and each.staging == record.staging]
            # A broken mount is removed first, since the driver would fail or hang over it.
            if await _remove_if_broken(target):
                record = self._records.save(record, lost=True)
            is_last = record.staging and all(each.lost for each in sharers)
            if is_last and await _remove_if_broken(staging):
                self._staged.discard(record.staging)
                record = self._records.save(record, lost=True)
            if record.lost:
                progressed()
            if record.published:
                await self._undo(record, "NodeUnpublishVolume", "target_path", record.target)
                await mounts.remove_mounted(target)
                record = self._records.save(record, published=False)
            if record.staging and not sharers:
                self._staged.discard(record.staging)
                await self._undo(record, "NodeUnstageVolume", "staging_target_path", record.staging)
                await mounts.unmount_below(staging)
                with contextlib.suppress(OSError):
                    staging.rmdir()
                    if staging.name == "globalmount":
                        staging.parent.rmdir()
            with contextlib.suppress(OSError):  # it holds the record, or the devices of other pods
                target.parent.rmdir()
            self._records.remove(record)
            self._cannot_grow &= {each.disk for each in self._records}
            self._in_use_queue.add("")

    async def _undo(self, record: MountRecord, method: str, field: str, path: str) -> None:
        """Only OK says that it is undone. NOT_FOUND says that the driver cannot find the volume."""
        driver = self._drivers.get(record.driver)
        await driver.call(method, volume_id=record.handle, **{field: driver.path(path)})

    def _in_use(self) -> list[str]:
        return sorted({record.disk.unique_name for record in self._records if record.attaches})

    async def _report_use(self, _: str) -> None:
        if self._deps.manager.informer(NODES).get(("", self._node)):
            await self._objects.report_use(self._in_use)

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        shown = dig(new, "status", "volumesInUse", default=[])
        if new and name_of(new) == self._node and shown != self._in_use():
            self._in_use_queue.add("")


def _paths(driver: Driver, record: MountRecord, field: str) -> dict[str, str]:
    return {field: driver.path(record.target), "staging_target_path": driver.path(record.staging)}


async def _remove_if_broken(path: Path) -> bool:
    if is_broken := await mounts.condition_of(path) in ("stale", "hung"):
        await mounts.unmount(path)
    return is_broken
