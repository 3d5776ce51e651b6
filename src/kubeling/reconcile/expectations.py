"""A plan's writes that the informers do not show yet. Planning again would make them twice."""

from collections.abc import Callable

from kubeling.machinery.errors import Conflict, NotFound
from kubeling.machinery.objects import Object, key_in, labels_of, revision_of, uid_of
from kubeling.machinery.resources import Resource
from kubeling.reconcile.manager import Manager


class Expectations:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._revisions: dict[Resource, int] = {}
        self._in_doubt: list[tuple[Resource, Object]] = []

    def note(self, resource: Resource, result: Object) -> None:
        if "resourceVersion" in result["metadata"]:
            self._revisions[resource] = max(self._revisions.get(resource, 0), revision_of(result))

    def doubt(self, resource: Resource, obj: Object) -> None:
        """For a write that got no clear answer, and so may have been made all the same."""
        if resource in self._manager.informers:
            self._in_doubt.append((resource, obj))

    def are_shown(self) -> bool:
        return not self._in_doubt and not self._unseen()

    async def catch_up(self, wake: Callable[[], None]) -> bool:
        """Whether the informers show them all by now. If not, `wake` says when to ask again."""
        while self._in_doubt:
            await self._look_up(*self._in_doubt[-1])
            self._in_doubt.pop()
        if resource := self._unseen():
            self._manager.informers[resource].on_reaching(self._revisions[resource], wake)
        return resource is None

    def _unseen(self) -> Resource | None:
        informers = self._manager.informers
        for resource, revision in self._revisions.items():
            if resource in informers and informers[resource].revision < revision:
                return resource
        return None

    async def _look_up(self, resource: Resource, obj: Object) -> None:
        """Whatever the server has in the write's place, the cache must come to show."""
        client, (namespace, name) = self._manager.client, key_in(obj)
        if not name:  # the server was to choose it
            labels = ",".join(f"{key}={value}" for key, value in labels_of(obj).items())
            for each in await client.list(resource, namespace, labels=labels):
                self.note(resource, each)
            return
        try:
            self.note(resource, await client.get(resource, (namespace, name)))
        except NotFound:
            informer = self._manager.informers.get(resource)
            cached = informer and informer.get((namespace, name))
            if cached and uid_of(cached) == obj["metadata"].get("uid"):
                raise behind(resource) from None


def behind(resource: Resource) -> Conflict:
    return Conflict(f"the cache of {resource.qualified} is behind the server")
