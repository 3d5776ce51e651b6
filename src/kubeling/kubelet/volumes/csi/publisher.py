"""Has drivers stage, publish and expand volumes, and undo that.

Nothing is taken to be mounted until a driver has said so to this process, so after a restart each
call is made again. CSI has them all idempotent.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from weakref import WeakValueDictionary

from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.volumes import statistics
from kubeling.kubelet.volumes.claims import Backing, mount_failure
from kubeling.kubelet.volumes.csi import expansion
from kubeling.kubelet.volumes.csi.drivers import Driver, Drivers
from kubeling.kubelet.volumes.csi.node_objects import NodeObjects
from kubeling.kubelet.volumes.csi.protocol import Ability, DriverFailure
from kubeling.kubelet.volumes.csi.records import MountRecord, Records
from kubeling.kubelet.volumes.csi.requests import common_fields, driver_settings, publishing_context
from kubeling.kubelet.volumes.csi.usage import VolumeUse
from kubeling.kubelet.volumes.plain import apply_fs_group
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import EMPTY, Object, dig, key_of, name_of, uid_of
from kubeling.machinery.resources import (
    CSI_DRIVERS,
    NODES,
    PERSISTENT_VOLUME_CLAIMS,
    VOLUME_ATTACHMENTS,
)
from kubeling.rules.attachments import Disk
from kubeling.runtime import mounts
from kubeling.runtime.protocol import RuntimeFailure
from kubeling.runtime.volume_folders import VolumeFolders

_UNITS = {1: statistics.in_bytes, 2: statistics.in_inodes}


class Publisher:
    def __init__(
        self, kit: Dependencies, folders: VolumeFolders, node: str, driver_came: Callable[[], None]
    ) -> None:
        self._kit, self._root, self._node = kit, folders.root, node
        self._objects = NodeObjects(kit, node)
        self._drivers = Drivers(kit.manager, folders, self._objects, driver_came)
        self._records = Records(folders.root)
        self._inherited = {each.target for each in self._records if each.published}
        self._staged: set[str] = set()
        self._cannot_grow: set[Disk] = set()
        """Those that a driver will not expand, for as long as they are on this node."""
        self._locks: WeakValueDictionary[Disk, asyncio.Lock] = WeakValueDictionary()
        self._use = kit.manager.queue("volumes-in-use", self._report_use)
        kit.manager.informer(NODES).on_change(self._on_node)
        kit.manager.informer(CSI_DRIVERS).on_change(lambda old, new: driver_came())

    async def publish(self, usage: VolumeUse) -> Path | None:
        """None until the volume is attached."""
        settings, target = await driver_settings(self._kit, usage), self._root / usage.target
        async with self._turn(usage.disk):
            record = self._record(usage, settings)
            if (context := await self._attachment(record)) is None:
                return None
            driver = self._drivers.get(usage.disk.driver)
            if usage.backing and record.target in self._inherited:
                await self._tell_of_reboot(record)
            if usage.backing and driver.can(Ability.STAGES):
                record = await self._stage(driver, usage, record, context)
            is_new = not await _is_mounted(target)
            await self._publish(driver, usage, record, settings, context)
        is_new = is_new or not condition_holds(usage.pod, "PodReadyToStartContainers")
        is_ours = is_new and not driver.can(Ability.MOUNTS_FOR_GROUP)
        if is_ours and usage.takes_fs_group(settings.get("fsGroupPolicy", "")):
            await apply_fs_group(usage.pod, target)
        return target

    async def republish(self, usage: VolumeUse) -> None:
        """For a driver that asks for it, so as to renew the files or its tokens."""
        settings = await driver_settings(self._kit, usage)
        if settings.get("requiresRepublish"):
            async with self._turn(usage.disk):
                record, driver = self._record(usage, settings), self._drivers.get(usage.disk.driver)
                if (context := await self._attachment(record)) is not None:
                    await self._publish(driver, usage, record, settings, context)

    async def expand(self, usage: VolumeUse) -> bool:
        """Grows a published volume if that is due. Returns whether nothing is left to try."""
        if usage.backing is None or usage.is_read_only or not self._is_due(usage, usage.backing):
            return True
        async with self._turn(usage.disk):
            # Another pod of the volume may have had its turn meanwhile.
            client, key = self._kit.client, key_of(usage.backing.claim)
            backing = usage.backing._replace(claim=await client.get(PERSISTENT_VOLUME_CLAIMS, key))
            return not self._is_due(usage, backing) or await expansion.expand(
                self._kit, usage.pod, backing, lambda: self._grow(usage)
            )

    async def figures(self, usage: VolumeUse) -> Object | None:
        record, figures = self._records.get(uid_of(usage.pod), usage.name), Object()
        with contextlib.suppress(RuntimeFailure):
            driver = self._drivers.get(usage.disk.driver)
            if record and driver.can(Ability.MEASURES):
                fields = {"volume_id": record.handle, **_paths(driver, record, "volume_path")}
                reply = await driver.call("NodeGetVolumeStats", mounts.ANSWER_SECONDS, **fields)
                for each in (each for each in reply.usage if each.unit in _UNITS):
                    figures |= _UNITS[each.unit](each.available, each.total, each.used)
        return figures or None

    async def unpublish(self, pod_uid: str, progressed: Callable[[], None]) -> None:
        """Tries all of the pod's volumes, and then raises the first failure."""
        work = (
            self._withdraw(each, progressed) for each in self._records if each.pod_uid == pod_uid
        )
        for outcome in await asyncio.gather(*work, return_exceptions=True):
            if outcome is not None:
                raise outcome

    def note_lost(self, pod_uid: str, target: Path) -> None:
        for record in self._records:
            if record.pod_uid == pod_uid and self._root / record.target == target:
                self._records.save(record, lost=True)

    def has_only_lost_mounts(self, pod_uid: str) -> bool:
        """A driver whose share has vanished may never succeed, and no pod is to wait for that."""
        left = [record for record in self._records if record.pod_uid == pod_uid]
        return bool(left) and all(record.lost or not record.published for record in left)

    @contextlib.asynccontextmanager
    async def _turn(self, disk: Disk) -> AsyncIterator[None]:
        """CSI wants no more than one call in flight for a volume."""
        lock = self._locks.setdefault(disk, asyncio.Lock())
        async with lock:
            yield

    def _record(self, usage: VolumeUse, settings: Object) -> MountRecord:
        uid, (driver, handle) = uid_of(usage.pod), usage.disk
        record = self._records.get(uid, usage.name)
        record = record or MountRecord(
            uid, usage.name, driver, handle, usage.target, size=usage.size
        )
        if record.disk != usage.disk:
            raise mount_failure(f'the pod has two CSI volumes that are named "{usage.name}"')
        attaches = usage.backing is not None and settings.get("attachRequired", True)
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
        status = (await self._kit.client.get(VOLUME_ATTACHMENTS, key))["status"]
        return status.get("attachmentMetadata", EMPTY) if status["attached"] else None

    async def _tell_of_reboot(self, record: MountRecord) -> None:
        """A driver that counts its publications must hear that one has ended without it."""
        self._inherited.remove(record.target)
        if (target := self._root / record.target) not in mounts.mount_points():
            with contextlib.suppress(OSError, DriverFailure):
                target.rmdir()  # fails if the driver serves its files without a mount
                await self._undo(record, "NodeUnpublishVolume", "target_path", record.target)

    async def _stage(
        self, driver: Driver, usage: VolumeUse, record: MountRecord, context: Object
    ) -> MountRecord:
        path, before = self._root / usage.staging, record
        if await mounts.condition_of(path) == "stale":
            await mounts.unmount(path)
            self._staged.discard(usage.staging)
        if usage.staging in self._staged:
            return self._records.save(record, staging=usage.staging)
        fields = await common_fields(self._kit, driver, usage, "nodeStageSecretRef")
        fields["volume_context"] = usage.source.get("volumeAttributes", EMPTY)
        fields |= {"staging_target_path": driver.path(usage.staging), "publish_context": context}
        record = self._records.save(record, staging=usage.staging)
        if not await _is_mounted(path):
            path.mkdir(mode=0o750, parents=True, exist_ok=True)
        await self._attempt(driver, "NodeStageVolume", fields, before, path)
        self._staged.add(usage.staging)
        return record

    async def _publish(
        self,
        driver: Driver,
        usage: VolumeUse,
        record: MountRecord,
        settings: Object,
        context: Object,
    ) -> None:
        fields = await common_fields(self._kit, driver, usage, "nodePublishSecretRef")
        fields["volume_context"] = await publishing_context(self._kit, usage, settings)
        fields |= _paths(driver, record, "target_path")
        fields |= {"readonly": usage.is_read_only, "publish_context": context}
        (target := self._root / record.target).parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        self._records.save(record, published=True)
        await self._attempt(driver, "NodePublishVolume", fields, record, target)

    async def _attempt(
        self, driver: Driver, method: str, fields: Object, before: MountRecord, path: Path
    ) -> None:
        """After a clear refusal there is nothing to undo, and the pod can go without the driver."""
        try:
            await driver.call(method, **fields)
        except DriverFailure as failure:
            if failure.is_final and path not in mounts.mount_points():
                self._records.save(before)
            raise

    def _is_due(self, usage: VolumeUse, backing: Backing) -> bool:
        if usage.disk in self._cannot_grow:
            return False
        record = self._records.get(uid_of(usage.pod), usage.name)
        known = record.size if record else usage.size
        return expansion.is_awaited(backing) or expansion.was_done_elsewhere(backing, known)

    async def _grow(self, usage: VolumeUse) -> None:
        driver = self._drivers.get(usage.disk.driver)
        record = self._records.get(uid_of(usage.pod), usage.name)
        if record and driver.can(Ability.EXPANDS):
            fields = await common_fields(self._kit, driver, usage, "nodeExpandSecretRef")
            fields |= _paths(driver, record, "volume_path")
            size = {"required_bytes": usage.size}
            try:
                await driver.call("NodeExpandVolume", capacity_range=size, **fields)
            except DriverFailure as failure:
                if failure.code in expansion.NEVER_RETRIED:
                    self._cannot_grow.add(usage.disk)
                elif failure.code in expansion.INFEASIBLE:
                    self._note_size(usage)  # or a shared volume would be asked about for ever
                raise
        self._note_size(usage)

    def _note_size(self, usage: VolumeUse) -> None:
        for record in (each for each in self._records if each.disk == usage.disk):
            self._records.save(record, size=usage.size)

    async def _withdraw(self, record: MountRecord, progressed: Callable[[], None]) -> None:
        target, staging = self._root / record.target, self._root / record.staging
        async with self._turn(record.disk):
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
            self._use.add("")

    async def _undo(self, record: MountRecord, method: str, field: str, path: str) -> None:
        """Only OK says that it is undone. NOT_FOUND says that the driver cannot find the volume."""
        driver = self._drivers.get(record.driver)
        await driver.call(method, volume_id=record.handle, **{field: driver.path(path)})

    def _in_use(self) -> list[str]:
        return sorted({record.disk.unique_name for record in self._records if record.attaches})

    async def _report_use(self, _: str) -> None:
        if self._kit.manager.informer(NODES).get(("", self._node)):
            await self._objects.report_use(self._in_use)

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        shown = dig(new, "status", "volumesInUse", default=[])
        if new and name_of(new) == self._node and shown != self._in_use():
            self._use.add("")


def _paths(driver: Driver, record: MountRecord, field: str) -> dict[str, str]:
    return {field: driver.path(record.target), "staging_target_path": driver.path(record.staging)}


async def _remove_if_broken(path: Path) -> bool:
    if is_broken := await mounts.condition_of(path) in ("stale", "hung"):
        await mounts.unmount(path)
    return is_broken


async def _is_mounted(path: Path) -> bool:
    """A stale mount is removed, to make way for a new one."""
    if (condition := await mounts.condition_of(path)) == "stale":
        await mounts.unmount(path)
    return condition in ("sound", "hung")
