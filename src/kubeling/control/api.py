"""What `apply`, `get` and the like need of a cluster, be it in this process or anywhere else.

Most of it is a `Client`. The rest is where the two differ: one looks a name up in its own registry
and knows when it is at rest, and the other must ask, and wait.
"""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from kubeling.client.protocol import Client
from kubeling.client.served import Served
from kubeling.control.waiting import Seen, Wait
from kubeling.machinery.errors import NotFound
from kubeling.machinery.objects import Key, Object
from kubeling.machinery.resources import Resource


class ClusterApi(Protocol):
    namespace: str
    """The one that is meant wherever a caller names none."""
    token_seconds: int
    """How long a token must last, on the cluster's clock, to outlast any test."""

    @property
    def client(self) -> Client: ...

    async def named(self, resource: str) -> Served:
        """Finds a resource by any name that kubectl takes, or raises NotFound."""

    async def of_kind(self, api_version: str, kind: str) -> Served | None: ...

    async def create(self, served: Served, obj: Object) -> Object:
        """For an object that cannot be applied, such as one with a `generateName`."""

    async def apply(self, resource: Resource, obj: Object, live: Object) -> Object:
        """A server-side apply that forces conflicts. `live` is what `find` has just returned."""

    async def delete(self, resource: Resource, key: Key, options: Object) -> None: ...

    async def until_usable(self, applied: list[Object]) -> None:
        """Waits until these Namespaces and CustomResourceDefinitions can have objects."""

    async def logs(self, pod: Object, container: str, previous: bool) -> bytes: ...

    async def wait(self, wait: Wait[Seen], timeout: float, advance: bool) -> Seen: ...

    def unless_spinning(self) -> AbstractAsyncContextManager[None]:
        """Raises `Spinning` in the block, if the cluster can be seen never to settle."""


async def find(client: Client, resource: Resource, key: Key) -> Object:
    """The object, or `{}` if there is none."""
    try:
        return await client.get(resource, key)
    except NotFound:
        return {}
