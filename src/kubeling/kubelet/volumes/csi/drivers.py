"""Registers the drivers whose sockets appear in `plugins_registry`, until those go again."""

import contextlib
import logging
import os
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubeling.kubelet.volumes.claims import mount_failure, retry_seconds
from kubeling.kubelet.volumes.csi.node_objects import Identity, NodeObjects
from kubeling.kubelet.volumes.csi.protocol import (
    CALL_SECONDS,
    HANDSHAKE_SECONDS,
    Ability,
    DriverFailure,
    call,
)
from kubeling.machinery import names
from kubeling.machinery.errors import ApiError
from kubeling.reconcile.manager import Manager
from kubeling.runtime.protocol import RuntimeFailure
from kubeling.runtime.volume_folders import USUAL_ROOT, VolumeFolders

_SCAN_SECONDS = 1
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Driver:
    identity: Identity
    address: str
    abilities: set[int]
    root: Path
    """The kubelet's directory, as the driver sees it."""

    def can(self, ability: Ability) -> bool:
        return ability in self.abilities

    def path(self, below_root: str) -> str:
        return str(self.root / below_root) if below_root else ""

    async def call(self, method: str, wait: float = CALL_SECONDS, /, **fields: Any) -> Any:
        try:
            return await call(self.address, method, wait, **fields)
        except DriverFailure as failure:
            if (method, failure.code) == ("NodeGetVolumeStats", "UNIMPLEMENTED"):
                self.abilities.discard(Ability.MEASURES)  # CSI forbids asking again
            raise


@dataclass
class _Socket:
    birth: tuple[int, int]
    driver: Driver | None = None
    failures: int = 0


class Drivers:
    def __init__(
        self,
        manager: Manager,
        folders: VolumeFolders,
        objects: NodeObjects,
        came: Callable[[], None],
    ) -> None:
        self._clock, self._folders, self._objects, self._came = (
            manager.clock,
            folders,
            objects,
            came,
        )
        self._sockets: dict[Path, _Socket] = {}
        self._queue = manager.queue("csi-registration", self._register, workers=32)
        self._listing = manager.queue("csi-node", self._list)
        manager.queue("csi-sockets", self._scan).add("")
        self._listing.add("")

    def get(self, name: str) -> Driver:
        if driver := self._registered().get(name):
            return driver
        raise mount_failure(f"driver name {name} not found in the list of registered CSI drivers")

    def _registered(self) -> dict[str, Driver]:
        """Of two sockets for one name, the newer counts."""
        by_age = sorted(self._sockets.values(), key=lambda socket: socket.birth)
        return {each.driver.identity.name: each.driver for each in by_age if each.driver}

    async def _scan(self, _: str) -> float:
        found = _sockets_in(self._folders.registry)
        for path in [path for path, old in self._sockets.items() if found.get(path) != old.birth]:
            del self._sockets[path]
            self._listing.add("")
        for path in sorted(found.keys() - self._sockets.keys()):
            self._sockets[path] = _Socket(found[path])
            self._queue.add(path)
        return self._clock.now() + _SCAN_SECONDS

    async def _list(self, _: str) -> float | None:
        """A driver that was here before a restart stays listed until it has been asked."""
        if any(not each.driver and not each.failures for each in self._sockets.values()):
            return self._clock.now() + _SCAN_SECONDS
        return None if await self._objects.keep_only(self._registered) else self._clock.now() + 1

    async def _register(self, path: Path) -> float | None:
        if (socket := self._sockets.get(path)) is None:
            return None
        address, method = self._folders.socket_address(path), "NotifyRegistrationStatus"
        try:
            driver = await self._meet(await call(address, "GetInfo", HANDSHAKE_SECONDS), path)
            await self._folders.share()
            socket.driver = driver
            await self._objects.add(driver.identity)
            await call(address, method, HANDSHAKE_SECONDS, plugin_registered=True)
        except (RuntimeFailure, ApiError) as error:
            if not socket.failures:
                _log.warning("cannot register the plugin at %s: %s", path, error)
            socket.driver, socket.failures = None, socket.failures + 1
            self._listing.add("")
            with contextlib.suppress(RuntimeFailure):
                await call(address, method, HANDSHAKE_SECONDS, error=str(error))
            return self._clock.now() + retry_seconds(socket.failures)
        self._listing.add("")  # its socket may have gone meanwhile
        self._came()
        return None

    async def _meet(self, info: Any, path: Path) -> Driver:
        if info.type != "CSIPlugin":
            raise mount_failure(f"no handler registered for plugin type: {info.type}")
        if not any(re.match(r"v?1\.\d", version) for version in info.supported_versions):
            raise mount_failure(f"{info.name} does not support version 1 of CSI")
        if names.dns_subdomain(info.name.lower()):
            raise mount_failure(f"{info.name!r} is not the name of a CSI driver")
        endpoint = info.endpoint.removeprefix("unix://") or str(path)
        address = self._folders.socket_address(self._folders.on_machine(endpoint))
        about = await call(address, "NodeGetInfo", CALL_SECONDS)
        if not about.node_id:
            raise mount_failure(f"{info.name} gives no ID for this node")
        abilities = (await call(address, "NodeGetCapabilities", CALL_SECONDS)).capabilities
        topology = dict(about.accessible_topology.segments)
        return Driver(
            Identity(info.name, about.node_id, topology, about.max_volumes_per_node),
            address,
            {each.rpc.type for each in abilities},
            # A driver that names the usual directory has ours mounted there, by a `hostPath`.
            USUAL_ROOT if Path(endpoint).is_relative_to(USUAL_ROOT) else self._folders.root,
        )


def _sockets_in(registry: Path) -> dict[Path, tuple[int, int]]:
    found = {}
    for folder, _, files in os.walk(registry):
        for path in (Path(folder, name) for name in files if not name.startswith(".")):
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK((entry := path.stat()).st_mode):
                    found[path] = entry.st_mtime_ns, entry.st_ino
    return found
