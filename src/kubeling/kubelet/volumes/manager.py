"""Mounts the claims, shares and CSI volumes of a real node's pods, beside the pods' own workers.

A mount may wait minutes for a disk to be attached, and an unmount for ever for a dead NFS server.
So a pod's worker never does either. It asks `mounted` whether all is there, and later `release`
whether all is gone. Each call says what is wanted, returns at once, and wakes the pod when that has
come true. Failures are retried with a back-off, or at once when a driver, an attachment or the
claim changes.

The trap is a share that hangs. A process that waits for it may be beyond even SIGKILL, so its pod
would never end. A second queue therefore looks at pods that have outlived their grace period, and
unmounts what hangs by force.

Upstream: `VolumeManager`, in pkg/kubelet/volumemanager.
Differs: works from a queue of pods, instead of comparing a desired and an actual state of the world
in a loop. A pod whose CSI mount is broken goes without waiting for the driver.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from kubeling.kubelet.shared.clients import client_of
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.volumes import claims, local_storage, statistics
from kubeling.kubelet.volumes.csi.publisher import Publisher
from kubeling.kubelet.volumes.csi.usage import VolumeUse
from kubeling.kubelet.volumes.plain import PlainVolumes
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Key, Object, dig, is_terminating, key_of, name_of, uid_of
from kubeling.machinery.resources import NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.local_storage import CREATE_DIRECTORY
from kubeling.rules.pods import by_node
from kubeling.rules.recycler import Recycler
from kubeling.rules.volume_matching import claimant_of
from kubeling.runtime import mounts
from kubeling.runtime.protocol import MountedVolume, RuntimeFailure, mount_failure
from kubeling.runtime.state import PodRef
from kubeling.runtime.volume_folders import VolumeFolders

_FAILURES = (RuntimeFailure, ApiError, OSError, SetupError)
_REFRESH_SECONDS = 30
_OVERDUE_SECONDS = 5
_log = logging.getLogger(__name__)


@dataclass
class _PodVolumes:
    ref: PodRef
    pod: Object | None
    """None once it has no more use for its volumes."""
    mounted: dict[str, MountedVolume] = field(default_factory=dict)
    uses: dict[str, VolumeUse] = field(default_factory=dict)
    """Only for the mounted volumes that come from a CSI driver."""
    failures: int = 0
    is_free: bool = False
    """Whether the pod may go, though a driver has yet to hear of it."""

    def claim_keys(self) -> list[Key]:
        if (pod := self.pod) is None:
            return []
        names = (claims.claim_name(pod, volume) for volume in claims.volumes_to_mount(pod))
        return [(self.ref.namespace, name) for name in names if name]


class VolumeManager:
    """The queue's key is a pod's uid, so its unmounting never overtakes a call that mounts."""

    def __init__(
        self, deps: Dependencies, folders: VolumeFolders, node: str, wake: Callable[[PodRef], None]
    ) -> None:
        self._deps, self._folders, self._node, self._wake = deps, folders, node, wake
        self._by_pod: dict[str, _PodVolumes] = {}
        self._plain = PlainVolumes(folders, client_of(deps.manager, node))
        self._csi = Publisher(deps, folders, node, self._retry_all)
        self._queue = deps.manager.queue("volumes", self._sync, workers=256)
        self._overdue = deps.manager.queue("overdue-volumes", self._abort_if_hung, workers=256)
        self._pods, self._nodes = deps.manager.informer(PODS), deps.manager.informer(NODES)
        for folder in sorted(folders.root.glob("pods/*")):
            self._overdue.add(folder.name)
        self._pods.on_change(self._on_pod)
        self._nodes.on_change(self._on_node)
        deps.manager.informer(PERSISTENT_VOLUME_CLAIMS).on_change(partial(self._on_claim, key_of))
        deps.manager.informer(PERSISTENT_VOLUMES).on_change(partial(self._on_claim, claimant_of))

    def mounted(self, pod: Object) -> Mapping[str, MountedVolume] | None:
        """Has the pod's volumes mounted, and gives them by name. None until all are there."""
        if not (wanted := claims.volumes_to_mount(pod)):
            return {}
        volumes = self._by_pod.setdefault(uid_of(pod), _PodVolumes(PodRef.of(pod), None))
        if volumes.pod is None or wanted != claims.volumes_to_mount(volumes.pod):
            self._queue.add(uid_of(pod))
        volumes.pod = pod
        return volumes.mounted if all(each["name"] in volumes.mounted for each in wanted) else None

    def release(self, pod: PodRef) -> bool:
        """Has the pod's volumes unmounted. Returns whether it may go, or else wakes it later."""
        volumes = self._by_pod.get(pod.uid)
        if volumes is None and not self._folders.pod(pod.uid).exists():
            return True
        if volumes is None or volumes.pod:
            self._by_pod[pod.uid] = volumes = _PodVolumes(pod, None)
            self._queue.add(pod.uid)
        return volumes.is_free

    async def recycle(self, pod: Object, recycler: Recycler) -> str:
        """Empties a released volume, as the pod's container would. Returns why not, if it fails."""
        try:
            source = local_storage.source_to_recycle(pod, recycler, self._folders.claims)
            mounted = await self._plain.set_up(pod, "vol", source)
            top, seconds = Path(mounted.path), pod["spec"].get("activeDeadlineSeconds")
            remove = partial(mounts.remove_tree, top / recycler.entry, keep_top=not recycler.entry)
            await mounts.off_loop(remove, top, seconds)
        except _FAILURES as error:
            return str(error)
        return ""

    async def statistics(self) -> dict[str, list[Object]]:
        """How full the volumes are, by the uids of their pods, as `/stats/summary` has it."""
        in_use = [(volumes, volumes.pod) for volumes in self._by_pod.values() if volumes.pod]
        found = await asyncio.gather(*(self._statistics_of(*each) for each in in_use))
        return {volumes.ref.uid: each for (volumes, _), each in zip(in_use, found, strict=True)}

    async def _statistics_of(self, volumes: _PodVolumes, pod: Object) -> list[Object]:
        async def entry(volume: Object) -> Object | None:
            if use := volumes.uses.get(volume["name"]):
                figures = await self._csi.figures(use)
            else:
                path = Path(volumes.mounted[volume["name"]].path)
                figures = await statistics.of_file_system(path)
            return statistics.entry(pod, volume, figures, self._deps.now()) if figures else None

        there = [each for each in claims.volumes_to_mount(pod) if each["name"] in volumes.mounted]
        return list(filter(None, await asyncio.gather(*map(entry, there))))

    async def _sync(self, uid: str) -> float | None:
        if (volumes := self._by_pod.get(uid)) is None:
            return None
        if pod := volumes.pod:
            work = (self._set_up(volumes, pod, volume) for volume in claims.volumes_to_mount(pod))
            succeeded = all(await asyncio.gather(*work))
        else:
            succeeded = await self._tear_down(volumes)
        if not succeeded:
            volumes.failures += 1
            return self._deps.now() + claims.retry_seconds(volumes.failures)
        volumes.failures = 0
        return self._deps.now() + _REFRESH_SECONDS if volumes.uses else None

    async def _set_up(self, volumes: _PodVolumes, pod: Object, volume: Object) -> bool:
        """Mounts the volume, or refreshes and expands it. False if it must be tried again."""
        name = volume["name"]
        try:
            if name not in volumes.mounted:
                if (mounted := await self._mount(volumes, pod, volume)) is None:
                    return False
                volumes.mounted[name] = mounted
            elif name in volumes.uses:
                use = VolumeUse(pod, volume, await self._backing(pod, volume))
                await self._csi.republish(use)
                volumes.uses[name] = use
            else:
                return True
            try:
                return name not in volumes.uses or await self._csi.expand(volumes.uses[name])
            finally:
                self._wake(volumes.ref)
        except _FAILURES as error:
            message = f'MountVolume.SetUp failed for volume "{name}" : {error}'
            self._deps.warn(pod, "", "FailedMount", message)
            return False

    async def _mount(
        self, volumes: _PodVolumes, pod: Object, volume: Object
    ) -> MountedVolume | None:
        """None while it is being attached."""
        backing = await self._backing(pod, volume)
        if backing and "ReadWriteOncePod" in backing.volume["spec"]["accessModes"]:
            self._check_sole_user(volumes, key_of(backing.claim))
        read_only = dig(volume, "persistentVolumeClaim", "readOnly", default=False)
        if "csi" in (backing.volume["spec"] if backing else volume):
            use = VolumeUse(pod, volume, backing)
            if (target := await self._csi.publish(use)) is None:
                return None
            volumes.uses[volume["name"]] = use
            return MountedVolume(str(target), read_only or use.is_read_only)
        if backing:
            return await self._plain.set_up_claim(pod, backing, read_only=read_only)
        return await self._plain.set_up(pod, volume["name"], volume)

    async def _backing(self, pod: Object, volume: Object) -> claims.Backing | None:
        if not claims.claim_name(pod, volume):
            return None
        if (node := self._nodes.get(("", self._node))) is None:
            raise mount_failure(f'node "{self._node}" is not registered')
        return await claims.backing_of(self._deps.sources, pod, node, volume)

    def _check_sole_user(self, volumes: _PodVolumes, claim: Key) -> None:
        users = (each for each in self._by_pod.values() if claim in each.claim_keys())
        if next(users, volumes) is not volumes:  # the pod that came first keeps the claim
            why = "uses the ReadWriteOncePod access mode and is already in use by another pod"
            raise mount_failure(f"volume {why}")

    async def _tear_down(self, volumes: _PodVolumes) -> bool:
        ref, folder = volumes.ref, self._folders.pod(volumes.ref.uid)
        try:
            await self._plain.unmount(ref.uid)
            await self._csi.unpublish(ref.uid, partial(self._free_if_lost, volumes))
            await mounts.remove_mounted(folder)
        except _FAILURES as error:
            _log.info("will unmount the volumes of pod %s again: %s", ref.name or ref.uid, error)
            if (pod := self._pods.get((ref.namespace, ref.name))) and uid_of(pod) == ref.uid:
                self._deps.warn(pod, "", "FailedUnmount", f"UnmountVolume.TearDown failed: {error}")
            self._free_if_lost(volumes)
            return False
        del self._by_pod[ref.uid]
        self._wake(ref)
        return True

    def _free_if_lost(self, volumes: _PodVolumes) -> None:
        if not volumes.is_free and self._csi.has_only_lost_mounts(volumes.ref.uid):
            volumes.is_free = True
            self._wake(volumes.ref)

    async def _abort_if_hung(self, uid: str) -> float | None:
        """Unmounts by force what hangs, once the pod is gone or has outlived its grace period."""
        if not self._may_have_containers(uid):
            return None
        if pod := next((p for p in self._pods.find(by_node, self._node) if uid_of(p) == uid), None):
            if not is_terminating(pod):
                return None
            due = parse_timestamp(pod["metadata"]["deletionTimestamp"]) + _OVERDUE_SECONDS
            if self._deps.now() < due:
                return due
        for path in mounts.mount_points():
            is_its = path.is_relative_to(self._folders.pod(uid))
            is_hung = is_its and await mounts.condition_of(path) == "hung"
            if is_hung and self._may_have_containers(uid):
                await mounts.unmount(path, force=True)
                self._csi.mark_lost(uid, path)
        return self._deps.now() + _OVERDUE_SECONDS

    def _may_have_containers(self, uid: str) -> bool:
        """Whether the pod has yet to release its volumes, which may be from before a restart."""
        volumes = self._by_pod.get(uid)
        return volumes.pod is not None if volumes else self._folders.pod(uid).exists()

    def _retry_all(self) -> None:
        for uid, volumes in self._by_pod.items():
            volumes.failures = 0
            self._queue.add(uid)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        is_leaving = new is None or is_terminating(new)
        if is_leaving and (pod := new or old) and claims.volumes_to_mount(pod):
            self._overdue.add(uid_of(pod))

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        before, after = (dig(each, "status", "volumesAttached") for each in (old, new))
        if new and name_of(new) == self._node and before != after:
            self._retry_all()

    def _on_claim(
        self, key: Callable[[Object], Any], old: Object | None, new: Object | None
    ) -> None:
        """The kubelet's own reports of a failed expansion must not cut its back-off short."""
        if new and _mount_inputs(old) != _mount_inputs(new):
            for uid, volumes in self._by_pod.items():
                if key(new) in volumes.claim_keys():
                    self._queue.add(uid)


def _mount_inputs(obj: Object | None) -> object:
    """The parts of a claim or a PersistentVolume whose change may let a mount succeed."""
    resizing = dig(obj, "status", "allocatedResourceStatuses", "storage")
    is_new = dig(obj, "metadata", "annotations", CREATE_DIRECTORY)
    return dig(obj, "spec"), dig(obj, "status", "phase"), resizing == "NodeResizePending", is_new
