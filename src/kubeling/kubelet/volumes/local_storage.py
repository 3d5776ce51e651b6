"""The node's share of the built-in storage class: it makes and finds the volumes' directories.

A volume that is new and one that has lost its data both lack a directory. Only the first may get an
empty one, or a database would start afresh as if nothing had happened. So the PersistentVolume is
marked as new until its directory is safe on the disk.

Upstream: none; Kubernetes has no built-in class, and an add-on provisioner does this job.
"""

import posixpath
from functools import partial
from pathlib import Path

from kubeling.client.protocol import Client
from kubeling.machinery.objects import Object, key_of, name_of, namespace_of, text_at, updated
from kubeling.machinery.resources import PERSISTENT_VOLUMES
from kubeling.rules.local_storage import CREATE_DIRECTORY, DIRECTORY_PREFIX, awaits_directory
from kubeling.rules.recycler import Recycler
from kubeling.runtime import mounts


async def create_if_new(client: Client, volume: Object, directory: Path) -> None:
    """Makes the directory, and removes the volume's mark before any container can write."""
    if awaits_directory(volume):
        _create(directory)
        for folder in (directory.parent, directory.parent.parent):
            await mounts.off_loop(partial(mounts.sync_folder, folder), folder, None)
        patch = {"metadata": {"annotations": {CREATE_DIRECTORY: None}}}
        await client.patch(PERSISTENT_VOLUMES, key_of(volume), patch)


def advice_on_missing_data(volume: Object, directory: Path) -> str:
    return (
        f'the data of volume "{name_of(volume)}" is missing: {directory} does not exist. Put that '
        "directory back, or run `kubeling restore` with a backup that holds volumes. To start "
        f"with an empty volume, run `kubectl annotate pv {name_of(volume)} {CREATE_DIRECTORY}=true`"
        ", and if this pod has run before, delete it"
    )


def source_to_recycle(pod: Object, recycler: Recycler, folder: Path) -> Object:
    """The volume that a recycler pod is to work on, moved into this state directory.

    A recycler from before a restore names the old state directory, which may still be in use.
    """
    path = posixpath.join(text_at(recycler.source, "hostPath", "path"), recycler.entry).rstrip("/")
    parent, name = posixpath.split(path)
    is_built_in = posixpath.basename(parent) == folder.name and name.startswith(DIRECTORY_PREFIX)
    if not (is_built_in and namespace_of(pod) == "kube-system"):
        return recycler.source
    own = folder if recycler.entry else folder / name
    return {"hostPath": updated(recycler.source["hostPath"], path=str(own))}


def _create(directory: Path) -> None:
    """Any user in a container may write to it, and none on the machine can reach it."""
    directory.parent.mkdir(mode=0o700, exist_ok=True)
    if not directory.exists():
        (draft := directory.with_name(f".{directory.name}")).mkdir(exist_ok=True)
        draft.chmod(0o777)
        draft.rename(directory)
