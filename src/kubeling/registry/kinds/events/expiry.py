"""Removes each Event an hour after it was last written."""

from kubeling.client.runner import Runner
from kubeling.model.objects import Key, Object, key_of, revision_of, text_at
from kubeling.model.resources import EVENTS
from kubeling.model.times import parse_timestamp
from kubeling.registry.registry import Registry
from kubeling.store import WriteConflict

_LIFETIME = 3600


class EventExpiry:
    """Like the expiry of an etcd lease, it passes no admission and waits for no finalizer."""

    def __init__(self, registry: Registry, runner: Runner) -> None:
        self._registry = registry
        self._queue = runner.queue("event-expiry", self._expire)
        self._events = runner.informer(EVENTS)
        self._events.on_change(self._changed)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        """Events are many, so one costs a timer and no turn in the queue."""
        if new and not old:
            self._registry.clock.set_timer(self._queue.name, key_of(new), _expiry(new))
        elif old and not new:
            self._registry.clock.cancel_timer(self._queue.name, key_of(old))

    async def _expire(self, key: Key) -> float | None:
        if (event := self._events.get(key)) is None:
            return None
        now = self._registry.clock.now()
        if now < (expiry := _expiry(event)):
            return expiry
        try:
            request = self._registry.request(EVENTS, *key)
            await self._registry.save(request, event, revision_of(event), deletes=True)
        except WriteConflict:
            return now + 1
        return None


def _expiry(event: Object) -> float:
    """The server's own stamps are used, since an Event may claim any time."""
    meta = event["metadata"]
    writes = (text_at(entry, "time") for entry in meta.get("managedFields", ()))
    return parse_timestamp(max([meta["creationTimestamp"], *writes])) + _LIFETIME
