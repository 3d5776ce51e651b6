"""The folder that holds one cluster's data, and the lock that gives it to one process.

The system frees the lock when the process that has it dies, so a crash leaves nothing to
clear away. The locked file also says who holds it and where that process serves, which is how
`kubeling status` and `kubeling down` find a cluster.

Every command imports this module, so it loads the keys' code only when they are read.
"""

import contextlib
import copy
import os
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from kubeling.assembly.private_files import write_private
from kubeling.daemon.state.facts import ClusterFacts, read_facts
from kubeling.daemon.state.inventory import DATA_FOLDERS, INVENTORY, Inventory
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.layout import own_entry
from kubeling.system import shell, signals
from kubeling.system.files import make_private_folder, open_private
from kubeling.system.folders import state_home
from kubeling.system.locks import folder_lock, try_lock

if TYPE_CHECKING:
    from kubeling.pki.issuer import Issuer
    from kubeling.pki.keys import Keys


class InUse(SetupError):
    """Another process holds the state directory's lock."""


class LockHolder(msgspec.Struct):
    """The process that has the lock. It adds where it serves once it is ready."""

    pid: int
    url: str = ""
    kubeconfig: str = ""
    stopping: bool = False
    progress: str = ""
    """Which pods it is waiting for as it stops."""


def default_path() -> Path:
    return Path(os.environ.get("KUBELING_STATE_DIR") or state_home() / "kubeling")


class StateDir:
    """The paths in a state directory, and the reading and writing of its small files."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.database = self.path / "state.db"
        self.keys = self.path / "keys.pem"
        self.node_identity = self.path / "node.pem"
        self.kubeconfig = self.path / "kubeconfig"
        self.facts_file = self.path / "cluster.json"
        self._replaced = self.path / "replaced"
        self.staging = self.path / "kubeling-restore"
        """It exists while a restore is unfinished. See `restore_commit`."""
        self.inventory_file = self.path / INVENTORY

    @property
    def log(self) -> Path:
        return own_entry(self.path, "kubeling.log")

    @property
    def lock(self) -> Path:
        return own_entry(self.path, "lock")

    def command(self, words: str) -> str:
        """A command line for advice in a message, which names this directory."""
        return f"`kubeling {words} --state-dir {shell.quote(self.path)}`"

    def facts(self) -> ClusterFacts | None:
        """Reads `cluster.json`. None if no cluster has been started here."""
        return read_facts(self.facts_file)

    def write_facts(self, facts: ClusterFacts) -> None:
        if facts != self.facts():
            write_private(self.facts_file, msgspec.json.encode(facts))

    def read_keys(self, issuer: "Issuer | None" = None) -> "Keys":
        from kubeling.pki.keys import Keys

        try:
            return Keys.from_pem(self.keys.read_bytes(), issuer)
        except ValueError:
            fix = "restore a copy or a backup, or remove it and start with --new-keys"
            raise SetupError(f"{self.keys} is damaged; {fix}") from None

    def write_keys(self, keys: "Keys") -> None:
        write_private(self.keys, keys.pem)

    def owns(self, path: Path) -> bool:
        """Whether the path is, or lies in, something that Kubeling keeps here."""
        names = {*self.inventory().made, *DATA_FOLDERS, INVENTORY, self.staging.name}
        return any(path.resolve().is_relative_to(self.path.resolve() / name) for name in names)

    def free_backup_name(self) -> Path:
        """An unused path at which to keep the cluster that a restore replaces."""
        names = (self._replaced / f"{number}.backup" for number in count(1))
        return next(n for n in names if not n.exists() and not n.with_suffix("").exists())

    def inventory(self) -> Inventory:
        """What Kubeling has made here: as recorded or, failing that, as the files suggest."""
        recorded = None
        with contextlib.suppress(FileNotFoundError, ValueError):
            recorded = msgspec.json.decode(self.inventory_file.read_bytes(), type=Inventory)
        if recorded and self.facts_file.name in recorded.made:
            return recorded
        if any(map(Path.exists, (self.facts_file, self.database, self.keys))):
            from kubeling.daemon.state.inferred_inventory import infer_inventory

            holder = self.last_holder()
            recorded = infer_inventory(self.path, holder.kubeconfig if holder else "") or recorded
        return recorded or Inventory()

    def write_inventory(self, inventory: Inventory) -> None:
        write_private(self.inventory_file, msgspec.json.encode(inventory, order="deterministic"))

    @contextlib.contextmanager
    def changing_inventory(self) -> Iterator[Inventory]:
        """Gives the inventory to edit. It is written only if changed, which a full disk allows."""
        with folder_lock(self.path):
            before = self.inventory()
            yield (inventory := copy.deepcopy(before))
            if inventory != before:
                self.write_inventory(inventory)

    def create(self) -> None:
        """Makes the folder and claims the cluster's names. Refuses if another's file has one."""
        is_new = not self.path.exists()
        make_private_folder(self.path)
        with self.changing_inventory() as inventory:
            if self.facts_file.name not in inventory.made:
                inventory.claim_for_cluster(self.path)
            if is_new:
                inventory.folders.add(".")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the lock, or raises `InUse`."""
        self.create()
        signals.accept()  # `down` signals whoever has the lock
        with open(open_private(self.lock), "rb") as file:
            for _ in range(20):  # `holder` takes the lock for an instant, to see if it can
                if try_lock(file.fileno()):
                    break
                time.sleep(0.01)
            else:
                stop = f"stop it with {self.command('down')}"
                raise InUse(
                    f"another kubeling is using {self.path}; {stop}, or use another --state-dir"
                )
            # Without an inventory, only this tells which kubeconfig has the cluster's entry.
            last = self.last_holder()
            self.write_holder(LockHolder(os.getpid(), kubeconfig=last.kubeconfig if last else ""))
            yield

    def write_holder(self, holder: LockHolder) -> None:
        with self.lock.open("r+b") as file:  # never empty, so that a reader always finds a holder
            file.write(msgspec.json.encode(holder).ljust(self.lock.stat().st_size))

    def holder(self) -> LockHolder | None:
        """The process that has the lock at this moment, if any."""
        if self.lock.name not in self.inventory().made:
            return None
        with contextlib.suppress(FileNotFoundError), self.lock.open("rb") as file:
            while not try_lock(file.fileno(), shared=True):
                if holder := self.last_holder():
                    return holder
                time.sleep(0.01)
        return None

    def running(self) -> LockHolder:
        """The process that serves this directory's cluster. Raises SetupError if none is ready."""
        holder = self.holder()
        if holder is None or not holder.url:
            start = f"start one with {self.command('up')}"
            raise SetupError(f"no cluster is running in {self.path}; {start}")
        return holder

    def last_holder(self) -> LockHolder | None:
        """The process that last had the lock, whether or not it still runs."""
        with contextlib.suppress(FileNotFoundError, IsADirectoryError, ValueError):
            return msgspec.json.decode(self.lock.read_bytes(), type=LockHolder)
        return None
