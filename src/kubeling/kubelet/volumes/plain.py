"""The volumes that need no driver: `local`, `hostPath` and `nfs`.

A directory of the machine is handed to the runtime as it is. A share, or a block device that is to
hold files, is first mounted in the pod's folder. A blank device is formatted before that.

Upstream: pkg/volume/local, pkg/volume/hostpath and pkg/volume/nfs.
"""

import asyncio
import os
import stat
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kubeling.client.protocol import Client
from kubeling.kubelet.volumes import local_storage
from kubeling.kubelet.volumes.claims import Backing
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Object, name_of, uid_of
from kubeling.rules.local_storage import directory_of
from kubeling.runtime import mounts
from kubeling.runtime.containerd.host import run
from kubeling.runtime.host_paths import check_host_path
from kubeling.runtime.protocol import MountedVolume, mount_failure
from kubeling.runtime.volume_folders import VolumeFolders

_NFS, _LOCAL = "volumes/kubernetes.io~nfs", "volumes/kubernetes.io~local-volume"
_MOUNT_SECONDS = 120
_BLANK_BYTES = 1 << 20
_FORMATS = ("ext2", "ext3", "ext4", "xfs", "btrfs")


class PlainVolumes:
    def __init__(self, folders: VolumeFolders, client: Client) -> None:
        self._folders = folders
        self._client = client
        self._formatting = asyncio.Lock()

    async def set_up_claim(
        self, pod: Object, backing: Backing, *, read_only: bool
    ) -> MountedVolume:
        spec, name = backing.volume["spec"], name_of(backing.volume)
        if "local" in spec:
            return await self._local(pod, backing, read_only)
        if backing.is_block or not spec.keys() & {"hostPath", "nfs"}:
            raise mount_failure("Kubeling mounts only local, hostPath, nfs and csi volumes")
        mounted = await self.set_up(pod, name, spec, spec.get("mountOptions", ()))
        return mounted._replace(read_only=mounted.read_only or read_only)

    async def set_up(
        self, pod: Object, name: str, source: Object, options: Sequence[str] = ()
    ) -> MountedVolume:
        """For a `hostPath` or `nfs` source, in a pod's spec or in a PersistentVolume's."""
        if "hostPath" in source:
            path = self._folders.on_machine(source["hostPath"]["path"])
            await check_host_path(path, source["hostPath"].get("type", ""))
            return MountedVolume(str(path))
        share, target = source["nfs"], self._target(pod, _NFS, name)
        server, read_only = share["server"], share.get("readOnly", False)
        server = f"[{server}]" if ":" in server and not server.startswith("[") else server
        options = [*options, "ro"] if read_only else options
        await self._mount(f"{server}:{share['path']}", target, "nfs", options)
        return MountedVolume(str(target), read_only)

    async def unmount(self, pod_uid: str) -> None:
        for kind in (_NFS, _LOCAL):
            await mounts.unmount_below(self._folders.pod(pod_uid) / kind)

    async def _local(self, pod: Object, backing: Backing, read_only: bool) -> MountedVolume:
        spec = backing.volume["spec"]
        path, options = Path("/", spec["local"]["path"]), spec.get("mountOptions", ())
        if_missing = f'path "{path}" does not exist'
        if directory := directory_of(backing.volume):
            path = self._folders.claims / directory
            if_missing = local_storage.advice_on_missing_data(backing.volume, path)
            await local_storage.create_if_new(self._client, backing.volume, path)
        try:
            mode = (await mounts.off_loop(path.stat, path)).st_mode
        except FileNotFoundError:
            raise mount_failure(if_missing) from None
        if not (stat.S_ISBLK(mode) or (stat.S_ISDIR(mode) and not backing.is_block)):
            kinds = "a block device" if backing.is_block else "a directory or a block device"
            raise mount_failure(f'path "{path}" is not {kinds}')
        if backing.is_block:
            return MountedVolume(str(path), read_only, if_missing)
        target = self._target(pod, _LOCAL, name_of(backing.volume))
        if stat.S_ISBLK(mode):
            type_ = spec["local"].get("fsType") or "ext4"
            await self._format_if_blank(path, type_, read_only)
            await self._mount(str(path), target, type_, options)
            path = target
        elif options:
            await self._mount(str(path), target, "none", ["bind", *options])
            path = target
        if not read_only and not condition_holds(pod, "PodReadyToStartContainers"):
            await apply_fs_group(pod, path)
        return MountedVolume(str(path), read_only, if_missing)

    async def _format_if_blank(self, device: Path, type_: str, read_only: bool) -> None:
        """Blank means zeros at both ends, so that no data is lost for being of an unknown kind."""
        async with self._formatting:
            if read_only or not await mounts.off_loop(partial(_is_blank, device), device):
                return
            if type_ not in _FORMATS:
                raise mount_failure(f"cannot format {device}: use one of {', '.join(_FORMATS)}")
            await run(f"mkfs.{type_}", device)

    async def _mount(self, what: str, target: Path, type_: str, options: Sequence[str]) -> None:
        if await mounts.is_still_mounted(target):
            return
        await self._folders.share()
        target.mkdir(mode=0o750, parents=True, exist_ok=True)
        command = ("mount", "-t", type_, "-o", ",".join(options) or "defaults")
        try:
            async with asyncio.timeout(_MOUNT_SECONDS):
                await run(*command, "--", what, target)
        except TimeoutError:
            raise mount_failure(f"mounting {what} timed out") from None

    def _target(self, pod: Object, kind: str, name: str) -> Path:
        return self._folders.pod(uid_of(pod)) / kind / name


async def apply_fs_group(pod: Object, path: Path) -> None:
    """Gives the files to the pod's `fsGroup`, if it has one, so that any user in it can write."""
    context = pod["spec"]["securityContext"]
    if "fsGroup" in context:
        lazy = context.get("fsGroupChangePolicy") == "OnRootMismatch"
        await mounts.measure(path)  # the work has no time limit, so it must not begin in vain
        give = partial(mounts.give_to_group, path, context["fsGroup"], unless_top_has_it=lazy)
        await mounts.off_loop(give, path, None)


def _is_blank(device: Path) -> bool:
    with device.open("rb") as file:
        start = file.read(_BLANK_BYTES)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _BLANK_BYTES))
        return not (start + file.read()).strip(b"\0")
