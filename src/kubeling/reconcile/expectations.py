"""Stops a controller from acting twice on a stale cache.

A ReplicaSet creates three pods. Until its informer shows them, planning again would create three
more, so the key waits. Each reply carries the revision of its write, and the wait is over when the
informer has reached the highest of them.

A write that ends in a timeout or a 500 has no revision, and may have been stored all the same. For
such a write the server is asked what it has, and the informer must catch up with that.

Upstream: `ControllerExpectations`, in pkg/controller/controller_utils.go.
Differs: waits for a revision instead of counting events, so it needs no timeout for an event that
never comes. It covers every write of every controller.
"""

from collections.abc import Callable, Mapping

from kubeling.client.informer import Informer
from kubeling.client.protocol import Client
from kubeling.machinery.errors import Conflict, NotFound
from kubeling.machinery.objects import Object, key_in, labels_of, revision_of, uid_of
from kubeling.machinery.resources import Resource


class Expectations:
    """The writes of one plan."""

    def __init__(self, informers: Mapping[Resource, Informer], client: Client) -> None:
        self._informers, self._client = informers, client
        self._revisions: dict[Resource, int] = {}
        self._in_doubt: list[tuple[Resource, Object]] = []

    def note(self, resource: Resource, result: Object) -> None:
        """Records a write from its reply. A reply that is only a Status has no revision."""
        if "resourceVersion" in result["metadata"]:
            self._revisions[resource] = max(self._revisions.get(resource, 0), revision_of(result))

    def doubt(self, resource: Resource, obj: Object) -> None:
        """Records a write that got no clear answer, and so may have been stored."""
        if resource in self._informers:
            self._in_doubt.append((resource, obj))

    def are_shown(self) -> bool:
        """Whether the informers already reflect every write."""
        return not self._in_doubt and not self._unseen()

    async def catch_up(self, wake: Callable[[], None]) -> bool:
        """Whether the informers reflect every write. If not, `wake` is called once they may."""
        while self._in_doubt:
            await self._look_up(*self._in_doubt[-1])
            self._in_doubt.pop()
        if resource := self._unseen():
            self._informers[resource].on_reaching(self._revisions[resource], wake)
        return resource is None

    def _unseen(self) -> Resource | None:
        for resource, revision in self._revisions.items():
            if resource in self._informers and self._informers[resource].revision < revision:
                return resource
        return None

    async def _look_up(self, resource: Resource, obj: Object) -> None:
        """Whatever the server has in the write's place, the cache must come to show."""
        namespace, name = key_in(obj)
        if not name:  # the server was to choose it
            labels = ",".join(f"{key}={value}" for key, value in labels_of(obj).items())
            for each in await self._client.list(resource, namespace, labels=labels):
                self.note(resource, each)
            return
        try:
            self.note(resource, await self._client.get(resource, (namespace, name)))
        except NotFound:
            informer = self._informers.get(resource)
            cached = informer and informer.get((namespace, name))
            if cached and uid_of(cached) == obj["metadata"].get("uid"):
                raise stale_cache(resource) from None


def stale_cache(resource: Resource) -> Conflict:
    """The error for a plan that the server contradicts. The queue retries it as a lost race."""
    return Conflict(f"the cache of {resource.qualified} is behind the server")
