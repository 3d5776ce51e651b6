"""Writes Events in the background. It counts repeats, combines events that differ only in their
words, and mutes an object that says too much."""

import logging
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import Struct

from kubeling.client.identity import Identity
from kubeling.machinery.errors import ApiError, NotFound
from kubeling.machinery.objects import Key, Object, filled, key_of, name_of, uid_of
from kubeling.machinery.resources import EVENTS
from kubeling.machinery.times import timestamp

if TYPE_CHECKING:
    from kubeling.reconcile.manager import Manager

K = TypeVar("K")
V = TypeVar("V")

_REMEMBERED = 4096
_MOST_UNSENT = 10_000
_BURST, _REFILL_SECONDS = 25, 300
_MOST_WORDINGS, _WORDING_SECONDS = 9, 600
_IDENTITY = ("namespace", "name", "uid", "resourceVersion")
_COMBINED = "(combined from similar events): "
_log = logging.getLogger(__name__)


class Event(NamedTuple):
    subject: Object
    reason: str
    message: str
    warning: bool = False
    field_path: str = ""
    may_combine: bool = True


class EventSource(NamedTuple):
    component: str
    host: str = ""


_Series = tuple[
    EventSource, str, str, str, str
]  # with the subject's uid, field path, reason, message
_Speaker = tuple[EventSource, str, bool]  # routine news about a subject never mutes a warning


class _Memory(Struct):
    sent: dict[_Series, tuple[Key, int]] = {}
    allowance: dict[_Speaker, tuple[float, float]] = {}
    wordings: dict[_Series, tuple[float, tuple[str, ...]]] = {}
    last_stamp: int = 0


class Recorder:
    def __init__(self, manager: "Manager") -> None:
        self._manager = manager
        self._memory = manager.remember("events", _Memory)
        self._unsent: dict[_Series, tuple[Event, int]] = {}
        self._queue = manager.queue("events", self._send, workers=32)

    def record(self, source: EventSource, event: Event) -> None:
        uid = uid_of(event.subject)
        if len(self._unsent) >= _MOST_UNSENT or not self._may_speak((source, uid, event.warning)):
            return
        series = (source, uid, event.field_path, event.reason, event.message)
        topic = (source, uid, "", event.reason, _COMBINED)
        if event.may_combine and self._is_one_too_many(topic, event.message):
            series, event = topic, event._replace(message=_COMBINED + event.message)
        self._unsent[series] = event, self._unsent.get(series, (event, 0))[1] + 1
        self._queue.add(series)

    def _is_one_too_many(self, topic: _Series, message: str) -> bool:
        now = self._manager.clock.now()
        then, said = self._memory.wordings.get(topic, (now, ()))
        said = said if now - then <= _WORDING_SECONDS else ()
        said = said if message in said else (*said, message)
        _keep(self._memory.wordings, topic, (now, said[:_MOST_WORDINGS]))
        return len(said) > _MOST_WORDINGS

    def _may_speak(self, speaker: _Speaker) -> bool:
        now = self._manager.clock.now()
        left, then = self._memory.allowance.get(speaker, (_BURST, now))
        left = min(_BURST, left + (now - then) / _REFILL_SECONDS)
        if left >= 1:
            _keep(self._memory.allowance, speaker, (left - 1, now))
        return left >= 1

    async def _send(self, series: _Series) -> None:
        event, repeats = self._unsent.pop(series)
        try:
            _keep(self._memory.sent, series, await self._write(series, event, repeats))
        except ApiError as error:
            # An Event is a courtesy: one for a namespace that is going is not worth a retry.
            _log.debug("dropped the event %s: %s", event.reason, error)

    async def _write(self, series: _Series, event: Event, repeats: int) -> tuple[Key, int]:
        component = series[0].component
        client = self._manager.client.acting_as(Identity(component, field_manager=component))
        now = self._manager.clock.now()
        if series in self._memory.sent:
            key, count = self._memory.sent[series]
            try:
                repeat = {"count": count + repeats, "lastTimestamp": timestamp(now)}
                await client.patch(EVENTS, key, repeat | {"message": event.message})
                return key, count + repeats
            except NotFound:
                pass
        stamp = self._memory.last_stamp = max(int(now * 1e9), self._memory.last_stamp + 1)
        created = await client.create(EVENTS, _body(series[0], event, repeats, stamp, now))
        return key_of(created), repeats


def _keep(recent: dict[K, V], key: K, value: V) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _REMEMBERED:
        for stale in list(recent)[: _REMEMBERED // 4]:
            del recent[stale]


def _body(source: EventSource, event: Event, count: int, stamp: int, now: float) -> Object:
    subject, meta = event.subject, event.subject["metadata"]
    reference = {"kind": subject["kind"], "apiVersion": subject["apiVersion"]}
    reference |= {name: meta[name] for name in _IDENTITY if name in meta}
    if event.field_path:
        reference["fieldPath"] = event.field_path
    time = timestamp(now)
    return EVENTS.type_meta | {
        "metadata": {
            "name": f"{name_of(subject)[:235].rstrip('.-')}.{stamp:x}",
            "namespace": meta.get("namespace", "default"),
        },
        "involvedObject": reference,
        "reason": event.reason,
        "message": event.message,
        "type": "Warning" if event.warning else "Normal",
        "source": filled({"component": source.component}, host=source.host or None),
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": count,
        "reportingComponent": source.component,
        "reportingInstance": source.host,
    }
