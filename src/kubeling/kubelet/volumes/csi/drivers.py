"""Registers the drivers whose sockets appear in `plugins_registry`, until those go again.

No setting names a driver. Its pod puts a socket into that folder, and the kubelet asks it who it is
and where it listens. A driver that restarts makes a new socket at the same path, so a socket is
known by its inode and time as well.

Upstream: pkg/kubelet/pluginmanager, and `RegistrationHandler`, in pkg/volume/csi/csi_plugin.go.
Differs: scans the folder each second, instead of watching it.
"""

import contextlib
import logging
import os
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubeling.kubelet.volumes.claims import retry_seconds
from kubeling.kubelet.volumes.csi.node_objects import DriverInfo, NodeObjects
from kubeling.kubelet.volumes.csi.protocol import DriverFailure, NodeCapability, call
from kubeling.machinery import names
from kubeling.machinery.errors import ApiError
from kubeling.reconcile.manager import Manager
from kubeling.runtime.protocol import RuntimeFailure, mount_failure
from kubeling.runtime.volume_folders import USUAL_ROOT, VolumeFolders

_Wake = Callable[[], None]

_SCAN_SECONDS = 1
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Driver:
    info: DriverInfo
    address: str
    capabilities: set[int]
    root: Path
    """The kubelet's directory, as the driver sees it."""

    def supports(self, capability: NodeCapability) -> bool:
        return capability in self.capabilities

    def path(self, below_root: str) -> str:
        """A path below the kubelet's directory, as this driver must be told it."""
        return str(self.root / below_root) if below_root else ""

    async def call(self, method: str, wait: float | None = None, /, **fields: Any) -> Any:
        try:
            return await call(self.address, method, wait, **fields)
        except DriverFailure as failure:
            if (method, failure.code) == ("NodeGetVolumeStats", "UNIMPLEMENTED"):
                # CSI forbids asking again.
                self.capabilities.discard(NodeCapability.GET_VOLUME_STATS)
            raise


@dataclass
class _Socket:
    created: tuple[int, int]
    driver: Driver | None = None
    failures: int = 0


class Drivers:
    def __init__(
        self, manager: Manager, folders: VolumeFolders, objects: NodeObjects, wake: _Wake
    ) -> None:
        self._clock = manager.clock
        self._folders = folders
        self._objects = objects
        self._wake_volumes = wake
        self._sockets: dict[Path, _Socket] = {}
        self._queue = manager.queue("csi-registration", self._register, workers=32)
        self._pruning = manager.queue("csi-node", self._prune_csi_node)
        manager.queue("csi-sockets", self._scan).add("")
        self._pruning.add("")

    def get(self, name: str) -> Driver:
        """Raises RuntimeFailure if no driver of this name has registered."""
        if driver := self._registered().get(name):
            return driver
        raise mount_failure(f"driver name {name} not found in the list of registered CSI drivers")

    def _registered(self) -> dict[str, Driver]:
        """Of two sockets for one name, the newer counts."""
        by_age = sorted(self._sockets.values(), key=lambda socket: socket.created)
        return {each.driver.info.name: each.driver for each in by_age if each.driver}

    async def _scan(self, _: str) -> float:
        found = _sockets_in(self._folders.registry)
        for path in [path for path, old in self._sockets.items() if found.get(path) != old.created]:
            del self._sockets[path]
            self._pruning.add("")
        for path in sorted(found.keys() - self._sockets.keys()):
            self._sockets[path] = _Socket(found[path])
            self._queue.add(path)
        return self._clock.now() + _SCAN_SECONDS

    async def _prune_csi_node(self, _: str) -> float | None:
        """A driver that was here before a restart stays listed until it has been asked."""
        if any(not each.driver and not each.failures for each in self._sockets.values()):
            return self._clock.now() + _SCAN_SECONDS
        return None if await self._objects.keep_only(self._registered) else self._clock.now() + 1

    async def _register(self, path: Path) -> float | None:
        if (socket := self._sockets.get(path)) is None:
            return None
        address, method = self._folders.socket_address(path), "NotifyRegistrationStatus"
        try:
            driver = await self._handshake(await call(address, "GetInfo"), path)
            await self._folders.share()
            socket.driver = driver
            await self._objects.add(driver.info)
            await call(address, method, plugin_registered=True)
        except (RuntimeFailure, ApiError) as error:
            if not socket.failures:
                _log.warning("cannot register the plugin at %s: %s", path, error)
            socket.driver = None
            socket.failures += 1
            self._pruning.add("")
            with contextlib.suppress(RuntimeFailure):
                await call(address, method, error=str(error))
            return self._clock.now() + retry_seconds(socket.failures)
        self._pruning.add("")  # its socket may have gone meanwhile
        self._wake_volumes()
        return None

    async def _handshake(self, plugin: Any, path: Path) -> Driver:
        """Checks the reply to `GetInfo`, and asks the driver about this node and about itself."""
        if plugin.type != "CSIPlugin":
            raise mount_failure(f"no handler registered for plugin type: {plugin.type}")
        if not any(re.match(r"v?1\.\d", version) for version in plugin.supported_versions):
            raise mount_failure(f"{plugin.name} does not support version 1 of CSI")
        if names.dns_subdomain(plugin.name.lower()):
            raise mount_failure(f"{plugin.name!r} is not the name of a CSI driver")
        endpoint = plugin.endpoint.removeprefix("unix://") or str(path)
        address = self._folders.socket_address(self._folders.on_machine(endpoint))
        about = await call(address, "NodeGetInfo")
        if not about.node_id:
            raise mount_failure(f"{plugin.name} gives no ID for this node")
        capabilities = (await call(address, "NodeGetCapabilities")).capabilities
        topology = dict(about.accessible_topology.segments)
        info = DriverInfo(plugin.name, about.node_id, topology, about.max_volumes_per_node)
        # A driver that names the usual directory has ours mounted there, by a `hostPath`.
        root = USUAL_ROOT if Path(endpoint).is_relative_to(USUAL_ROOT) else self._folders.root
        return Driver(info, address, {each.rpc.type for each in capabilities}, root)


def _sockets_in(registry: Path) -> dict[Path, tuple[int, int]]:
    found = {}
    for folder, _, files in os.walk(registry):
        for path in (Path(folder, name) for name in files if not name.startswith(".")):
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK((entry := path.stat()).st_mode):
                    found[path] = entry.st_mtime_ns, entry.st_ino
    return found
