"""What a test has made: its namespace, and the objects that it created outside that.

Tests that run at the same time, in other processes or on other machines, may apply the same object.
So one that a test creates has an annotation with the namespaces of the tests that use it. Each adds
its own as it applies the object, and the last to leave deletes it. An object without the annotation
was there before, never gets one, and is never deleted.

Every write here holds only for the revision that was read, so no test's name is lost in a race.
"""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any, NamedTuple

from kubeling.client.user_client import UserClient
from kubeling.control.api import find
from kubeling.machinery.errors import ApiError, Conflict, Forbidden, NotFound
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    dig,
    filled,
    is_terminating,
    key_in,
    key_of,
    uid_of,
    with_annotations,
    with_metadata,
)
from kubeling.machinery.resources import CRDS, NAMESPACES, Resource

USED_BY = "kubeling.io/used-by"
TEST_LABEL = "kubeling.io/test"
_NO_REVISION = "1"
"""No object has it, and an apply that creates ignores it. So it makes an apply create or fail."""


class Address(NamedTuple):
    resource: Resource
    key: Key

    def __str__(self) -> str:
        return f"{self.resource.kind} {'/'.join(filter(None, self.key))}"


class StillTerminating(Conflict):
    """The last test that used an object has deleted it. It can be made anew once it is gone."""


class Belongings:
    def __init__(self, client: UserClient, namespace: str) -> None:
        self._client, self.namespace = client, namespace
        self.outside: dict[Address, None] = {}
        """In order of arrival. Each is noted before it is written, as the reply may be lost."""
        self._uids: set[str] = set()
        self._foreign: set[tuple[str, Key]] = set()
        """What was there before, and the test has deleted. To apply it is to put it back."""
        self._writes: set[asyncio.Task[Object]] = set()

    async def make_namespace(self) -> Object:
        metadata = {"name": self.namespace, "labels": {TEST_LABEL: "true"}}
        address = Address(NAMESPACES, ("", self.namespace))
        self.outside[address] = None
        try:
            return await self.create(NAMESPACES, {"metadata": metadata})
        except ApiError as error:
            if error.code < 500:  # refused for certain, to a user who may not even look for it
                del self.outside[address]
            raise

    async def create(self, resource: Resource, obj: Object) -> Object:
        if self._is_inside(obj):
            return await self._client.create(resource, obj)

        async def create_and_note() -> Object:
            created = await self._client.create(resource, _used_by(obj, [self.namespace]))
            self.outside[Address(resource, key_of(created))] = None
            self._uids.add(uid_of(created))
            return created

        return await self._uninterrupted(create_and_note())

    async def note_if_foreign(self, address: Address) -> None:
        """For an object that is about to be deleted."""
        if address.key[0] == self.namespace:
            return
        with contextlib.suppress(Forbidden):  # nor could `apply` look for it
            if (live := await find(self._client, *address)) and self._users(live) is None:
                self._foreign.add((address.resource.qualified, address.key))

    async def apply(self, resource: Resource, obj: Object, live: Object) -> Object:
        if self._is_inside(obj) or self._is_put_back(resource, key_in(obj)):
            return await self._client.apply(resource, obj)
        address = Address(resource, key_in(obj))
        while True:
            try:
                return await self._uninterrupted(self._apply_over(address, obj, live))
            except Conflict:
                seen, live = live, await find(self._client, *address)
                if _identity(live) == _identity(seen):  # no race, so the refusal is the caller's
                    raise

    async def finish_writes(self) -> None:
        await asyncio.gather(*self._writes, return_exceptions=True)

    def is_last_user(self, live: Object) -> bool:
        return self._users(live) == [self.namespace]

    async def leave(self, address: Address, live: Object, *, may_delete: bool = True) -> bool:
        """Takes this test off the object's users. Returns whether it was the last, and deleted it.

        Raises Conflict if `live` is out of date.
        """
        users = self._users(live) or []
        if self.namespace not in users:
            return False
        others = [user for user in users if user != self.namespace]
        try:
            if may_delete and not others:
                options = {"preconditions": _identity(live), "propagationPolicy": "Background"}
                await self._client.delete(*address, options)
                return True
            metadata = _identity(live) | {"annotations": {USED_BY: ",".join(others)}}
            await self._client.patch(*address, {"metadata": metadata})
        except NotFound:
            pass
        return False

    async def _apply_over(self, address: Address, obj: Object, live: Object) -> Object:
        users = self._users(live) if live else []
        if users is None:
            # The UID keeps this from creating, unnoticed, one that has gone in the meantime.
            pinned = _pinned(_used_by(obj, []), {"uid": uid_of(live)})
            return await self._client.apply(address.resource, pinned)
        if self.namespace not in users:
            if live and is_terminating(live):
                raise StillTerminating(f"{address} is still being deleted, after another test")
            users.append(self.namespace)
        self.outside[address] = None
        expected = _identity(live) or {"resourceVersion": _NO_REVISION}
        pinned = _pinned(_used_by(obj, users), expected)
        applied = await self._client.apply(address.resource, pinned)
        self._uids.add(uid_of(applied))
        return applied

    def _users(self, live: Object) -> list[str] | None:
        """None if no test has made the object."""
        if USED_BY in annotations_of(live):
            return list(filter(None, annotations_of(live)[USED_BY].split(",")))
        # Somebody has replaced the object, annotations and all.
        return [self.namespace] if uid_of(live) in self._uids else None

    def _is_put_back(self, resource: Resource, key: Key) -> bool:
        """What a namespace or a definition held has gone with it, and counts too."""
        holders = [(NAMESPACES.qualified, ("", key[0])), (CRDS.qualified, ("", resource.qualified))]
        return not self._foreign.isdisjoint([(resource.qualified, key), *holders])

    def _is_inside(self, obj: Object) -> bool:
        return key_in(obj)[0] == self.namespace

    async def _uninterrupted(self, write: Coroutine[Any, Any, Object]) -> Object:
        """Ctrl-C does not stop the server, so the removal must know how the write has ended."""
        task = asyncio.create_task(write)
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        return await asyncio.shield(task)


def _identity(live: Object) -> Object:
    if not live:
        return {}
    return {"uid": uid_of(live), "resourceVersion": live["metadata"]["resourceVersion"]}


def _pinned(obj: Object, preconditions: Object) -> Object:
    """A precondition of the caller's own comes first."""
    return with_metadata(obj, **filled(obj["metadata"], **preconditions))


def _used_by(obj: Object, users: list[str]) -> Object:
    annotations = dig(obj, "metadata", "annotations") or {}
    if not isinstance(annotations, dict):
        return obj  # which the server will refuse
    obj = with_metadata(obj, annotations=annotations)
    return with_annotations(obj, {USED_BY: ",".join(users) or None})
