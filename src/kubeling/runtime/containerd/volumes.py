"""A pod's volumes on this machine, and the mounts by which its containers get them."""

import asyncio
import contextlib
import os
import re
import shutil
import stat
from pathlib import Path

from kubeling.model.objects import Object, dig
from kubeling.model.quantity import parse_quantity
from kubeling.runtime.containerd.host import run
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.projection import project
from kubeling.runtime.protocol import Files, Launch, Mount, RuntimeFailure
from kubeling.runtime.state import Container, PodRef

_HOST_PATH_TESTS = {
    "Directory": stat.S_ISDIR,
    "File": stat.S_ISREG,
    "Socket": stat.S_ISSOCK,
    "CharDevice": stat.S_ISCHR,
    "BlockDevice": stat.S_ISBLK,
}


async def prepare_volume(layout: Layout, pod: Object, volume: Object, files: Files | None) -> None:
    folder, group = _folder(layout, pod, volume), dig(pod, "spec", "securityContext", "fsGroup")
    if "hostPath" in volume:
        _check_host_path(folder, volume["hostPath"]["type"])
    elif files is not None:
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, -1, -1 if group is None else group)
        folder.chmod(0o755 if group is None else 0o755 | stat.S_ISGID)
        project(folder, files, group)
    elif "emptyDir" in volume and volume["emptyDir"].get("medium", "Memory") == "Memory":
        await _prepare_scratch(folder, volume["emptyDir"], group)
    else:
        source = next(field for field in volume if field != "name")
        message = f"Kubeling does not support this {source} volume with real containers"
        raise RuntimeFailure("FailedMount", message)


async def mounts_for(layout: Layout, launch: Launch) -> list[Mount]:
    volumes = {volume["name"]: volume for volume in launch.pod["spec"].get("volumes", ())}
    mounts = []
    for index, wanted in enumerate(launch.mounts):
        volume = volumes[wanted["name"]]
        source = _folder(layout, launch.pod, volume)
        if "subPath" in wanted:
            pins = _pins(layout, PodRef.of(launch.pod), launch.spec["name"], launch.attempt)
            source = await _pin(source, wanted["subPath"], pins / str(index))
        read_only = wanted.get("readOnly") or not volume.keys() & {"emptyDir", "hostPath"}
        target, recursive = os.path.join("/", wanted["mountPath"]), wanted.get("recursiveReadOnly")
        propagation = wanted.get("mountPropagation", "None")
        mounts.append(
            Mount(str(source), target, bool(read_only), propagation, recursive == "Enabled")
        )
    return mounts


async def release_sub_paths(layout: Layout, pod: PodRef, run: Container) -> None:
    await remove_mounted(_pins(layout, pod, run.name, run.attempt))


async def remove_mounted(folder: Path) -> None:
    """Unmounts first, or the removal would reach into whatever is mounted."""
    if not folder.exists():
        return
    for point in sorted(_mount_points(), reverse=True):
        if point.is_relative_to(folder):
            await run("umount", "--lazy", "--no-canonicalize", point)
    await asyncio.to_thread(shutil.rmtree, folder)


def _pins(layout: Layout, pod: PodRef, container: str, attempt: int) -> Path:
    return layout.pod_run(pod.uid) / "subpaths" / f"{container}.{attempt}"


def _folder(layout: Layout, pod: Object, volume: Object) -> Path:
    if "hostPath" in volume:
        return Path("/", volume["hostPath"]["path"])
    on_disk = "emptyDir" in volume and "medium" not in volume["emptyDir"]
    name: str = volume["name"]
    return (layout.pod if on_disk else layout.pod_run)(PodRef.of(pod).uid) / "volumes" / name


def _check_host_path(path: Path, type_: str) -> None:
    if type_ == "DirectoryOrCreate":
        path.mkdir(mode=0o755, parents=True, exist_ok=True)
    elif type_ == "FileOrCreate" and not path.exists():
        path.touch(mode=0o644)
    wanted = type_.removesuffix("OrCreate")
    if wanted and not (path.exists() and _HOST_PATH_TESTS[wanted](path.stat().st_mode)):
        message = f"hostPath type check failed: {path} is not a {wanted.lower()}"
        raise RuntimeFailure("FailedMount", message)


async def _prepare_scratch(folder: Path, settings: Object, group: int | None) -> None:
    fresh = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if "medium" in settings and folder not in _mount_points():
        size = parse_quantity(settings.get("sizeLimit", "0")).value
        await run("mount", "-t", "tmpfs", "-o", f"size={size or '50%'}", "tmpfs", folder)
        fresh = True
    if fresh:
        os.chown(folder, -1, -1 if group is None else group)
        folder.chmod(0o777 if group is None else 0o777 | stat.S_ISGID)


async def _pin(volume: Path, sub_path: str, pinned: Path) -> Path:
    """Binds the sub-path by descriptor, since a running container may swap a link in on the way."""
    root = volume.resolve()
    target = (root / sub_path).resolve()
    if not target.is_relative_to(root):
        raise RuntimeFailure(
            "CreateContainerConfigError", f"subPath {sub_path!r} leaves its volume"
        )
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, opened := os.open(root, os.O_PATH))
        mode = stat.S_IMODE(os.fstat(opened).st_mode)
        for name in target.relative_to(root).parts:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=opened)
                stack.callback(
                    os.close, made := os.open(name, os.O_NOFOLLOW | os.O_DIRECTORY, dir_fd=opened)
                )
                os.fchmod(made, mode)
            stack.callback(
                os.close, opened := os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=opened)
            )
            if stat.S_ISLNK(os.fstat(opened).st_mode):
                raise RuntimeFailure(
                    "CreateContainerConfigError", f"subPath {sub_path!r} is changing"
                )
        pinned.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISDIR(os.fstat(opened).st_mode):
            pinned.mkdir(exist_ok=True)
        elif not pinned.exists():
            pinned.touch()
        await run(
            "mount", "--no-canonicalize", "--bind", f"/proc/{os.getpid()}/fd/{opened}", pinned
        )
    return pinned


def _mount_points() -> list[Path]:
    lines = Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines()
    return [
        Path(re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), line.split()[1])) for line in lines
    ]
