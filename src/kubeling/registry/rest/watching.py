"""A watch: the changes to a resource from some revision on, for a client that reads at its pace.

The watch replays what the watch cache remembers since that revision, and subscribes to what
follows. Nothing is awaited between the two, so no change is lost or sent twice. Without a revision
it begins with an ADDED event for each object that exists.

Events are relative to the selectors. A pod that loses the label being watched is DELETED for this
client, though it lives on. A client that reads too slowly never holds up a writer: its watch is
ended, and it resumes from its last event.

Upstream: cacheWatcher, in staging/src/k8s.io/apiserver/pkg/storage/cacher/cache_watcher.go.
"""

import asyncio
from contextlib import ExitStack
from typing import Self

from msgspec import Struct

from kubeling.machinery import errors
from kubeling.machinery.objects import Object, filled, namespace_of
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.list_options import Filter, ListOptions
from kubeling.registry.rest.reading import check_reached, parse_revision, scan_in_turns
from kubeling.registry.rest.registry import Registry
from kubeling.store import Change, Compacted
from kubeling.store.watch_cache import EVERY_OBJECT, INDEXED_FIELDS, with_revision

_BATCH = 256
_MANY_WATCHERS = 16
_PAUSE_EACH, _LONGEST_PAUSE = 0.0005, 0.05


class WatchEvent(Struct, frozen=True):
    type: str
    obj: Object


class _Match(Struct, frozen=True):
    """A change, with whether the object was selected before it and is so after it."""

    change: Change
    was: bool
    now: bool

    @property
    def event(self) -> WatchEvent:
        change = self.change
        if self.now:
            return WatchEvent("MODIFIED" if self.was else "ADDED", change.obj)
        if change.deleted or change.old is None:
            return WatchEvent("DELETED", change.obj)
        return WatchEvent("DELETED", with_revision(change.old, change.revision))


