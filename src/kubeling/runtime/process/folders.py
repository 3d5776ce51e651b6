"""A local pod's files: its volumes, a root for each container, and a kubeconfig.

A local process has no mounts of its own. So a volume that the spec mounts at `/etc/app` is a link
at `$KUBELING_ROOT/etc/app`.

On Windows most users may make no symbolic links, on which the swap of a ConfigMap's files rests.
So there each mount of such a volume is a copy, whose files are replaced one by one.
"""

import base64
import json
import posixpath
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from kubeling.machinery.objects import Object, namespace_of
from kubeling.runtime.process.copies import Copies
from kubeling.runtime.projection import project
from kubeling.runtime.protocol import Files, Launch
from kubeling.runtime.state import PodRef
from kubeling.system.links import HAS_SYMLINKS, check_plain, link

_TOKEN = "var/run/secrets/kubernetes.io/serviceaccount/token"


class ApiAddress(NamedTuple):
    url: str
    authority: bytes


class Folders:
    def __init__(self) -> None:
        self._home = Path(tempfile.mkdtemp(prefix="kubeling-pods-"))
        self._copies: dict[str, dict[str, Copies]] = {}
        """By pod and volume, where there are no symbolic links."""

    def fill_volume(self, pod: Object, volume: Object, files: Files | None) -> None:
        folder = self._volume(pod, volume)
        folder.mkdir(parents=True, exist_ok=True)
        if files is None:
            return
        if HAS_SYMLINKS:
            project(folder, {path: f._replace(owner=None) for path, f in files.items()}, None)
        else:
            of_pod = self._copies.setdefault(PodRef.of(pod).uid, {})
            of_pod.setdefault(volume["name"], Copies()).update(files)

    def make_root(self, launch: Launch) -> Path:
        """Makes the container's root folder, in which each mount is a link."""
        root = self._pod(PodRef.of(launch.pod)) / "roots" / str(launch.spec["name"])
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        volumes = {volume["name"]: volume for volume in launch.pod["spec"].get("volumes", ())}
        for mount in sorted(launch.mounts, key=lambda mount: _inside(mount["mountPath"])):
            place, part = root / _inside(mount["mountPath"]), _inside(mount.get("subPath", ""))
            place.parent.mkdir(parents=True, exist_ok=True)
            if copies := self._copies.get(PodRef.of(launch.pod).uid, {}).get(mount["name"]):
                copies.add(place, part)
                continue
            source = self._volume(launch.pod, volumes[mount["name"]]) / part
            if not source.exists():
                source.mkdir(parents=True)
            link(place, source)  # it may lie in another volume, and be there from an earlier run
        return root

    def remove_pod(self, pod: PodRef) -> None:
        self._copies.pop(pod.uid, None)
        shutil.rmtree(self._pod(pod), ignore_errors=True)

    def remove(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)

    def _pod(self, pod: PodRef) -> Path:
        return self._home / "pods" / pod.uid

    def _volume(self, pod: Object, volume: Object) -> Path:
        """A claim's files outlast the pod. A hostPath is as empty as any other volume."""
        if claim := volume.get("persistentVolumeClaim"):
            return self._home / "claims" / namespace_of(pod) / _inside(claim["claimName"])
        return self._pod(PodRef.of(pod)) / "volumes" / str(volume["name"])


def write_pods_kubeconfig(root: Path, namespace: str, api: ApiAddress) -> Path:
    """Writes one even if the pod has no token, so that the program never uses the user's own."""
    token, path = root / _TOKEN, root.with_name(f"{root.name}.kubeconfig")
    authority = base64.b64encode(api.authority).decode()
    entries = {
        "cluster": {"server": api.url, "certificate-authority-data": authority},
        "user": {"token": token.read_text(), "tokenFile": str(token)} if token.exists() else {},
        "context": {"cluster": "pod", "user": "pod", "namespace": namespace},
    }
    config = {f"{part}s": [{"name": "pod", part: entry}] for part, entry in entries.items()}
    header = {"apiVersion": "v1", "kind": "Config", "current-context": "pod"}
    path.write_text(json.dumps(header | config))
    return path


def _inside(path: str) -> str:
    """Relative, and unable to lead upwards."""
    return check_plain(posixpath.normpath(f"/{path}").lstrip("/"))
