"""Works out what Kubeling made in a state directory that has no inventory.

Kubeling's first release writes none, and a user may copy a cluster's files without it. Here the
contents must tell, and whatever is in doubt is taken for somebody else's.
"""

import contextlib
import os
from pathlib import Path

from kubeling.daemon.state.facts import ClusterFacts, DamagedFacts, read_facts
from kubeling.daemon.state.inventory import CLUSTER_FILES, DATA_FOLDERS, Inventory
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.layout import Layout, own_entry

_SQLITE_APPLICATION_ID = slice(68, 72)
_IN_CONTAINERD = {
    *("cni", "config.toml", "containerd.log", "pods"),
    *("pulled", "registries", "reserve", "root"),
}
_IN_KUBELET = {"plugins", "plugins_registry", "pods"}


def infer_inventory(folder: Path, last_kubeconfig: str) -> Inventory | None:
    """None if nothing shows that a cluster has been in this folder.

    `last_kubeconfig` is the file that the last start wrote, as the lock file tells it.
    """
    facts_file, database = folder / "cluster.json", folder / "state.db"
    facts, is_newer = None, False
    try:
        facts = read_facts(facts_file)
    except SetupError as error:
        is_newer = not isinstance(error, DamagedFacts)
    if not (facts or is_newer or _is_our_database(database) or _has_keys(folder / "keys.pem")):
        return None
    lock, log = own_entry(folder, "lock"), own_entry(folder, "kubeling.log")
    inventory = Inventory(
        made={*_cluster_files(facts), "kubeconfig", lock.name, log.name},
        folders={".", *DATA_FOLDERS},
        # A first start makes the database before all else, and may have got no further.
        has_cluster=facts_file.exists() or not database.exists(),
        is_inferred=True,
    )
    # One beside a `cluster.json` is that cluster's own, though this directory be a copy of it.
    if last_kubeconfig and not Path(last_kubeconfig).with_name(facts_file.name).exists():
        inventory.kubeconfigs.add(last_kubeconfig)
    if facts is None or facts.runtime == "containerd":
        _add_container_folders(inventory, Layout(folder))
    return inventory


def _is_our_database(database: Path) -> bool:
    with contextlib.suppress(OSError), database.open("rb") as file:
        return file.read(_SQLITE_APPLICATION_ID.stop)[_SQLITE_APPLICATION_ID] == b"KBLG"
    return False


def _has_keys(file: Path) -> bool:
    from kubeling.pki.keys import Keys

    with contextlib.suppress(OSError, ValueError):
        return bool(Keys.from_pem(file.read_bytes()))
    return False


def _cluster_files(facts: ClusterFacts | None) -> set[str]:
    if facts and facts.joined:
        return {"cluster.json", "node.pem"}
    return set(CLUSTER_FILES) - {"node.pem"}


def _add_container_folders(inventory: Inventory, layout: Layout) -> None:
    """Without an inventory, these folders may hold another program's things beside ours."""
    if not layout.config.is_file() or b"/run/kubeling/" not in layout.config.read_bytes():
        return
    inventory.folders |= {layout.home.name, layout.kubelet.name}
    inventory.made |= {f"{layout.home.name}/{name}" for name in _IN_CONTAINERD}
    # Kubernetes' own kubelet has the same names as ours, and more, such as `config.yaml`.
    if layout.kubelet.is_dir() and _IN_KUBELET.issuperset(os.listdir(layout.kubelet)):
        inventory.made.add(layout.kubelet.name)
