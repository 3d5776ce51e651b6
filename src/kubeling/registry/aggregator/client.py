"""How the components in this process reach the objects that an extension server stores.

The garbage collector and the namespace controller follow every resource, these too. But that server
is a stranger. Whatever it does, it must not hold up a component or hand it a broken object. So its
first list is given five seconds, and of each listed or watched object only the checked metadata is
kept.

Upstream: none; Kubernetes' controllers come in over HTTP, and are passed on like any client.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING

from kubeling.client.https import HttpsClient, WatchScope
from kubeling.client.identity import Identity
from kubeling.client.protocol import Sink
from kubeling.machinery.errors import ApiError, Expired, ServiceUnavailable
from kubeling.machinery.objects import Key, Object
from kubeling.machinery.resources import Resource
from kubeling.machinery.schema.catalog import type_named
from kubeling.machinery.schema.decoding import DecodeError, decode
from kubeling.machinery.users import User
from kubeling.registry.aggregator import delegation
from kubeling.registry.rest.registry import Registry
from kubeling.transport.client import HttpClient, Reply, Target, Unreachable

if TYPE_CHECKING:
    import aiohttp

_FIRST_LIST_SECONDS = 5
_SHORTEST_WATCH_SECONDS = 1
_MALFORMED = (DecodeError, LookupError, TypeError, ValueError, AttributeError, RecursionError)


class _ExtensionTransport(HttpClient):
    """Takes a bare path, and asks in the API server's own name."""

    def __init__(self, registry: Registry, api_version: str, user: User) -> None:
        super().__init__()
        self._registry, self._api_version, self._user = registry, api_version, user

    def open(self, is_users: bool = False) -> "aiohttp.ClientSession":
        return self._registry.http.open(is_users)

    @contextlib.asynccontextmanager
    async def stream(
        self, method: str, target: Target, headers: Sequence[tuple[str, str]], body: bytes = b""
    ) -> AsyncIterator[Reply]:
        if not (service := delegation.available_delegate(self._registry, self._api_version)):
            raise Unreachable("its APIService is not available")
        target = delegation.extension_target(self._registry, service, target.url)
        headers = [*delegation.identity_headers(self._user), *headers]
        async with self._registry.http.stream(method, target, headers, body) as reply:
            yield reply


class ExtensionClient(HttpsClient):
    """A `Client` for one version of a group, which distrusts each reply."""

    def __init__(self, registry: Registry, api_version: str, identity: Identity) -> None:
        transport = _ExtensionTransport(registry, api_version, identity.user)
        super().__init__(transport, "", None, identity)

    async def get(self, resource: Resource, key: Key, subresource: str = "") -> Object:
        try:
            found = await super().get(resource, key, subresource)
            return found if subresource else _checked(resource, found)
        except _MALFORMED as error:
            raise _malformed(error) from None

    async def follow_some(self, which: WatchScope, sink: Sink) -> Callable[[], None]:
        """If the first list fails, the sink is filled later."""
        revision = None
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_FIRST_LIST_SECONDS):
                revision = await self._fill(which, sink)
        return self._keep_filling(which, sink, revision)

    async def _list(
        self, resource: Resource, namespace: str, **query: object
    ) -> tuple[list[Object], int]:
        try:
            objects, revision = await super()._list(resource, namespace, **query)
            return [_checked(resource, obj) for obj in objects], revision
        except _MALFORMED as error:
            raise _malformed(error) from None

    async def _events(self, which: WatchScope, revision: int) -> AsyncIterator[tuple[str, Object]]:
        try:
            async for type_, obj in super()._events(which, revision):
                if type_ != "BOOKMARK":
                    yield type_, _checked(which.resource, obj)
        except _MALFORMED as error:
            raise _malformed(error) from None
        except Expired:
            await asyncio.sleep(_SHORTEST_WATCH_SECONDS)
            raise
        await asyncio.sleep(_SHORTEST_WATCH_SECONDS)


def _checked(resource: Resource, obj: Object) -> Object:
    """Only the type and the metadata of an object, which is all that the components read."""
    metadata = decode(type_named("meta.v1.ObjectMeta"), obj["metadata"])[0]
    if not (metadata["name"] and metadata["uid"] and int(metadata["resourceVersion"])):
        raise ValueError("an object has no identity")
    return resource.type_meta | {"metadata": metadata}


def _malformed(error: Exception) -> ApiError:
    return ServiceUnavailable(f"the extension server's reply is malformed: {error!r}")
