"""A pod's volumes on this machine, and the mounts by which its containers get them.

To CRI a volume is only a path to bind into a container. So each becomes a folder: an `emptyDir` on
the disk or as a tmpfs, and files from the API below `/run`.

The trap is `subPath`. A running container can replace that path with a link to `/`, between the
kubelet's check and the runtime's mount. So the path is opened one step at a time without following
links, and the open descriptor is bound to a place outside the volume.

Upstream: pkg/volume/emptydir, pkg/volume/util/subpath, and `makeMounts`, in
pkg/kubelet/kubelet_pods.go.
"""

import contextlib
import os
import stat
from functools import partial
from pathlib import Path

from kubeling.machinery.objects import Object, dig
from kubeling.machinery.quantity import parse_quantity
from kubeling.runtime.containerd.cgroups import Limits
from kubeling.runtime.containerd.host import run
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.host_paths import check_host_path
from kubeling.runtime.mounts import mount_points, off_loop, remove_mounted
from kubeling.runtime.projection import project
from kubeling.runtime.protocol import Files, Launch, Mount, misconfigured, mount_failure
from kubeling.runtime.state import Container, PodRef
from kubeling.runtime.volume_folders import VolumeFolders


async def prepare_volume(
    layout: Layout, folders: VolumeFolders, pod: Object, volume: Object, files: Files | None
) -> None:
    folder = _folder(layout, folders, pod, volume)
    group = dig(pod, "spec", "securityContext", "fsGroup")
    if "hostPath" in volume:
        if folder.is_relative_to(folders.root):
            await folders.share()
        await check_host_path(folder, volume["hostPath"]["type"])
    elif files is not None:
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, -1, -1 if group is None else group)
        folder.chmod(0o755 if group is None else 0o755 | stat.S_ISGID)
        project(folder, files, group)
    elif "emptyDir" in volume and volume["emptyDir"].get("medium", "Memory") == "Memory":
        await _prepare_empty_dir(folder, pod, volume["emptyDir"], group)
    else:
        source = next(field for field in volume if field != "name")
        raise mount_failure(f"Kubeling does not support this {source} volume with real containers")


async def mounts_for(layout: Layout, folders: VolumeFolders, launch: Launch) -> list[Mount]:
    """One mount for each of the container's `volumeMounts`. Files from the API are read-only."""
    volumes = {volume["name"]: volume for volume in launch.pod["spec"].get("volumes", ())}
    mounts = []
    for index, wanted in enumerate(launch.mounts):
        volume = volumes[wanted["name"]]
        if mounted := launch.mounted.get(wanted["name"]):
            source, is_fixed = Path(mounted.path), mounted.read_only
            # containerd would make an empty directory in its place.
            if mounted.if_missing and not await off_loop(source.exists, source):
                raise misconfigured(mounted.if_missing)
        else:
            source = _folder(layout, folders, launch.pod, volume)
            is_fixed = not volume.keys() & {"emptyDir", "hostPath"}
        if "subPath" in wanted:
            ref = PodRef.of(launch.pod)
            folder = _sub_path_folder(layout, ref, launch.spec["name"], launch.attempt)
            source = await _bind_sub_path(source, wanted["subPath"], folder / str(index))
        read_only = bool(wanted.get("readOnly") or is_fixed)
        target = os.path.join("/", wanted["mountPath"])
        recursive = wanted.get("recursiveReadOnly") == "Enabled"
        propagation = wanted.get("mountPropagation", "None")
        mounts.append(Mount(str(source), target, read_only, propagation, recursive))
    return mounts


async def release_sub_paths(layout: Layout, pod: PodRef, run: Container) -> None:
    await remove_mounted(_sub_path_folder(layout, pod, run.name, run.attempt))


def _sub_path_folder(layout: Layout, pod: PodRef, container: str, attempt: int) -> Path:
    return layout.pod_run(pod.uid) / "subpaths" / f"{container}.{attempt}"


def _folder(layout: Layout, folders: VolumeFolders, pod: Object, volume: Object) -> Path:
    if "hostPath" in volume:
        return folders.on_machine(volume["hostPath"]["path"])
    on_disk = "emptyDir" in volume and "medium" not in volume["emptyDir"]
    name: str = volume["name"]
    return (layout.pod if on_disk else layout.pod_run)(PodRef.of(pod).uid) / "volumes" / name


async def _prepare_empty_dir(
    folder: Path, pod: Object, settings: Object, group: int | None
) -> None:
    fresh = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if "medium" in settings and folder not in mount_points():
        asked = parse_quantity(settings.get("sizeLimit", "0")).value
        size = min(filter(None, (asked, Limits.of_pod(pod["spec"]).memory)), default="100%")
        await run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder)
        fresh = True
    if fresh:
        os.chown(folder, -1, -1 if group is None else group)
        folder.chmod(0o777 if group is None else 0o777 | stat.S_ISGID)


async def _bind_sub_path(volume: Path, sub_path: str, bound: Path) -> Path:
    """Binds the sub-path by descriptor, since a running container may swap a link in on the way."""
    opened, is_folder = await off_loop(partial(_open_below, volume, sub_path), volume)
    try:
        bound.parent.mkdir(parents=True, exist_ok=True)
        if bound not in mount_points():
            (bound.mkdir if is_folder else bound.touch)(exist_ok=True)
        source = f"/proc/{os.getpid()}/fd/{opened}"
        await run("mount", "--no-canonicalize", "--bind", source, bound)
    finally:
        os.close(opened)
    return bound


def _open_below(volume: Path, sub_path: str) -> tuple[int, bool]:
    """Makes the directories that are missing. Also says whether what it opens is one."""
    root = volume.resolve()
    target = (root / sub_path).resolve()
    if not target.is_relative_to(root):
        raise misconfigured(f"subPath {sub_path!r} leaves its volume")
    with contextlib.ExitStack() as stack:
        opened = os.open(root, os.O_PATH)
        stack.callback(os.close, opened)
        mode = stat.S_IMODE(os.fstat(opened).st_mode)
        for name in target.relative_to(root).parts:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=opened)
                made = os.open(name, os.O_NOFOLLOW | os.O_DIRECTORY, dir_fd=opened)
                stack.callback(os.close, made)
                os.fchmod(made, mode)
            opened = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=opened)
            stack.callback(os.close, opened)
            if stat.S_ISLNK(os.fstat(opened).st_mode):
                raise misconfigured(f"subPath {sub_path!r} is changing")
        return os.dup(opened), stat.S_ISDIR(os.fstat(opened).st_mode)
