"""What the Node and the CSINode say of this node's drivers, and of the disks that it uses.

The control plane cannot call a node's drivers. From these objects, the attacher learns the node's
ID in the storage system, and the scheduler its zone and how many volumes it can take.

Upstream: `nodeInfoManager`, in pkg/volume/csi/nodeinfomanager.
"""

import asyncio
import json
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from kubeling.kubelet.node.status import owner_reference
from kubeling.kubelet.shared.clients import client_of
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.machinery.errors import NotFound
from kubeling.machinery.objects import Object, annotations_of, dig, filled, labels_of, with_spec
from kubeling.machinery.resources import CSI_NODES, NODES
from kubeling.runtime.protocol import mount_failure

_NODE_IDS = "csi.volume.kubernetes.io/nodeid"
_MOST_VOLUMES = 2**31 - 1


class DriverInfo(NamedTuple):
    """A driver's name, and what it says of this node."""

    name: str
    node_id: str
    topology: Mapping[str, str]
    most_volumes: int

    @property
    def entry(self) -> Object:
        """Its item in the CSINode's `spec.drivers`."""
        limit = {"count": min(self.most_volumes, _MOST_VOLUMES)} if self.most_volumes > 0 else None
        keys = sorted(self.topology) or None
        entry = {"name": self.name, "nodeID": self.node_id}
        return filled(entry, topologyKeys=keys, allocatable=limit)


class NodeObjects:
    """Writes one change at a time. Lists come from callbacks, so that none is stale by then."""

    def __init__(self, deps: Dependencies, node: str) -> None:
        self._client = client_of(deps.manager, node)
        self._key = "", node
        self._nodes = deps.manager.informer(NODES)
        self._writing = asyncio.Lock()

    async def add(self, driver: DriverInfo) -> None:
        async with self._writing:
            node = await self._client.get(NODES, self._key)
            for key, value in driver.topology.items():
                if (old := labels_of(node).get(key, value)) != value:
                    clash = f'driver reported "{key}":"{value}" but existing label is "{old}"'
                    raise mount_failure(f"detected topology value collision: {clash}")
            if driver.topology:
                labels = {"metadata": {"labels": dict(driver.topology)}}
                await self._client.patch(NODES, self._key, labels)
            csi_node = await self._csi_node(node)
            listed = _drivers_in(csi_node)
            if driver.entry not in listed:
                others = [each for each in listed if each["name"] != driver.name]
                # An entry cannot be changed, only removed and added.
                csi_node = await self._write_drivers(node, csi_node, others)
                listed = [*others, driver.entry]
            await self._write_drivers(node, csi_node, listed)

    async def keep_only(self, names: Callable[[], Collection[str]]) -> bool:
        """Removes all other drivers from the CSINode. False if the node has yet to register."""
        async with self._writing:
            if (node := self._nodes.get(self._key)) is None:
                return False
            csi_node = await self._csi_node(node)
            kept = [each for each in _drivers_in(csi_node) if each["name"] in names()]
            await self._write_drivers(node, csi_node, kept)
            return True

    async def report_use(self, disks: Callable[[], list[str]]) -> Object:
        """Writes `volumesInUse`, which forbids detaching them. Returns the Node as it then is."""
        async with self._writing:
            patch = {"status": {"volumesInUse": disks() or None}}
            return await self._client.patch(NODES, self._key, patch, subresource="status")

    async def _csi_node(self, node: Object) -> Object:
        owner = owner_reference(node)
        try:
            found = await self._client.get(CSI_NODES, self._key)
        except NotFound:
            meta = {"name": self._key[1], "ownerReferences": [owner]}
            return await self._client.create(CSI_NODES, {"metadata": meta, "spec": {}})
        if found["metadata"].get("ownerReferences") == [owner]:
            return found
        adoption = {"metadata": {"ownerReferences": [owner]}}
        return await self._client.patch(CSI_NODES, self._key, adoption)

    async def _write_drivers(self, node: Object, csi_node: Object, drivers: list[Object]) -> Object:
        if drivers != _drivers_in(csi_node):
            csi_node = await self._client.update(CSI_NODES, with_spec(csi_node, drivers=drivers))
        ids = {each["name"]: each["nodeID"] for each in drivers}
        text = json.dumps(ids, sort_keys=True, separators=(",", ":")) if ids else None
        if text or _NODE_IDS in annotations_of(node):
            patch = {"metadata": {"annotations": {_NODE_IDS: text}}}
            await self._client.patch(NODES, self._key, patch)
        return csi_node


def _drivers_in(csi_node: Object) -> list[Object]:
    entries = dig(csi_node, "spec", "drivers", default=())
    return [{field: value for field, value in each.items() if value} for each in entries]
