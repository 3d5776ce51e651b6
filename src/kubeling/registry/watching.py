"""A watch for a client that reads at its own pace."""

import asyncio
from typing import NamedTuple, Self

from kubeling.model import errors
from kubeling.model.objects import Object, namespace_of
from kubeling.registry.reading import Filter, ListOptions, parse_revision
from kubeling.registry.registry import Registry
from kubeling.registry.request import Request
from kubeling.store import Change, Compacted
from kubeling.store.mirror import EVERY_OBJECT, HISTORY, INDEXED_FIELDS, with_revision

_BATCH = 256


class WatchEvent(NamedTuple):
    type: str
    obj: Object


class Watch:
    """Creating one checks the options. Entering starts it, or raises Expired if too late."""

    def __init__(self, registry: Registry, request: Request, options: ListOptions) -> None:
        self._request = request
        self._wanted = Filter(request.kind, options)
        self._since = parse_revision(registry, options.resource_version)
        self._table = registry.store.mirror.table(request.kind.table)
        self._backlog: list[WatchEvent] = []
        self._arrived = asyncio.Event()
        self._ended = False

    def __enter__(self) -> Self:
        table = self._table
        self._room = HISTORY + len(table)
        if not self._since:
            current = filter(self._wanted, table.scan(self._request.namespace))
            self._backlog = [WatchEvent("ADDED", obj) for obj in current]
        else:
            try:
                for change in table.changes_since(self._since):
                    self._offer(change)
            except Compacted:
                message = f"too old resource version: {self._since} ({table.horizon})"
                raise errors.Expired(message) from None
        self._stop_listening = table.listen(self._offer, self._interest())
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_listening()

    def end(self) -> None:
        """Takes no more events. Those that have arrived are still given out."""
        self._ended = True
        self._arrived.set()

    async def next_batch(self) -> list[WatchEvent]:
        """Waits for events. Returns none only at the end."""
        while not self._backlog and not self._ended:
            self._arrived.clear()
            await self._arrived.wait()
        batch = self._backlog[:_BATCH]
        del self._backlog[:_BATCH]
        objects = await self._request.kind.from_storage([event.obj for event in batch])
        return [WatchEvent(event.type, obj) for event, obj in zip(batch, objects, strict=True)]

    def _interest(self) -> tuple[str, str]:
        known = dict(self._wanted.fields.equal)
        if self._request.namespace:
            known["metadata.namespace"] = self._request.namespace
        return next(((f, known[f]) for f in INDEXED_FIELDS if f in known), EVERY_OBJECT)

    def _offer(self, change: Change) -> None:
        if self._ended or self._request.namespace not in ("", namespace_of(change.obj)):
            return
        was = change.old is not None and self._wanted(change.old)
        now = not change.deleted and self._wanted(change.obj)
        if now:
            self._backlog.append(WatchEvent("MODIFIED" if was else "ADDED", change.obj))
        elif was:
            assert change.old is not None
            last = change.obj if change.deleted else with_revision(change.old, change.revision)
            self._backlog.append(WatchEvent("DELETED", last))
        else:
            return
        self._arrived.set()
        if len(self._backlog) > self._room:
            self.end()  # the client resumes from its last event, or lists again
