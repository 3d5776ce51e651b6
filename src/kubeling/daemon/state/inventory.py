"""Records which entries of a state directory Kubeling made, so that it touches no others.

A state directory may hold other things too. With `--state-dir /var/lib`, `kubelet/` and
`containerd/` may well be another Kubernetes', so a name alone proves nothing. A name is therefore
claimed before it is first used, and `down --delete` removes only what was claimed.
"""

import os
import re
from pathlib import Path

import msgspec

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.layout import ALIAS_PREFIX, own_entry
from kubeling.system.files import touch_private

INVENTORY = "kubeling-inventory.json"

CLUSTER_FILES = (
    *("state.db", "state.db-wal", "state.db-shm", "state.revision", "state.reserve"),
    *("keys.pem", "node.pem", "cluster.json"),
)
"""These are the cluster. Where somebody else has one of the names, there can be none."""

DATA_FOLDERS = {
    "local-volumes": re.compile(r"pvc-.+|\.replaced-\d+-.+"),
    "replaced": re.compile(r"\d+(\.backup)?"),
}
"""What these hold may outlive the cluster. Each has the pattern of Kubeling's names in it."""


class Inventory(msgspec.Struct):
    """The contents of `kubeling-inventory.json`. Paths are relative to the state directory."""

    made: set[str] = set()
    """Kubeling's, with all that they hold."""
    folders: set[str] = set()
    """Made by Kubeling, but to be removed only when empty. `.` is the state directory itself."""
    found: set[str] = set()
    """What the data folders held already, however much it looks like Kubeling's."""
    has_cluster: bool = False
    """Tells files that were lost from those that a first start has not yet come to write."""
    is_inferred: bool = False
    """Until a start succeeds. That writes it down, since the signs that it rests on then change."""
    kubeconfigs: set[str] = set()
    """The files that were given an entry for this cluster, besides `kubeconfig` here."""
    kubeconfig_users: dict[str, int] = {}
    """Of those that were written under sudo, for whom. A later start may be without sudo."""
    kubeconfig_found: bytes | None = None
    """The text of a `kubeconfig` that was here before, to put back as it was."""
    flags: dict[str, str] = {}
    """Those of the last start that the next one does not repeat unasked."""

    def claim_for_cluster(self, folder: Path) -> None:
        """Claims the names that every cluster uses, whatever its runtime."""
        for name in CLUSTER_FILES:
            if name not in self.made and os.path.lexists(folder / name):
                raise SetupError(
                    f"{folder / name} is not Kubeling's and was left as it is, but a cluster needs "
                    "that name; use another --state-dir"
                )
        self.made.update(CLUSTER_FILES)
        self.claim(folder, "lock")
        self.claim(folder, "kubeling.log")
        if not os.path.lexists(folder / "kubeconfig"):
            self.made.add("kubeconfig")
        for name in DATA_FOLDERS.keys() - self.folders:
            self._claim_data_folder(folder / name)

    def claim(self, folder: Path, name: str) -> None:
        """Claims one name. If somebody else has it, Kubeling takes an alias; see `own_entry`."""
        entry = own_entry(folder, name)
        if entry.name in self.made | self.folders:
            return
        if entry.name == name and os.path.lexists(entry):
            entry = folder / f"{ALIAS_PREFIX}{name}"
            if name in ("kubelet", "containerd"):
                entry.mkdir(mode=0o700)
            else:
                touch_private(entry)
        self.made.add(entry.name)

    def data_in(self, folder: Path) -> list[Path]:
        """What Kubeling has put in one of the data folders."""
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
        named = (each for each in entries if DATA_FOLDERS[folder.name].fullmatch(each.name))
        return [each for each in named if f"{folder.name}/{each.name}" not in self.found]

    def _claim_data_folder(self, folder: Path) -> None:
        if not os.path.lexists(folder):
            self.folders.add(folder.name)
        elif folder.name not in self.found:
            self.found |= {f"{folder.name}/{each.name}" for each in self.data_in(folder)}
            self.found.add(folder.name)
