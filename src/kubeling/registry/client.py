"""The client of the components that share the registry's process.

A call here is a function call into the verbs. Nothing is encoded or copied, which is safe because
no object changes once it is stored. Authentication and authorization are skipped, but admission
and validation are not. An informer hears of each change as the store publishes it.

Upstream: none; even kube-apiserver calls itself over HTTPS, with the loopback client in
staging/src/k8s.io/apiserver/pkg/server/config_selfclient.go.
"""

from collections.abc import Callable, Mapping
from typing import Any

from kubeling.client.identity import KUBELING, Identity
from kubeling.client.protocol import Client, Sink
from kubeling.client.wire import path_of
from kubeling.machinery.objects import EMPTY, Key, Object, key_in
from kubeling.machinery.patch import PatchType
from kubeling.machinery.resources import Resource
from kubeling.registry.aggregator.delegation import delegate_of, extension_resources, read_delegated
from kubeling.registry.rest import deleting, patching, reading, writing
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.list_options import ListOptions
from kubeling.registry.rest.registry import Registry
from kubeling.store import Fence


class LocalClient:
    """Implements `Client`. With a fence, its writes fail once another leader has taken over."""

    def __init__(
        self, registry: Registry, identity: Identity = KUBELING, fence: Fence | None = None
    ) -> None:
        self._registry = registry
        self._identity = identity
        self._fence = fence

    def acting_as(self, identity: Identity) -> "LocalClient":
        return LocalClient(self._registry, identity, self._fence)

    async def resources(self) -> list[Resource]:
        stored = self._registry.kinds.stored()
        return [*stored, *filter(self._remote, extension_resources(self._registry))]

    async def get(self, resource: Resource, key: Key, subresource: str = "") -> Object:
        if remote := self._remote(resource):
            return await remote.get(resource, key, subresource)
        return await reading.get(self._registry, self._request(resource, key, subresource))

    async def list(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> list[Object]:
        if remote := self._remote(resource):
            return await remote.list(resource, namespace, labels=labels, fields=fields)
        request = self._request(resource, (namespace, ""))
        options = ListOptions(labels, fields)
        return (await reading.list_objects(self._registry, request, options)).items

    async def query(
        self, resource: Resource, key: Key, subresource: str, parameters: Mapping[str, str]
    ) -> Object:
        if service := delegate_of(self._registry, resource.api_version):
            path = path_of(resource, key, subresource)
            user = self._identity.user
            return await read_delegated(self._registry, service, path, parameters, user)
        if key[1]:
            return await self.get(resource, key, subresource)
        labels, fields = (parameters.get(f"{each}Selector", "") for each in ("label", "field"))
        return {"items": await self.list(resource, key[0], labels=labels, fields=fields)}

    async def create(self, resource: Resource, obj: Object, subresource: str = "") -> Object:
        namespace, name = key_in(obj)
        request = self._request(resource, (namespace, name if subresource else ""), subresource)
        return await writing.create(self._registry, request, obj)

    async def update(self, resource: Resource, obj: Object, subresource: str = "") -> Object:
        if remote := self._remote(resource):
            return await remote.update(resource, obj, subresource)
        request = self._request(resource, key_in(obj), subresource)
        return (await writing.update(self._registry, request, obj))[0]

    async def patch(
        self,
        resource: Resource,
        key: Key,
        patch: Any,
        patch_type: PatchType = PatchType.MERGE,
        subresource: str = "",
    ) -> Object:
        if remote := self._remote(resource):
            return await remote.patch(resource, key, patch, patch_type, subresource)
        request = self._request(resource, key, subresource)
        return await patching.patch(self._registry, request, patch_type, patch)

    async def delete(self, resource: Resource, key: Key, options: Object = EMPTY) -> Object:
        if remote := self._remote(resource):
            return await remote.delete(resource, key, options)
        return await deleting.delete(self._registry, self._request(resource, key), options)

    async def follow(self, resource: Resource, sink: Sink) -> Callable[[], None]:
        """Gives objects as they are stored, in the version that `resources` names first."""
        if remote := self._remote(resource):
            return await remote.follow(resource, sink)
        cache = self._registry.store.cache
        table = cache.table(self._registry.kinds.table_of(resource))
        sink.replace(table.scan(), cache.revision)
        return table.listen(lambda change: sink.apply(change.obj, change.deleted))

    def _remote(self, resource: Resource) -> Client | None:
        """A client of the extension server, if only that serves the resource."""
        registry, api_version = self._registry, resource.api_version
        if registry.kinds.serves(resource) or not delegate_of(registry, api_version):
            return None
        from kubeling.registry.aggregator.client import ExtensionClient

        return ExtensionClient(registry, api_version, self._identity)

    def _request(self, resource: Resource, key: Key, subresource: str = "") -> Request:
        kind = self._registry.kinds.find(resource.api_version, resource.plural)
        return Request(
            kind,
            self._registry.release,
            *key,
            subresource,
            user=self._identity.user,
            manager=self._identity.field_manager,
            field_validation="Strict",
            fence=self._fence,
        )
