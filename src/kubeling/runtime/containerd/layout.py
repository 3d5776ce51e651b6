"""Where one cluster's containers keep their things. Every name comes from the state directory."""

import hashlib
import os
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


class Layout:
    def __init__(self, state_dir: Path) -> None:
        tag = hashlib.sha256(os.fsencode(state_dir.resolve())).hexdigest()[:10]
        self.home = state_dir.resolve() / "containerd"
        self.config = self.home / "config.toml"
        self.log = self.home / "containerd.log"
        self.cni = self.home / "cni"
        self.pods = self.home / "pods"
        # A socket's path may be only 107 bytes long, and what is here must not outlive a reboot.
        self.run = Path("/run/kubeling", tag)
        self.socket = self.run / "containerd.sock"
        self.pid_file = self.run / "containerd.pid"
        self.bridge = f"kbl{tag}"
        self.cgroup = f"kubeling-{tag}"

    def pod(self, uid: str) -> Path:
        return self.pods / uid

    def pod_run(self, uid: str) -> Path:
        """For mounts, and for secrets, which should not reach a disk."""
        return self.run / "pods" / uid

    def pod_cgroup(self, uid: str) -> str:
        return f"{self.cgroup}/pod{uid}"


def remove_cgroup(name: str) -> None:
    """From the unified hierarchy, or from each of version 1's."""
    for hierarchy in (_CGROUPS, *_CGROUPS.iterdir()):
        for folder, _, _ in os.walk(hierarchy / name, topdown=False):
            os.rmdir(folder)
