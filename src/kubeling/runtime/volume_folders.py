"""Where a real node keeps the volumes that the kubelet mounts, and meets CSI drivers.

The manifests of CSI drivers name `/var/lib/kubelet` in their `hostPath` volumes. Kubeling keeps
that folder in its state directory, and redirects such paths, so that the manifests work unchanged.

Upstream: `getPodDir` and its neighbours, in pkg/kubelet/kubelet_getters.go.
"""

import asyncio
import posixpath
from pathlib import Path

from kubeling.runtime.containerd.host import run
from kubeling.runtime.mounts import is_shared

USUAL_ROOT = Path("/var/lib/kubelet")


class VolumeFolders:
    """`root` stands in for `/var/lib/kubelet`, so that several clusters can share a machine."""

    def __init__(self, root: Path, shortcut: Path, claims: Path) -> None:
        self.root = root
        self.claims = claims
        """The volumes of the built-in class."""
        self.registry = root / "plugins_registry"
        self._shortcut = shortcut
        self._sharing = asyncio.Lock()

    def create(self) -> None:
        for folder in (self.registry, self.root / "plugins", self.root / "pods"):
            folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        if not self._shortcut.is_symlink():
            self._shortcut.symlink_to(self.root)

    def pod(self, uid: str) -> Path:
        return self.root / "pods" / uid

    def on_machine(self, host_path: str) -> Path:
        """Where a `hostPath` really is: one below `/var/lib/kubelet` is below `root`."""
        path = Path(posixpath.normpath("/" + host_path.lstrip("/")))
        return self.root / path.relative_to(USUAL_ROOT) if path.is_relative_to(USUAL_ROOT) else path

    def socket_address(self, path: Path) -> str:
        """Goes through a short link, since a socket's path may be only 107 bytes long."""
        if path.is_relative_to(self.root):
            path = self._shortcut / path.relative_to(self.root)
        return f"unix:{path}"

    async def share(self) -> None:
        """Makes `root` a shared mount, so that what a driver mounts in its container shows here.

        It must be called before anything is mounted below `root`.
        """
        async with self._sharing:
            if not is_shared(self.root):
                await run("mount", "--bind", "--make-shared", self.root, self.root)
