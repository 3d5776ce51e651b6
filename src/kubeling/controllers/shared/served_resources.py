"""Informers on every resource that the API serves, for controllers that deal with any kind.

The garbage collector must follow a custom resource from the moment its definition is established.
So discovery is read again whenever a CustomResourceDefinition or an extension's APIService changes.
Discovery may lag behind the definition, so it is asked until the two agree.

Upstream: `GetDeletableResources`, in pkg/controller/garbagecollector, and `GetQuotableResources`,
in pkg/controller/resourcequota.
Differs: Kubernetes reads discovery every 30 seconds. We do so only while there is an extension
server.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from kubeling.client.informer import Informer
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.errors import NotFound
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import API_SERVICES, CRDS, Resource
from kubeling.reconcile.controller import Controller

Listener = Callable[[Resource, Object | None, Object | None], None]
Spelling = tuple[str, str]
"""An `apiVersion` and a `kind`, as a reference to an object gives them."""
_GroupKind = tuple[str, str]

_DISCOVERY_LAG = 1.0
_REDISCOVERY_SECONDS = 30
"""An extension server may change what it serves without a word."""


class ServedResources:
    """Tells `listener` of every change to an object of any resource, in one version of each.

    When a resource stops being served it leaves `informers`, and then the listener hears of each of
    its objects as if that were deleted. `on_refresh` is called after each change in discovery.
    """

    def __init__(
        self,
        controller: Controller[Any],
        listener: Listener,
        on_refresh: Callable[[], None] = lambda: None,
    ) -> None:
        self.informers: dict[Resource, Informer] = {}
        manager = self._manager = controller.manager
        self._client = controller.client
        self._listener = listener
        self._on_refresh = on_refresh
        self._by_kind: dict[_GroupKind, Informer] = {}
        self._by_spelling: dict[Spelling, Informer] = {}
        self._versions: dict[_GroupKind, set[str]] = {}
        self._queue = manager.queue(f"{controller.name}/served-resources", self._follow_definitions)
        self._definitions = manager.informer(CRDS)
        self._definitions.on_change(lambda *_: self._queue.add(""))
        self._api_services = manager.informer(API_SERVICES)
        self._api_services.on_change(self._on_api_service)
        manager.before_start(self.refresh)

    def of_kind(self, api_version: str, kind: str) -> Informer | None:
        """The kind's informer, whichever version `api_version` names."""
        return self._by_kind.get((api_version.rpartition("/")[0], kind))

    def spelled(self, spelling: Spelling) -> Informer | None:
        """As `of_kind`, but None unless that very version is served."""
        return self._by_spelling.get(spelling)

    def spellings_of(self, resource: Resource) -> set[Spelling]:
        """Each served version, with the kind as it is and in lower case."""
        versions = self._versions[resource.group, resource.kind]
        return set(product(versions, (resource.kind, resource.kind.lower())))

    async def refresh(self) -> None:
        """Reads discovery, and starts and drops informers to match."""
        manager = self._manager
        served: dict[Resource, Informer] = {}
        versions: dict[_GroupKind, set[str]] = {}
        for resource in await self._client.resources():
            if (resource.group, resource.kind) not in versions:
                served[resource] = manager.informer(resource)
            versions.setdefault((resource.group, resource.kind), set()).add(resource.api_version)
        for resource in self.informers.keys() - served.keys():
            manager.drop_informer(resource)
        try:
            await manager.fill_informers()
        except NotFound:  # one went between the two calls, and must not hold up the next attempt
            for resource in served.keys() - set(await self._client.resources()):
                manager.drop_informer(resource)
            raise
        before, self.informers = self.informers, served
        versions_before, self._versions = self._versions, versions
        self._by_kind = {(r.group, r.kind): informer for r, informer in served.items()}
        self._by_spelling = {
            spelling: informer
            for resource, informer in served.items()
            for spelling in self.spellings_of(resource)
        }
        for resource, informer in before.items():
            for obj in informer.all() if served.get(resource) is not informer else ():
                self._listener(resource, obj, None)
        added = [r for r, informer in served.items() if before.get(r) is not informer]
        for resource in added:
            served[resource].on_change(partial(self._listener, resource))
        if served != before or versions != versions_before:
            self._on_refresh()

    def _on_api_service(self, old: Object | None, new: Object | None) -> None:
        if _is_extension(old) or _is_extension(new):
            self._queue.add("")

    async def _follow_definitions(self, _: str) -> float | None:
        await self.refresh()
        if not all(map(self._is_discovered, self._definitions.all())):
            return self._manager.clock.now() + _DISCOVERY_LAG
        extended = any(map(_is_extension, self._api_services.all()))
        return self._manager.clock.now() + _REDISCOVERY_SECONDS if extended else None

    def _is_discovered(self, definition: Object) -> bool:
        if not condition_holds(definition, "Established"):
            return True
        group, kind = definition["spec"]["group"], definition["status"]["acceptedNames"]["kind"]
        declared = {f"{group}/{v['name']}" for v in definition["spec"]["versions"] if v["served"]}
        return declared == self._versions.get((group, kind), set())


def _is_extension(api_service: Object | None) -> bool:
    return api_service is not None and "service" in api_service["spec"]
