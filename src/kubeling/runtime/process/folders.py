"""A local pod's files: its volumes, a root for each container, and a kubeconfig.

A local process has no mounts of its own. So a volume that the spec mounts at `/etc/app` is a link
at `$KUBELING_ROOT/etc/app`.
"""

import base64
import json
import posixpath
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from kubeling.machinery.objects import Object, namespace_of
from kubeling.runtime.projection import project
from kubeling.runtime.protocol import Files, Launch
from kubeling.runtime.state import PodRef

_TOKEN = "var/run/secrets/kubernetes.io/serviceaccount/token"


class ApiAddress(NamedTuple):
    url: str
    authority: bytes


class Folders:
    def __init__(self) -> None:
        self._home = Path(tempfile.mkdtemp(prefix="kubeling-pods-"))

    def fill_volume(self, pod: Object, volume: Object, files: Files | None) -> None:
        folder = self._volume(pod, volume)
        folder.mkdir(parents=True, exist_ok=True)
        if files is not None:
            project(folder, {path: f._replace(owner=None) for path, f in files.items()}, None)

    def make_root(self, launch: Launch) -> Path:
        """Makes the container's root folder, in which each mount is a link."""
        root = self._pod(PodRef.of(launch.pod)) / "roots" / str(launch.spec["name"])
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        volumes = {volume["name"]: volume for volume in launch.pod["spec"].get("volumes", ())}
        for mount in sorted(launch.mounts, key=lambda mount: _inside(mount["mountPath"])):
            source = self._volume(launch.pod, volumes[mount["name"]])
            source /= _inside(mount.get("subPath", ""))
            if not source.exists():
                source.mkdir(parents=True)
            link = root / _inside(mount["mountPath"])
            link.parent.mkdir(parents=True, exist_ok=True)
            if link.is_symlink():  # it lies in another volume, and was made for an earlier run
                link.unlink()
            link.symlink_to(source)
        return root

    def remove_pod(self, pod: PodRef) -> None:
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
    return posixpath.normpath(f"/{path}").lstrip("/")
