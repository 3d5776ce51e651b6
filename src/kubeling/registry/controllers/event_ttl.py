"""Removes each Event an hour after it was last written, or sooner if there are too many.

Nothing owns an Event, so without this they would fill the store. Each gets a timer when it is
created. A repeat only updates the Event and leaves the timer alone: when that fires, it finds the
later write and is set again. An Event is removed at the revision that was read, so a repeat that
races with its expiry survives.

Upstream: none; the storage in pkg/registry/core/event/storage gives each an etcd lease of an hour.
Differs: at most 20,000 are kept. The hour starts again only with a write that moves a time in the
Event's `managedFields`.
"""

import asyncio
import contextlib
from itertools import islice

from kubeling.machinery.objects import Key, Object, key_of, revision_of
from kubeling.machinery.resources import EVENTS
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.manager import Manager
from kubeling.registry.rest.registry import Registry
from kubeling.store import WriteConflict

MOST_EVENTS = 20_000
_LIFETIME = 3600
_TRIMMED_AT_ONCE = 200


class EventTtlController:
    """Like the expiry of an etcd lease, it passes no admission and waits for no finalizer."""

    def __init__(self, registry: Registry, manager: Manager) -> None:
        self._registry = registry
        self._queue = manager.queue("event-expiry", self._expire)
        self._trimming = manager.queue("event-limit", self._trim)
        self._events = manager.informer(EVENTS)
        self._events.on_change(self._changed)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        """Events are many, so one costs a timer and no turn in the queue."""
        if new and not old:
            self._registry.clock.set_timer(self._queue.name, key_of(new), _expiry(new))
            if len(self._events.all()) > MOST_EVENTS:
                self._trimming.add(())
        elif old and not new:
            self._registry.clock.cancel_timer(self._queue.name, key_of(old))

    async def _expire(self, key: Key) -> float | None:
        if (event := self._events.get(key)) is None:
            return None
        now = self._registry.clock.now()
        if now < (expiry := _expiry(event)):
            return expiry
        await self._remove(event)
        return now + 1 if self._events.get(key) else None

    async def _trim(self, _: tuple[()]) -> None:
        while len(events := self._events.all()) > MOST_EVENTS:
            await asyncio.gather(*map(self._remove, list(islice(events, _TRIMMED_AT_ONCE))))

    async def _remove(self, event: Object) -> None:
        request = self._registry.request(EVENTS, *key_of(event))
        with contextlib.suppress(WriteConflict):
            await self._registry.save(request, event, revision_of(event), deletes=True)


def _expiry(event: Object) -> float:
    """The server's own stamps are used, since an Event may claim any time."""
    meta = event["metadata"]
    writes = [entry.get("time") or "" for entry in meta.get("managedFields", ())]
    return parse_timestamp(max([meta["creationTimestamp"], *writes])) + _LIFETIME
