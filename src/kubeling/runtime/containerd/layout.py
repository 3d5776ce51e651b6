"""Where one cluster's containers keep their things. Every name comes from the state directory.

So several clusters can share a machine, and `kubeling down` can find a cluster's socket, bridge and
cgroup after a crash, with nothing but that path.
"""

import hashlib
import os
from functools import cached_property
from pathlib import Path

from kubeling.system import user_namespace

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
        inside = user_namespace.entered()
        self.run = Path(inside.root if inside else "/", "run/kubeling", tag)
        self.socket = self.run / "containerd.sock"
        self.pid_file = self.run / "containerd.pid"
        self.pod_runs = self.run / "pods"
        self.network = self.run.with_suffix(".network")
        """Records of how to put the machine's network back, which is done last."""
        self.bridge = f"{BRIDGE_PREFIX}{tag}"
        self.name = f"kubeling-{tag}"
        self.unit = f"{self.name}.scope"

    @cached_property
    def scope(self) -> str | None:
        """The cgroup that systemd has delegated for containerd and the pods, if there is one.

        A rootless node's is where its holder was put, so it is known only from inside.
        """
        from kubeling.system import systemd

        if inside := user_namespace.entered():
            scope = inside.cgroup.parent
            is_usable = scope.name == self.unit and systemd.offers_controllers(scope)
            return str(scope) if is_usable else None
        return self.unit if systemd.can_delegate() else None

    @property
    def cgroups(self) -> list[str]:
        """The top of each tree that may hold pods. New pods go into the first.

        Root's that were started without a scope stay where they are. A user's then have no cgroup.
        """
        in_scope = [f"{self.scope}/pods"] if self.scope else []
        return in_scope if user_namespace.entered() else [*in_scope, self.name]

    def pod(self, uid: str) -> Path:
        """The pod's folder on the disk, which outlasts a reboot."""
        return self.pods / uid

    def pod_run(self, uid: str) -> Path:
        """The pod's folder in `/run`: for mounts, and for secrets, which must stay off disks."""
        return self.pod_runs / uid

    def logs(self, uid: str) -> Path:
        return self.pod(uid) / "logs"
