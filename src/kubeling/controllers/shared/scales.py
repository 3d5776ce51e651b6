"""How many replicas the controllers of some pods ask for, be they built in or custom.

A disruption budget of `maxUnavailable: 1` needs to know how many pods there should be, and counting
those that exist would hide the very ones that are missing.

Upstream: `getExpectedScale`, in pkg/controller/disruption.
Differs: reads a custom resource's replicas from its informer, not from its `scale` subresource.
"""

from collections.abc import Callable, Iterable
from typing import Any

from kubeling.controllers.shared.served_resources import ServedResources
from kubeling.machinery import resources as r
from kubeling.machinery.objects import Object, controller_of, dig, name_of, namespace_of, uid_of
from kubeling.reconcile.controller import Controller

_BUILT_IN = (r.DEPLOYMENTS, r.REPLICA_SETS, r.REPLICATION_CONTROLLERS, r.STATEFUL_SETS)


class NoScale(Exception):
    """A pod's controller is gone, or does not say how many replicas it wants."""


class Scales:
    def __init__(self, controller: Controller[Any], on_change: Callable[[str], None]) -> None:
        """`on_change` hears of each namespace in which a number of replicas changes."""
        self._on_change = on_change
        self._served = ServedResources(controller, self._on_object)

    def total(self, pods: Iterable[Object]) -> int:
        """Adds up the replicas of the pods' controllers. A pod without one adds nothing."""
        replicas = {}
        for pod in filter(controller_of, pods):
            resource, owner = self._controller(pod) or _orphaned(pod)
            parent_kind = dig(controller_of(owner), "kind")
            if resource == r.REPLICA_SETS and parent_kind == r.DEPLOYMENTS.kind:
                resource, owner = self._controller(owner) or _orphaned(pod)
            count = self._replicas(resource, owner)
            if count is None:
                raise NoScale(f"{resource.qualified} does not implement the scale subresource")
            replicas[uid_of(owner)] = count
        return sum(replicas.values())

    def _controller(self, obj: Object) -> tuple[r.Resource, Object] | None:
        reference = controller_of(obj)
        assert reference
        informer = self._served.of_kind(reference["apiVersion"], reference["kind"])
        owner = informer and informer.get((namespace_of(obj), reference["name"]))
        if informer and owner and uid_of(owner) == reference["uid"]:
            return informer.resource, owner
        return None

    def _replicas(self, resource: r.Resource, obj: Object) -> int | None:
        path = ".spec.replicas" if resource in _BUILT_IN else self._declared_path(resource)
        count = dig(obj, *path.split(".")[1:], default=0) if path else None
        return count if isinstance(count, int) else None

    def _declared_path(self, resource: r.Resource) -> str | None:
        definitions = self._served.informers.get(r.CRDS)
        definition = definitions and definitions.get(("", resource.qualified))
        versions = dig(definition, "spec", "versions", default=())
        paths = (dig(version, "subresources", "scale", "specReplicasPath") for version in versions)
        return next(filter(None, paths), None)

    def _on_object(self, resource: r.Resource, old: Object | None, new: Object | None) -> None:
        if resource in _BUILT_IN or ("." in resource.group and self._declared_path(resource)):
            before, after = (obj and self._replicas(resource, obj) for obj in (old, new))
            if before != after:
                self._on_change(namespace_of(new or old or {}))


def _orphaned(pod: Object) -> tuple[r.Resource, Object]:
    raise NoScale(f'found no controllers for pod "{name_of(pod)}"')
