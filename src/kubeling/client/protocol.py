"""The API as a component sees it, whether the server is in this process or not.

The verbs are kubectl's, except that list and watch are joined as `follow`, which feeds an informer.

Upstream: `Interface`, in staging/src/k8s.io/client-go/dynamic.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from kubeling.client.identity import Identity
from kubeling.machinery.objects import EMPTY, Key, Object
from kubeling.machinery.patch import PatchType
from kubeling.machinery.resources import Resource


class Sink(Protocol):
    """Receives a resource's objects, and then each change to them."""

    def replace(self, objects: Sequence[Object], revision: int) -> None:
        """Takes a full list: the first, or one made after the watch has fallen behind."""

    def apply(self, obj: Object, deleted: bool) -> None:
        """Takes one event of the watch."""


class Client(Protocol):
    """Refusals are raised as `ApiError`. Objects pass uncopied, so nobody may change one."""

    def acting_as(self, identity: Identity) -> "Client":
        """A client of the same API server, whose requests are those of this component."""

    async def resources(self) -> list[Resource]:
        """Each version of each resource that can be listed, watched and deleted.

        Of a resource's versions, the one to follow comes first.
        """

    async def get(self, resource: Resource, key: Key, subresource: str = "") -> Object: ...

    async def list(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> list[Object]: ...

    async def query(
        self, resource: Resource, key: Key, subresource: str, parameters: Mapping[str, str]
    ) -> Object:
        """Reads an API that stores nothing, such as one of metrics, whoever serves it."""

    async def create(self, resource: Resource, obj: Object, subresource: str = "") -> Object: ...

    async def update(self, resource: Resource, obj: Object, subresource: str = "") -> Object:
        """Raises Conflict if the object's `resourceVersion` is not the stored one."""

    async def patch(
        self,
        resource: Resource,
        key: Key,
        patch: Any,
        patch_type: PatchType = PatchType.MERGE,
        subresource: str = "",
    ) -> Object:
        """An apply is forced: a controller has nobody to ask about a conflict."""

    async def delete(self, resource: Resource, key: Key, options: Object = EMPTY) -> Object:
        """Takes DeleteOptions. Returns the object, or for some kinds a Status once it is gone."""

    async def follow(self, resource: Resource, sink: Sink) -> Callable[[], None]:
        """Returns once the sink is filled, and feeds it until the returned function is called."""
