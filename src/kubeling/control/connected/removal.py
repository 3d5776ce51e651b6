"""Removes what a test has made, and says what would not go.

Deleting the namespace would stop an operator in it before that has seen to its finalizers, and the
namespace would stay for ever. So the objects with such finalizers go first, while all else is still
there. A finalizer is never taken off by force: it may stand for a disk or a database in a cloud.
"""

import asyncio
import contextlib
from collections.abc import Iterator

from kubeling.control.api import find
from kubeling.control.connected.belongings import Address, Belongings
from kubeling.control.connected.remote_api import RemoteApi
from kubeling.machinery.conditions import conditions_of
from kubeling.machinery.errors import ApiError, Conflict
from kubeling.machinery.objects import Object, finalizers_of, uid_of
from kubeling.machinery.resources import CRDS, NAMESPACES, Resource
from kubeling.machinery.setup_error import SetupError

_OPERATORS_SHARE = 1 / 4
"""Of the time. The rest is for the namespace, whose pods may use all of their grace periods."""
_MOST_RACES = 20
_CONTROL_PLANES_FINALIZERS = {
    "batch.kubernetes.io",
    "customresourcecleanup.apiextensions.k8s.io",
    "foregroundDeletion",
    "kubernetes.io",
    "networking.k8s.io",
    "orphan",
    "resource.kubernetes.io",
    "service.kubernetes.io",
}
"""By what stands before the slash. Add-ons, such as the Gateway API, have domains below these."""


class Removal:
    def __init__(self, api: RemoteApi, seconds: float) -> None:
        self._api, self._seconds = api, seconds
        self._belongings: Belongings = api.belongings
        self._done: set[Address] = set()
        self._reasons: dict[Address, str] = {}

    @property
    def leftovers(self) -> list[str]:
        """Each object that may still be there, and why. It also holds after an interruption."""
        return [
            f"{address}: {self._reasons.get(address, 'the removal was interrupted')}"
            for address in self._belongings.outside
            if address not in self._done
        ]

    async def run(self) -> None:
        await self._belongings.finish_writes()
        if not self._belongings.outside:
            return
        began = asyncio.get_running_loop().time()
        with contextlib.suppress(ApiError, SetupError):  # the next step meets and reports the same
            await self._let_operators_finish(began + self._seconds * _OPERATORS_SHARE)
        deleted = {}
        # The namespace came first, so it goes after the webhooks and APIServices that lead into it.
        for address in reversed(list(self._belongings.outside)):
            with self._noting_errors(address):
                if uid := await self._leave(address):
                    deleted[address] = uid
        for address, uid in deleted.items():
            with self._noting_errors(address):
                if held := await self._until_gone(address, uid, began + self._seconds):
                    self._reasons[address] = _why_held(held)
                else:
                    self._done.add(address)

    async def _let_operators_finish(self, deadline: float) -> None:
        client, held = self._api.client, {}
        for address, obj in await self._api.objects_inside():
            if _waits_for_operator(obj):
                with contextlib.suppress(ApiError):
                    await client.delete(*address, {"propagationPolicy": "Background"})
                    held[address] = uid_of(obj)
        for address in reversed(list(self._belongings.outside)):
            with contextlib.suppress(ApiError):
                live = await find(client, *address)
                is_ours = live and self._belongings.is_last_user(live)
                if is_ours and _waits_for_operator(live) and address.resource.kind != CRDS.kind:
                    await self._belongings.leave(address, live)
                    held[address] = uid_of(live)
        for address, uid in held.items():
            await self._until_gone(address, uid, deadline)

    async def _leave(self, address: Address) -> str:
        """Returns the UID of the object if it is now being deleted."""
        for _ in range(_MOST_RACES):
            live = await find(self._api.client, *address)
            is_kept = bool(live) and await self._would_hang(address, live)
            try:
                if live and await self._belongings.leave(address, live, may_delete=not is_kept):
                    return uid_of(live)
            except Conflict:
                continue
            if is_kept:
                self._reasons[address] = "it was kept, since finalizers hold objects of its kind"
            else:
                self._done.add(address)
            return ""
        raise Conflict("it keeps changing")

    async def _would_hang(self, address: Address, live: Object) -> bool:
        """A definition that cannot end takes no new objects, and would fail every later test."""
        if address.resource != CRDS or not self._belongings.is_last_user(live):
            return False
        spec = live["spec"]
        for version in (each["name"] for each in spec["versions"] if each["served"]):
            defined = Resource(f"{spec['group']}/{version}", "", spec["names"]["plural"])
            with contextlib.suppress(ApiError):
                return any(map(_waits_for_operator, await self._api.client.list(defined)))
        return False

    async def _until_gone(self, address: Address, uid: str, deadline: float) -> Object:
        """Returns the object if it is still there at the deadline."""

        def is_gone(obj: Object) -> bool:
            return not obj or uid_of(obj) != uid

        seconds = max(0, deadline - asyncio.get_running_loop().time())
        last = await self._api.until(address, is_gone, seconds)
        return {} if is_gone(last) else last

    @contextlib.contextmanager
    def _noting_errors(self, address: Address) -> Iterator[None]:
        """One object that cannot be removed must not keep the others."""
        try:
            yield
        except (ApiError, SetupError) as error:
            self._reasons[address] = str(error)


def _waits_for_operator(obj: Object) -> bool:
    """Whether it has a finalizer besides those of the control plane, which is always there."""
    domains = (finalizer.partition("/")[0] for finalizer in finalizers_of(obj))
    return not _CONTROL_PLANES_FINALIZERS.issuperset(domains)


def _why_held(obj: Object) -> str:
    reasons = ["it is still terminating"]
    if finalizers := finalizers_of(obj):
        reasons.append(f"it is held by {', '.join(finalizers)}")
    if obj["kind"] == NAMESPACES.kind:
        reasons += [each["message"] for each in conditions_of(obj) if each["status"] == "True"]
    return "; ".join(reasons)
