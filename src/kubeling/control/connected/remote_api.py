"""The `ClusterApi` of a cluster elsewhere, over HTTPS.

Such a cluster cannot say that it is at rest. So where the one in this process settles, this one
waits for the very thing that the next step needs.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from kubeling.client.discovery import Discovery
from kubeling.client.https import WatchScope
from kubeling.client.served import Served
from kubeling.client.user_client import UserClient
from kubeling.control.api import find
from kubeling.control.connected.belongings import Address, Belongings, StillTerminating
from kubeling.control.waiting import Seen, Wait
from kubeling.machinery.conditions import condition_holds, conditions_of, find_condition
from kubeling.machinery.errors import ApiError, BadRequest, Forbidden, NotFound
from kubeling.machinery.objects import Key, Object, is_terminating, key_in, key_of, name_of
from kubeling.machinery.resources import CRDS, SERVICE_ACCOUNTS, Resource

_ACCOUNT_SECONDS, _DEFINITION_SECONDS, _DISCOVERY_PAUSE = 10, 30, 0.05
_LISTS_AT_ONCE = 6
_MISFIT = "failed to create typed patch object"


class RemoteApi:
    token_seconds = 86400  # no more than needed, since the account may outlive the test

    def __init__(self, client: UserClient, namespace: str, deletion_seconds: float) -> None:
        self.client, self.namespace = client, namespace
        self.belongings = Belongings(client, namespace)
        self._discovery = Discovery(client)
        self._deletion_seconds = deletion_seconds

    async def named(self, resource: str) -> Served:
        if served := await self._discovery.named(resource):
            return served
        raise NotFound(f'the server doesn\'t have a resource type "{resource}"')

    async def of_kind(self, api_version: str, kind: str) -> Served | None:
        return await self._discovery.of_kind(api_version, kind)

    async def create(self, served: Served, obj: Object) -> Object:
        is_stored = "delete" in served.verbs  # a TokenReview, for one, is only answered
        return await (self.belongings if is_stored else self.client).create(served.resource, obj)

    async def apply(self, resource: Resource, obj: Object, live: Object) -> Object:
        try:
            return await self.belongings.apply(resource, obj, live)
        except StillTerminating:
            address = Address(resource, key_in(obj))
            live = await self.until(address, _is_not_terminating, self._deletion_seconds)
            return await self.belongings.apply(resource, obj, live)
        except ApiError as error:
            if _MISFIT in error.message:
                await self._refuse_in_better_words(resource, obj)
            raise

    async def delete(self, resource: Resource, key: Key, options: Object) -> None:
        await self.belongings.note_if_foreign(Address(resource, key))
        await self.client.delete(resource, key, options)

    async def until_usable(self, applied: list[Object]) -> None:
        """If one never is, the object that needs it is refused, in the server's own words."""
        for obj in applied:
            if obj["kind"] == CRDS.kind:
                await self._until_served(obj)
            elif obj["kind"] == "Namespace":
                with contextlib.suppress(Forbidden):
                    account = Address(SERVICE_ACCOUNTS, (name_of(obj), "default"))
                    await self.until(account, bool, _ACCOUNT_SECONDS)

    async def logs(self, pod: Object, container: str, previous: bool) -> bytes:
        return await self.client.logs(key_of(pod), container, previous)

    async def wait(self, wait: Wait[Seen], timeout: float, advance: bool) -> Seen:
        async with self._watching(wait.resource, (wait.namespace, wait.name), wait.changed):
            return await wait.run(timeout)

    def unless_spinning(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    async def until(
        self, address: Address, check: Callable[[Object], object], seconds: float
    ) -> Object:
        """The object, or `{}`, once it passes the check or else as it is when the time is over.

        Unlike a `Wait` it needs no thread, of which there are none once the program is exiting.
        """
        changed = asyncio.Event()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._watching(*address, changed):
                while not check(live := await find(self.client, *address)):
                    await changed.wait()
                    changed.clear()
                return live
        return await find(self.client, *address)

    async def objects_inside(self) -> list[tuple[Address, Object]]:
        """All in the test's namespace that this user may list, and whose servers are up."""
        turns = asyncio.Semaphore(_LISTS_AT_ONCE)

        async def list_of(resource: Resource) -> list[tuple[Address, Object]]:
            try:
                async with turns:
                    listed = await self.client.list(resource, self.namespace)
            except ApiError:
                return []
            return [(Address(resource, key_of(obj)), obj) for obj in listed]

        preferred: dict[str, Resource] = {}
        for resource, verbs, *_ in await self._discovery.everything():
            if resource.namespaced and "list" in verbs and "delete" in verbs:
                preferred.setdefault(resource.qualified, resource)
        lists = await asyncio.gather(*map(list_of, preferred.values()))
        return [each for listed in lists for each in listed]

    @contextlib.asynccontextmanager
    async def _watching(
        self, resource: Resource, key: Key, changed: asyncio.Event
    ) -> AsyncIterator[None]:
        """Sets the event once the watch has its starting point, and at each change after that."""
        namespace, name = key
        scope = WatchScope(resource, namespace, f"metadata.name={name}" if name else "")
        watch = asyncio.create_task(self.client.keep_filled(scope, _Alarm(changed)))
        try:
            yield
        finally:
            watch.cancel()
            await asyncio.gather(watch, return_exceptions=True)

    async def _until_served(self, definition: Object) -> None:
        """Discovery follows a moment after the definition is established."""
        address = Address(CRDS, key_of(definition))
        live = await self.until(address, _is_judged, _DEFINITION_SECONDS)
        if live and condition_holds(live, "Established") and not is_terminating(live):
            group, kind = live["spec"]["group"], live["status"]["acceptedNames"]["kind"]
            versions = [each["name"] for each in live["spec"]["versions"] if each["served"]]
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_DEFINITION_SECONDS):
                    for version in versions:
                        await self._until_discovered(f"{group}/{version}", kind)

    async def _until_discovered(self, api_version: str, kind: str) -> None:
        while True:
            self._discovery.forget()
            served = await self._discovery.everything()
            if any(each.resource[:2] == (api_version, kind) for each in served):
                return
            await asyncio.sleep(_DISCOVERY_PAUSE)  # discovery cannot be watched

    async def _refuse_in_better_words(self, resource: Resource, obj: Object) -> None:
        """To an apply, a wrong field is an internal error. To a create, it is a bad request."""
        try:
            await self.client.create_dry(resource, obj)
        except BadRequest as error:
            raise error from None
        except ApiError:
            pass


class _Alarm:
    """A `Sink` that only tells that something has changed."""

    def __init__(self, changed: asyncio.Event) -> None:
        self._changed = changed

    def replace(self, objects: Sequence[Object], revision: int) -> None:
        self._changed.set()

    def apply(self, obj: Object, deleted: bool) -> None:
        self._changed.set()


def _is_not_terminating(obj: Object) -> bool:
    return not (obj and is_terminating(obj))


def _is_judged(definition: Object) -> bool:
    """Whether it is gone, or established, or has names that keep it from ever being so."""
    if not definition or condition_holds(definition, "Established"):
        return True
    names = find_condition(conditions_of(definition) or (), "NamesAccepted")
    return names is not None and names["status"] == "False"
