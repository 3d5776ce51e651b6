"""Mounts the claims, shares and CSI volumes of a real node's pods, beside the pods' own workers."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.volumes import claims, local_storage, statistics
from kubeling.kubelet.volumes.csi.publisher import Publisher
from kubeling.kubelet.volumes.csi.usage import VolumeUse
from kubeling.kubelet.volumes.plain import PlainVolumes
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import (
    EMPTY,
    Key,
    Object,
    dig,
    is_terminating,
    key_of,
    name_of,
    uid_of,
    with_status,
)
from kubeling.machinery.resources import NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.local_storage import CREATE_DIRECTORY
from kubeling.rules.pods import by_node
from kubeling.rules.recycler import Recycler
from kubeling.rules.volume_matching import claimant_of
from kubeling.runtime import mounts
from kubeling.runtime.protocol import Placed, RuntimeFailure
from kubeling.runtime.state import PodRef
from kubeling.runtime.volume_folders import VolumeFolders

_FAILURES = (RuntimeFailure, ApiError, OSError, SetupError)
_REFRESH_SECONDS = 30
_OVERDUE_SECONDS = 5
_log = logging.getLogger(__name__)


@dataclass
class _Tenant:
    ref: PodRef
    pod: Object | None
    """None once it has no more use for its volumes."""
    placed: dict[str, Placed] = field(default_factory=dict)
    usages: dict[str, VolumeUse] = field(default_factory=dict)
    """For the CSI volumes among those."""
    failures: int = 0
    is_free: bool = False
    """Whether the pod may go, though a driver has yet to hear of it."""

    def claim_keys(self) -> list[Key]:
        pod = self.pod
        names = (
            [claims.claim_name_of(pod, each) for each in claims.mounted_volumes(pod)] if pod else ()
        )
        return [(self.ref.namespace, name) for name in names if name]


class VolumeManager:
    """A call to a driver is never given up halfway, so a pod's volumes have one worker."""

    def __init__(
        self, kit: Dependencies, folders: VolumeFolders, node: str, wake: Callable[[PodRef], None]
    ) -> None:
        self._kit, self._folders, self._node, self._wake = kit, folders, node, wake
        self._tenants: dict[str, _Tenant] = {}
        self._plain = PlainVolumes(folders, kit.client)
        self._csi = Publisher(kit, folders, node, self._retry_all)
        self._queue = kit.manager.queue("volumes", self._tend, workers=256)
        self._overdue = kit.manager.queue("overdue-volumes", self._abort_if_hung, workers=256)
        self._pods, self._nodes = kit.manager.informer(PODS), kit.manager.informer(NODES)
        for folder in sorted(folders.root.glob("pods/*")):
            self._overdue.add(folder.name)
        self._pods.on_change(self._on_pod)
        self._nodes.on_change(self._on_node)
        kit.manager.informer(PERSISTENT_VOLUME_CLAIMS).on_change(partial(self._on_claim, key_of))
        kit.manager.informer(PERSISTENT_VOLUMES).on_change(partial(self._on_claim, claimant_of))

    def placed(self, pod: Object) -> Mapping[str, Placed] | None:
        """By the names of the pod's volumes. None until all are there, which wakes the pod."""
        if not (wanted := claims.mounted_volumes(pod)):
            return EMPTY
        tenant = self._tenants.setdefault(uid_of(pod), _Tenant(PodRef.of(pod), None))
        if tenant.pod is None or wanted != claims.mounted_volumes(tenant.pod):
            self._queue.add(uid_of(pod))
        tenant.pod = pod
        return tenant.placed if all(each["name"] in tenant.placed for each in wanted) else None

    def release(self, pod: PodRef) -> bool:
        """Whether its volumes are unmounted. If not, the pod is woken when they are."""
        tenant = self._tenants.get(pod.uid)
        if tenant is None and not self._folders.pod(pod.uid).exists():
            return True
        if tenant is None or tenant.pod:
            self._tenants[pod.uid] = tenant = _Tenant(pod, None)
            self._queue.add(pod.uid)
        return tenant.is_free

    async def scrub(self, pod: Object, scrub: Recycler) -> None:
        """Does the work of the pod's container, which is never started, and reports the end."""
        work = partial(self._scrub, pod, scrub)
        if (why := await self._kit.errands.outcome(PodRef.of(pod), "scrub", work)) is not None:
            ended = with_status(pod, phase="Failed" if why else "Succeeded", message=why or None)
            await self._kit.client.update(PODS, ended, "status")

    async def _scrub(self, pod: Object, scrub: Recycler) -> str:
        """Returns why it failed, if it did."""
        try:
            source = local_storage.source_to_scrub(pod, scrub, self._folders.claims)
            placed = await self._plain.place(pod, "vol", source)
            top, seconds = Path(placed.path), pod["spec"].get("activeDeadlineSeconds")
            remove = partial(mounts.remove_tree, top / scrub.entry, keep_top=not scrub.entry)
            await mounts.off_loop(remove, top, seconds)
        except _FAILURES as error:
            return str(error)
        return ""

    async def statistics(self) -> dict[str, list[Object]]:
        """By the pods' uids, as `/stats/summary` has them."""
        tenants = [(tenant, tenant.pod) for tenant in self._tenants.values() if tenant.pod]
        found = await asyncio.gather(*(self._statistics_of(*each) for each in tenants))
        return {tenant.ref.uid: each for (tenant, _), each in zip(tenants, found, strict=True)}

    async def _statistics_of(self, tenant: _Tenant, pod: Object) -> list[Object]:
        async def entry(volume: Object) -> Object | None:
            if usage := tenant.usages.get(volume["name"]):
                figures = await self._csi.figures(usage)
            else:
                figures = await statistics.of_file_system(Path(tenant.placed[volume["name"]].path))
            return figures and statistics.entry(pod, volume, figures, self._kit.now())

        there = [each for each in claims.mounted_volumes(pod) if each["name"] in tenant.placed]
        return list(filter(None, await asyncio.gather(*map(entry, there))))

    async def _tend(self, uid: str) -> float | None:
        if (tenant := self._tenants.get(uid)) is None:
            return None
        if pod := tenant.pod:
            work = (self._set_up(tenant, pod, volume) for volume in claims.mounted_volumes(pod))
            succeeded = all(await asyncio.gather(*work))
        else:
            succeeded = await self._tear_down(tenant)
        if not succeeded:
            tenant.failures += 1
            return self._kit.now() + claims.retry_seconds(tenant.failures)
        tenant.failures = 0
        return self._kit.now() + _REFRESH_SECONDS if tenant.usages else None

    async def _set_up(self, tenant: _Tenant, pod: Object, volume: Object) -> bool:
        name = volume["name"]
        try:
            if name not in tenant.placed:
                if (placed := await self._place(tenant, pod, volume)) is None:
                    return False
                tenant.placed[name] = placed
            elif name in tenant.usages:
                usage = VolumeUse(pod, volume, await self._backing(pod, volume))
                await self._csi.republish(usage)
                tenant.usages[name] = usage
            else:
                return True
            try:
                return name not in tenant.usages or await self._csi.expand(tenant.usages[name])
            finally:
                self._wake(tenant.ref)
        except _FAILURES as error:
            message = f'MountVolume.SetUp failed for volume "{name}" : {error}'
            self._kit.warn(pod, "", "FailedMount", message)
            return False

    async def _place(self, tenant: _Tenant, pod: Object, volume: Object) -> Placed | None:
        """None while it is being attached."""
        usage = VolumeUse(pod, volume, backing := await self._backing(pod, volume))
        if backing and "ReadWriteOncePod" in backing.volume["spec"]["accessModes"]:
            self._check_sole_user(tenant, key_of(backing.claim))
        read_only = dig(volume, "persistentVolumeClaim", "readOnly", default=False)
        if "csi" in (backing.volume["spec"] if backing else volume):
            if (target := await self._csi.publish(usage)) is None:
                return None
            tenant.usages[volume["name"]] = usage
            return Placed(str(target), read_only or usage.is_read_only)
        if backing:
            return await self._plain.place_claim(pod, backing, read_only=read_only)
        return await self._plain.place(pod, volume["name"], volume)

    async def _backing(self, pod: Object, volume: Object) -> claims.Backing | None:
        if not claims.claim_name_of(pod, volume):
            return None
        if (node := self._nodes.get(("", self._node))) is None:
            raise claims.mount_failure(f'node "{self._node}" is not registered')
        return await claims.backing_of(self._kit.sources, pod, node, volume)

    def _check_sole_user(self, tenant: _Tenant, claim: Key) -> None:
        if (
            next((each for each in self._tenants.values() if claim in each.claim_keys()), tenant)
            is not tenant
        ):
            why = "uses the ReadWriteOncePod access mode and is already in use by another pod"
            raise claims.mount_failure(f"volume {why}")

    async def _tear_down(self, tenant: _Tenant) -> bool:
        ref, folder = tenant.ref, self._folders.pod(tenant.ref.uid)
        try:
            await self._plain.unmount(ref.uid)
            await self._csi.unpublish(ref.uid, partial(self._free_if_lost, tenant))
            await mounts.remove_mounted(folder)
        except _FAILURES as error:
            _log.info("will unmount the volumes of pod %s again: %s", ref.name or ref.uid, error)
            if (pod := self._pods.get((ref.namespace, ref.name))) and uid_of(pod) == ref.uid:
                self._kit.warn(pod, "", "FailedUnmount", f"UnmountVolume.TearDown failed: {error}")
            self._free_if_lost(tenant)
            return False
        del self._tenants[ref.uid]
        self._wake(ref)
        return True

    def _free_if_lost(self, tenant: _Tenant) -> None:
        if not tenant.is_free and self._csi.has_only_lost_mounts(tenant.ref.uid):
            tenant.is_free = True
            self._wake(tenant.ref)

    async def _abort_if_hung(self, uid: str) -> float | None:
        """A process that waits for a hung share may be beyond SIGKILL until the wait is failed."""
        if not self._may_have_containers(uid):
            return None
        if pod := next((p for p in self._pods.find(by_node, self._node) if uid_of(p) == uid), None):
            if not is_terminating(pod):
                return None
            due = parse_timestamp(pod["metadata"]["deletionTimestamp"]) + _OVERDUE_SECONDS
            if self._kit.now() < due:
                return due
        for path in mounts.mount_points():
            is_its = path.is_relative_to(self._folders.pod(uid))
            is_hung = is_its and await mounts.condition_of(path) == "hung"
            if is_hung and self._may_have_containers(uid):
                await mounts.unmount(path, force=True)
                self._csi.note_lost(uid, path)
        return self._kit.now() + _OVERDUE_SECONDS

    def _may_have_containers(self, uid: str) -> bool:
        """Whether it has volumes that it has not released. They may be from before a restart."""
        tenant = self._tenants.get(uid)
        return tenant.pod is not None if tenant else self._folders.pod(uid).exists()

    def _retry_all(self) -> None:
        for uid, tenant in self._tenants.items():
            tenant.failures = 0
            self._queue.add(uid)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if (
            (pod := new or old)
            and (new is None or is_terminating(new))
            and claims.mounted_volumes(pod)
        ):
            self._overdue.add(uid_of(pod))

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        before, after = (dig(each, "status", "volumesAttached") for each in (old, new))
        if new and name_of(new) == self._node and before != after:
            self._retry_all()

    def _on_claim(
        self, key: Callable[[Object], Any], old: Object | None, new: Object | None
    ) -> None:
        """The kubelet's own reports of a failed expansion must not cut its back-off short."""
        if new and _wishes(old) != _wishes(new):
            for uid, tenant in self._tenants.items():
                if key(new) in tenant.claim_keys():
                    self._queue.add(uid)


def _wishes(obj: Object | None) -> object:
    resizing = dig(obj, "status", "allocatedResourceStatuses", "storage")
    is_new = dig(obj, "metadata", "annotations", CREATE_DIRECTORY)
    return dig(obj, "spec"), dig(obj, "status", "phase"), resizing == "NodeResizePending", is_new
