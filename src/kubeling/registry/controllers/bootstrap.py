"""The objects that every cluster has from its first moment."""

import asyncio
import contextlib
from collections.abc import Iterator

from kubeling.machinery.names import generate_uid
from kubeling.machinery.objects import Object, key_of, name_of, with_metadata
from kubeling.machinery.resources import NAMESPACES
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Create, Plan
from kubeling.registry.auth.default_roles import default_policy
from kubeling.registry.auth.published import authentication_config_maps
from kubeling.registry.controllers.flow_schemas import initial_objects
from kubeling.registry.controllers.kubernetes_service import (
    KEY,
    own_address,
    own_endpoints,
    own_range,
    own_service,
    own_slice,
)
from kubeling.registry.kinds.apiregistration.local import built_in_services
from kubeling.registry.kinds.core.component_status import components
from kubeling.registry.kinds.scheduling import system_classes
from kubeling.registry.kinds.service.allocator import ADDRESSES, Reservation, record_for
from kubeling.registry.rest.registry import Registry
from kubeling.store import Write, WriteConflict

_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")


class SystemNamespacesController(Controller[str]):
    """Brings back a system namespace that was deleted. No node is heard without that of Leases."""

    name = "system-namespaces"

    def __init__(self, _registry: Registry, manager: Manager) -> None:
        super().__init__(manager)
        self._namespaces = self.watch(NAMESPACES, lambda each: {name_of(each)} & {*_NAMESPACES})

    def plan(self, key: str, now: float) -> Plan:
        if self._namespaces.get(("", key)):
            return NOTHING_TO_DO
        return Plan([Create(NAMESPACES, {"metadata": {"name": key}})])


async def ensure_system_objects(registry: Registry) -> None:
    """Creates the missing ones in one flush. They are complete, so they skip the write path."""
    tables = {each[:2]: each.qualified for each in registry.kinds.built_in_resources}
    writes = []
    for obj in system_objects(registry):
        table = tables[obj["apiVersion"], obj["kind"]]
        if not registry.store.cache.table(table).get(key_of(obj)):
            born = {"uid": generate_uid(registry.random), "creationTimestamp": registry.timestamp()}
            writes.append(Write(table, key_of(obj), with_metadata(obj, **born), 0))
    await asyncio.gather(*(_unless_taken(registry, write) for write in writes))


async def _unless_taken(registry: Registry, write: Write) -> None:
    with contextlib.suppress(WriteConflict):  # another control plane is starting too
        await registry.store.commit(write)


def system_objects(registry: Registry) -> Iterator[Object]:
    """In wire form, and with their defaults."""
    for name in _NAMESPACES:
        yield NAMESPACES.type_meta | {
            "metadata": {"name": name, "labels": {"kubernetes.io/metadata.name": name}},
            "spec": {"finalizers": ["kubernetes"]},
            "status": {"phase": "Active"},
        }
    yield from components()
    yield from (own_service(registry), own_endpoints(registry), own_slice(registry))
    yield from (own_range(registry), record_for(Reservation(ADDRESSES, own_address(registry)), KEY))
    yield from built_in_services(registry)
    yield from authentication_config_maps(registry)
    yield from default_policy()
    yield from system_classes()
    yield from initial_objects(registry.timestamp())
