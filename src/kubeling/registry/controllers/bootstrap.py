"""The objects that every cluster has from its first moment.

Nothing works without the system namespaces, the default roles and the Service `kubernetes`. Each
start creates those that are missing, and gives the default roles and bindings back what they lack.
Several control planes may start at once on one etcd, so losing the race for an object is no error.

Upstream: post-start hooks such as `rbac/bootstrap-roles`, in pkg/registry/rbac/rest, and the
controller in pkg/controlplane/controller/systemnamespaces.
Differs: the objects go straight to the store before the API listens. The controllers'
ServiceAccounts are among them, where kube-controller-manager creates each on first use.
"""

import asyncio
import contextlib
from collections.abc import Iterator

from kubeling.client.identity import API_SERVER
from kubeling.machinery.names import generate_uid
from kubeling.machinery.objects import Object, key_of, name_of, revision_of, with_metadata
from kubeling.machinery.resources import NAMESPACES, ROLES
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Create, Plan
from kubeling.registry.auth.default_roles import controller_accounts, default_policy
from kubeling.registry.auth.published import authentication_config_maps
from kubeling.registry.auth.reconciliation import reconciled
from kubeling.registry.controllers import flow_schemas, kubernetes_service
from kubeling.registry.controllers.initial_owners import InitialOwners
from kubeling.registry.kinds.apiregistration.local import built_in_services
from kubeling.registry.kinds.core.component_status import components
from kubeling.registry.kinds.scheduling import system_classes
from kubeling.registry.rest.registry import Registry
from kubeling.store import Write, WriteConflict

_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")


class SystemNamespacesController(Controller[str]):
    """Brings back a deleted system namespace. Nodes' heartbeats need `kube-node-lease`."""

    name = "system-namespaces"
    identity = API_SERVER

    def __init__(self, _registry: Registry, manager: Manager) -> None:
        super().__init__(manager)
        self._namespaces = self.watch(NAMESPACES, lambda each: {name_of(each)} & {*_NAMESPACES})

    def plan(self, key: str, now: float) -> Plan:
        if self._namespaces.get(("", key)):
            return NOTHING_TO_DO
        return Plan([Create(NAMESPACES, {"metadata": {"name": key}})])


async def ensure_system_objects(registry: Registry, *, with_controllers: bool = True) -> None:
    """Creates the missing ones in one flush. They are complete, so they skip the write path."""
    tables = {(r.api_version, r.kind): r.qualified for r in registry.kinds.built_in_resources}
    objects = list(system_objects(registry))
    if with_controllers:
        objects += controller_accounts(objects)
    now, writes = registry.timestamp(), []
    owners = InitialOwners(now)
    for obj in objects:
        table = tables[obj["apiVersion"], obj["kind"]]
        if not (stored := registry.store.cache.table(table).get(key_of(obj))):
            uid, entries = generate_uid(registry.random), owners.entries_for(obj) or None
            obj = with_metadata(obj, uid=uid, creationTimestamp=now, managedFields=entries)
            writes.append(Write(table, key_of(obj), obj, 0))
        elif (
            obj["apiVersion"] == ROLES.api_version and (whole := reconciled(stored, obj)) != stored
        ):
            writes.append(Write(table, key_of(obj), whole, revision_of(stored)))
    await asyncio.gather(*(_unless_taken(registry, write) for write in writes))


async def _unless_taken(registry: Registry, write: Write) -> None:
    with contextlib.suppress(WriteConflict):  # another control plane is starting too
        await registry.store.commit(write)


def system_objects(registry: Registry) -> Iterator[Object]:
    """All of them, in wire form and with their defaults."""
    for name in _NAMESPACES:
        yield NAMESPACES.type_meta | {
            "metadata": {"name": name, "labels": {"kubernetes.io/metadata.name": name}},
            "spec": {"finalizers": ["kubernetes"]},
            "status": {"phase": "Active"},
        }
    yield from components()
    yield from kubernetes_service.initial_objects(registry)
    yield from built_in_services(registry)
    yield from authentication_config_maps(registry)
    yield from default_policy()
    yield from system_classes()
    yield from flow_schemas.initial_objects(registry.timestamp())
