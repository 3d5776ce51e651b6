"""The `ClusterApi` of a cluster in this process, which calls the registry and skips HTTP."""

from contextlib import AbstractAsyncContextManager

from kubeling.assembly.assembly import Assembly
from kubeling.client.node_agent import LogOptions
from kubeling.client.served import Served
from kubeling.control.spinning import unless_spinning
from kubeling.control.waiting import Seen, Wait
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Key, Object, key_in, name_of
from kubeling.machinery.resources import Resource
from kubeling.registry.rest import applying
from kubeling.registry.rest.bodies import read_body
from kubeling.registry.rest.kind import Kind, Request
from kubeling.rules.pods import node_of


class LocalApi:
    namespace = "default"
    token_seconds = 2**32  # the most that the API grants, since years may pass in an instant

    def __init__(self, assembly: Assembly) -> None:
        self._assembly, self._registry = assembly, assembly.registry
        self.client = assembly.client

    async def named(self, resource: str) -> Served:
        return _served(self._registry.kinds.named(resource))

    async def of_kind(self, api_version: str, kind: str) -> Served | None:
        found = (each for each in self._registry.kinds if each.resource[:2] == (api_version, kind))
        return next(map(_served, found), None)

    async def create(self, served: Served, obj: Object) -> Object:
        return await self.client.create(served.resource, obj)

    async def apply(self, resource: Resource, obj: Object, live: Object) -> Object:
        kind = self._kind(resource)
        request = Request(kind, self._registry.release, *key_in(obj), manager="kubeling")
        request.field_validation = "Strict"
        read_body(request, kind, obj, None)  # words a wrong field better than applying it would
        applied, _ = await applying.apply(self._registry, request, obj, force=True)
        return applied

    async def delete(self, resource: Resource, key: Key, options: Object) -> None:
        await self.client.delete(resource, key, options)

    async def until_usable(self, applied: list[Object]) -> None:
        await self._registry.clock.settle()

    async def logs(self, pod: Object, container: str, previous: bool) -> bytes:
        if (agent := self._assembly.find_agent(node_of(pod))) is None:
            raise BadRequest(f'pod "{name_of(pod)}" is on no node that runs pods')
        chunks = await agent.logs(pod, LogOptions(container, previous=previous))
        return b"".join([chunk async for chunk in chunks])

    async def wait(self, wait: Wait[Seen], timeout: float, advance: bool) -> Seen:
        table = self._registry.store.cache.table(self._kind(wait.resource).table)
        stop_listening = table.listen(lambda _: wait.changed.set())
        try:
            async with self.unless_spinning():
                return await wait.run(timeout, self._registry.clock if advance else None)
        finally:
            stop_listening()

    def unless_spinning(self) -> AbstractAsyncContextManager[None]:
        return unless_spinning(self._registry.store.cache, self._registry.clock)

    def _kind(self, resource: Resource) -> Kind:
        return self._registry.kinds.find(resource.api_version, resource.plural)


def _served(kind: Kind) -> Served:
    return Served(kind.resource, kind.verbs, kind.subresource)
