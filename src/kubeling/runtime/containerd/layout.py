"""Where one cluster's containers keep their things. Every name comes from the state directory.

So several clusters can share a machine, and `kubeling down` can find a cluster's socket, bridge and
cgroup after a crash, with nothing but that path.
"""

import hashlib
import os
from functools import cached_property
from pathlib import Path

BRIDGE_PREFIX = "kbl"
ALIAS_PREFIX = "kubeling-"


def own_entry(state_dir: Path, name: str) -> Path:
    """Kubeling's entry of this name. If another program had `kubelet`, it is `kubeling-kubelet`."""
    alias = state_dir / f"{ALIAS_PREFIX}{name}"
    return alias if os.path.lexists(alias) else state_dir / name


class Layout:
    def __init__(self, state_dir: Path) -> None:
        tag = hashlib.sha256(os.fsencode(state_dir.resolve())).hexdigest()[:10]
        self.home = own_entry(state_dir.resolve(), "containerd")
        self.config = self.home / "config.toml"
        self.log = self.home / "containerd.log"
        self.cni = self.home / "cni"
        self.registries = self.home / "registries"
        self.pulled = self.home / "pulled"
        self.seccomp = state_dir.resolve() / "seccomp"
        self.pods = self.home / "pods"
        self.kubelet = own_entry(state_dir.resolve(), "kubelet")
        self.local_volumes = state_dir.resolve() / "local-volumes"
        # A socket's path may be only 107 bytes long, and what is here must not outlive a reboot.
        self.run = Path("/run/kubeling", tag)
        self.socket = self.run / "containerd.sock"
        self.pid_file = self.run / "containerd.pid"
        self.pod_runs = self.run / "pods"
        self.network = self.run.with_suffix(".network")
        """Records of how to put the machine's network back, which is done last."""
        self.bridge = f"{BRIDGE_PREFIX}{tag}"
        self._name = f"kubeling-{tag}"

    @cached_property
    def scope(self) -> str | None:
        """The unit of systemd that holds containerd and the pods, on a machine that has one."""
        from kubeling.system import systemd

        return f"{self._name}.scope" if systemd.can_delegate() else None

    @property
    def cgroup(self) -> str:
        """The top of the tree in which new pods are put."""
        return f"{self.scope}/pods" if self.scope else self._name

    @property
    def cgroups(self) -> list[str]:
        """The top of each tree that may hold pods. One that was started without a scope stays."""
        return [self.cgroup, self._name] if self.scope else [self._name]

    def pod(self, uid: str) -> Path:
        """The pod's folder on the disk, which outlasts a reboot."""
        return self.pods / uid

    def pod_run(self, uid: str) -> Path:
        """The pod's folder in `/run`: for mounts, and for secrets, which must stay off disks."""
        return self.pod_runs / uid

    def logs(self, uid: str) -> Path:
        return self.pod(uid) / "logs"