class Watch:
    """Creating one checks the options. Entering starts it, or raises Expired if too late."""

    def __init__(self, registry: Registry, request: Request, options: ListOptions) -> None:
        options.check(watching=True)
        self._registry, self._request, self._options = registry, request, options
        self._wanted = Filter(request.kind, options)
        self._since = parse_revision(options.resource_version)
        self._table = registry.store.cache.table(request.kind.table)
        self._initial_at = 0
        """The revision whose objects come first, until they have been fetched."""
        self._initial: list[Object] = []
        """Last first, and not yet filtered by the selectors."""
        self._queue: list[_Match | WatchEvent] = []
        """What has yet to be sent. A `WatchEvent` in it is a bookmark."""
        self._arrived = asyncio.Event()
        self._ended = self._expired = self._has_served = False
        self._interest = self._narrowest_interest()
        self._takes_all = not self._wanted
        """With no selectors it wants all that it subscribed to: its namespace, or everything."""
        self._subscriptions = ExitStack()

    def __enter__(self) -> Self:
        table, initial = self._table, self._options.initial_events
        self._slack = _BATCH + len(table)
        if initial or (initial is None and not self._since):
            check_reached(self._registry, self._since)
            self._initial_at = self._registry.store.cache.revision
            if initial:
                self.bookmark({"k8s.io/initial-events-end": "true"})
        elif self._since:
            self._replay()
        self._subscriptions.callback(table.listen(self._offer, self._interest))
        self._subscriptions.callback(self._registry.kinds.listen(self._end_if_redefined))
        self._subscriptions.callback(self._registry.store.cache.on_gap(self.end))
        self._subscriptions.callback(table.on_compaction(self._expire))
        self._end_if_redefined()
        return self

    def __exit__(self, *_: object) -> None:
        self._subscriptions.close()

    def end(self) -> None:
        """Takes no more events. Those that have arrived are still given out."""
        self._ended = True
        self._arrived.set()

    def bookmark(self, annotations: Object | None = None) -> None:
        """Tells a client that asked for it how far it has come, so that it can resume there."""
        revision = self._registry.store.cache.revision
        if self._options.bookmarks and not self._ended and revision >= self._since:
            kind = self._request.kind
            metadata = filled({"resourceVersion": str(revision)}, annotations=annotations)
            obj = kind.resource.type_meta | {"metadata": metadata}
            zeroed = kind.decode(obj, None)[0] if kind.built_in else obj
            self._queue.append(WatchEvent("BOOKMARK", zeroed))
            self._arrived.set()

    async def next_batch(self) -> list[WatchEvent]:
        """Waits for events. An empty list means that the watch has ended."""
        if self._initial_at:
            self._initial, self._initial_at = (await self._candidates())[::-1], 0
        await self._pause_among_many()
        while self._initial or self._queue or not self._ended:
            if not self._initial and not self._queue:
                self._arrived.clear()
                await self._arrived.wait()
                continue
            batch = self._take()
            if self._wanted.after_conversion:
                batch = [kept for each in batch if (kept := await self._by_served_fields(each))]
            if batch:
                return await self._served([e.event if isinstance(e, _Match) else e for e in batch])
            await asyncio.sleep(0)
        if self._expired:
            raise self._too_old()
        return []

    async def _pause_among_many(self) -> None:
        """Each batch costs a write to a socket, so many watchers get fewer and larger ones.

        The pause follows a batch, and so delays no event that comes after a quiet spell.
        """
        audience = self._table.listener_count(self._interest)
        is_behind = self._initial or len(self._queue) >= _BATCH
        if self._has_served and audience >= _MANY_WATCHERS and not is_behind:
            await asyncio.sleep(min(audience * _PAUSE_EACH, _LONGEST_PAUSE))
        self._has_served = True

    async def _candidates(self) -> list[Object]:
        field, name = self._interest
        is_current = self._initial_at == self._registry.store.cache.revision
        if field == "metadata.name" and self._request.namespace and is_current:
            return list(filter(None, [self._table.get((self._request.namespace, name))]))
        try:
            return await scan_in_turns(self._table, self._request.namespace, None, self._initial_at)
        except Compacted:
            raise self._too_old() from None

    def _take(self) -> list[_Match | WatchEvent]:
        if self._initial:
            current = filter(self._wanted, self._initial[: -_BATCH - 1 : -1])
            del self._initial[-_BATCH:]
            return [_Match(Change(0, None, obj, False), False, True) for obj in current]
        batch = self._queue[:_BATCH]
        del self._queue[:_BATCH]
        return batch

    async def _by_served_fields(self, match: _Match | WatchEvent) -> _Match | WatchEvent | None:
        """Applies a custom resource's field selector, which needs the served version."""
        if isinstance(match, WatchEvent):
            return match
        change = match.change
        old, new = await self._request.kind.from_storage([change.old or change.obj, change.obj])
        was = match.was and self._wanted.has_fields(old)
        now = match.now and self._wanted.has_fields(new)
        return _Match(change, was, now) if was or now else None

    async def _served(self, events: list[WatchEvent]) -> list[WatchEvent]:
        """Converts the events' objects to the version that was asked for."""
        stored = [event.obj for event in events if event.type != "BOOKMARK"]
        served = await self._request.kind.from_storage(stored)
        if served is stored:
            return events
        objects = iter(served)
        return [e if e.type == "BOOKMARK" else WatchEvent(e.type, next(objects)) for e in events]

    def _end_if_redefined(self) -> None:
        kind, resource = self._request.kind, self._request.resource
        if self._registry.kinds.get(resource.api_version, resource.plural) is not kind:
            self.end()

    def _replay(self) -> None:
        try:
            for change in self._table.changes_since(self._since):
                if self._is_in_namespace(change):
                    self._offer(change)
        except Compacted:
            raise self._too_old() from None

    def _expire(self) -> None:
        self._expired = True
        self.end()

    def _too_old(self) -> errors.Expired:
        return errors.Expired(f"too old resource version: {self._since} ({self._table.horizon})")

    def _narrowest_interest(self) -> tuple[str, str]:
        """The indexed field to subscribe by, so that a kubelet hears only of its own pods."""
        known = {} if self._wanted.after_conversion else dict(self._wanted.fields.equal)
        if self._request.namespace:
            known["metadata.namespace"] = self._request.namespace
        return next(((f, known[f]) for f in INDEXED_FIELDS if f in known), EVERY_OBJECT)

    def _is_in_namespace(self, change: Change) -> bool:
        return self._request.namespace in ("", namespace_of(change.obj))

    def _offer(self, change: Change) -> None:
        """Runs as the store publishes a change, so it must be quick and cannot wait."""
        if self._ended or change.revision <= self._since:
            return
        if self._takes_all:
            match = _Match(change, change.old is not None, not change.deleted)
        else:
            was = change.old is not None and self._wanted(change.old)
            now = not change.deleted and self._wanted(change.obj)
            if not ((was or now) and self._is_in_namespace(change)):
                return
            match = _Match(change, was, now)
        self._queue.append(match)
        if (waiting := len(self._queue)) == 1:
            self._arrived.set()
        elif waiting > self._slack and waiting > self._slack + self._table.history_length:
            self.end()  # the client resumes from its last event, or lists again
