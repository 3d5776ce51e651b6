"""Brings back the default FlowSchemas and priority levels a minute after they were changed.

Kubernetes maintains these objects itself, so that an upgrade can improve them. An administrator
who wants an edit to last sets `apf.kubernetes.io/autoupdate-spec` to `false` on the object. A
deletion never lasts.

Upstream: `bootstrapConfigurationEnsurer`, in pkg/registry/flowcontrol/rest.
Differs: the minute counts from the last change. Kubernetes looks once a minute, so it may be less.
"""

from collections.abc import Mapping

from kubeling.machinery.objects import Object, annotations_of, name_of
from kubeling.machinery.resources import FLOW_SCHEMAS, PRIORITY_LEVELS, Resource
from kubeling.reconcile.manager import Manager
from kubeling.registry.kinds.flowcontrol import initial
from kubeling.registry.rest import writing
from kubeling.registry.rest.registry import Registry

_DELAY_SECONDS = 60
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_MANAGER = "api-priority-and-fairness-config-producer-v1"


def attach_flow_control_defaults(registry: Registry, manager: Manager) -> None:
    _Restorer(registry, manager, FLOW_SCHEMAS, initial.flow_schemas())
    _Restorer(registry, manager, PRIORITY_LEVELS, initial.priority_levels())


class _Restorer:
    def __init__(
        self, registry: Registry, manager: Manager, resource: Resource, specs: Mapping[str, Object]
    ) -> None:
        self._registry, self._resource, self._specs = registry, resource, specs
        self._queue = manager.queue(f"default-{resource.plural}", self._restore, workers=1)
        self._objects = manager.informer(resource)
        self._objects.on_change(self._on_change)

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        name, clock = name_of(new or old or {}), self._registry.clock
        if name in self._specs and (new is None or self._has_strayed(new)):
            clock.set_timer(self._queue.name, name, clock.now() + _DELAY_SECONDS)

    def _has_strayed(self, obj: Object) -> bool:
        """The shares of the level `exempt` are the administrator's to set."""
        name = name_of(obj)
        if name in initial.MANDATORY or obj["spec"] == self._specs[name]:
            return False
        return annotations_of(obj).get(initial.AUTO_UPDATE) in _TRUE

    async def _restore(self, name: str) -> None:
        registry, stored = self._registry, self._objects.get(("", name))
        request = registry.request(self._resource, "", name if stored else "")
        request.manager = _MANAGER
        if stored is None:
            [obj] = initial.objects_of(self._resource, {name: self._specs[name]})
            await writing.create(registry, request, obj)
        elif self._has_strayed(stored):
            await writing.update(registry, request, stored | {"spec": self._specs[name]})
