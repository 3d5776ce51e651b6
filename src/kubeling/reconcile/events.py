"""Records Events, the lines at the end of `kubectl describe`, without flooding the store.

A pod in a crash loop says the same thing for days. Three rules keep that small:

- A repeat raises the `count` of the earlier Event instead of creating another.
- From the tenth different message with one reason, all go into one combined Event.
- A source may say 25 things about an object at once, and then one every five minutes.

`record` only queues the Event. It is written in the background, and dropped if the write is
refused, so that no decision ever waits for an Event or fails because of one.

Upstream: `EventRecorder` and `EventCorrelator`, in staging/src/k8s.io/client-go/tools/record.
Differs: the scheduler's Events, which go to events.k8s.io, follow these same rules, and not those
of client-go/tools/events.
"""

import contextlib
import logging
from typing import NamedTuple, TypeVar

from msgspec import Struct

from kubeling.client.identity import Identity
from kubeling.client.protocol import Client
from kubeling.clock import Clock
from kubeling.machinery.errors import ApiError, NotFound
from kubeling.machinery.objects import Key, Object, filled, key_of, name_of, namespace_of, uid_of
from kubeling.machinery.resources import EVENTS, EVENTS_V1
from kubeling.machinery.times import micro_timestamp, timestamp
from kubeling.reconcile.queue import K, WorkQueue

V = TypeVar("V")

_REMEMBERED = 4096
_MOST_UNSENT = 10_000
_BURST, _REFILL_SECONDS = 25, 300
_MOST_WORDINGS, _WORDING_SECONDS = 9, 600
_IDENTITY = ("namespace", "name", "uid", "resourceVersion")
_COMBINED = "(combined from similar events): "
_log = logging.getLogger(__name__)


class Event(NamedTuple):
    """Something to tell the user about an object. It is also a step of a plan."""

    subject: Object
    reason: str
    message: str
    warning: bool = False
    field_path: str = ""
    """The part of the subject that is meant, such as `spec.containers{app}`."""
    action: str = ""
    """What the source did, such as `Binding`. With one, the Event goes to events.k8s.io, and is
    never combined with others.
    """
    related: Object | None = None
    """For such an Event, a second object that it is about, such as the pod that preempts."""


class EventSource(NamedTuple):
    component: str
    """The name that the Event shows."""
    writer: Identity
    host: str = ""


_Sender = tuple[str, str]
"""A source's component and host."""
_Series = tuple[_Sender, str, str, str, str]
"""What makes an event a repeat: its source, its subject's uid, field path, reason and message."""
_Bucket = tuple[_Sender, str, bool]
"""What shares a rate limit. Warnings have their own, so that routine news never crowds them out."""


class RecorderMemory(Struct):
    """What the recorder knows of earlier events, as plain data that a fork copies."""

    sent: dict[_Series, tuple[Key, int]] = {}
    """The Event that stands for each series, and its count."""
    tokens: dict[_Bucket, tuple[float, float]] = {}
    """How many events each bucket had left, and when."""
    wordings: dict[_Series, tuple[float, tuple[str, ...]]] = {}
    """When each reason was last given, and its different messages."""
    failures: dict[_Series, int] = {}
    last_stamp: int = 0
    """The suffix of the last Event's name. It always rises, even while virtual time stands."""


class Recorder:
    def __init__(self, client: Client, clock: Clock, memory: RecorderMemory) -> None:
        self._client, self._clock, self._memory = client, clock, memory
        self._unsent: dict[_Series, tuple[EventSource, Event, int]] = {}
        self.queue = WorkQueue("events", self._send, clock, memory.failures, workers=32)

    def record(self, source: EventSource, event: Event) -> None:
        sender, uid = (source.component, source.host), uid_of(event.subject)
        series = (sender, uid, event.field_path, event.reason, event.message)
        if len(self._unsent) >= _MOST_UNSENT or not self._take_token((sender, uid, event.warning)):
            self._count_dropped(series)
            return
        topic = (sender, uid, "", event.reason, _COMBINED)
        if not event.action and self._is_one_too_many(topic, event.message):
            series, event = topic, event._replace(message=_COMBINED + event.message)
        *_, repeats = self._unsent.get(series, (source, event, 0))
        self._unsent[series] = source, event, repeats + 1
        self.queue.add(series)

    def _count_dropped(self, series: _Series) -> None:
        """A repeat that is not written still shows in the `count` of the next one that is."""
        if series in self._memory.sent:
            key, count = self._memory.sent[series]
            self._memory.sent[series] = key, count + 1

    def _is_one_too_many(self, topic: _Series, message: str) -> bool:
        now = self._clock.now()
        then, said = self._memory.wordings.get(topic, (now, ()))
        said = said if now - then <= _WORDING_SECONDS else ()
        said = said if message in said else (*said, message)
        _keep_recent(self._memory.wordings, topic, (now, said[:_MOST_WORDINGS]))
        return len(said) > _MOST_WORDINGS

    def _take_token(self, bucket: _Bucket) -> bool:
        now = self._clock.now()
        left, then = self._memory.tokens.get(bucket, (_BURST, now))
        left = min(_BURST, left + (now - then) / _REFILL_SECONDS)
        if left >= 1:
            _keep_recent(self._memory.tokens, bucket, (left - 1, now))
        return left >= 1

    async def _send(self, series: _Series) -> None:
        source, event, repeats = self._unsent.pop(series)
        try:
            written = await self._write(series, source, event, repeats)
            _keep_recent(self._memory.sent, series, written)
        except ApiError as error:
            # An Event is a courtesy: one for a namespace that is going is not worth a retry.
            _log.debug("dropped the event %s: %s", event.reason, error)
        except Exception:
            self._unsent.setdefault(series, (source, event, repeats))  # the queue will try again
            raise

    async def _write(
        self, series: _Series, source: EventSource, event: Event, repeats: int
    ) -> tuple[Key, int]:
        client, now = self._client.acting_as(source.writer), self._clock.now()
        resource = EVENTS_V1 if event.action else EVENTS
        if series in self._memory.sent:
            key, count = self._memory.sent[series]
            with contextlib.suppress(NotFound):
                await client.patch(resource, key, _repetition(event, count + repeats, now))
                return key, count + repeats
        stamp = self._memory.last_stamp = max(int(now * 1e9), self._memory.last_stamp + 1)
        body = (_newer_body if event.action else _core_body)(source, event, repeats, now)
        created = await client.create(resource, body | _heading(event, stamp))
        return key_of(created), repeats


def _keep_recent(recent: dict[K, V], key: K, value: V) -> None:
    """Sets an entry, and drops the quarter that was set longest ago if there are too many."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _REMEMBERED:
        for stale in list(recent)[: _REMEMBERED // 4]:
            del recent[stale]


def _heading(event: Event, stamp: int) -> Object:
    """The fields that both APIs spell alike."""
    name = f"{name_of(event.subject)[:235].rstrip('.-')}.{stamp:x}"
    return {
        "metadata": {"name": name, "namespace": namespace_of(event.subject) or "default"},
        "reason": event.reason,
        "type": "Warning" if event.warning else "Normal",
    }


def _core_body(source: EventSource, event: Event, count: int, now: float) -> Object:
    time = timestamp(now)
    is_combined = event.message.startswith(_COMBINED)  # then it names its source only once
    return EVENTS.type_meta | {
        "involvedObject": _reference(event.subject, event.field_path),
        "message": event.message,
        "source": filled({"component": source.component}, host=source.host or None),
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": count,
        "reportingComponent": "" if is_combined else source.component,
        "reportingInstance": "" if is_combined else source.host,
    }


def _newer_body(source: EventSource, event: Event, count: int, now: float) -> Object:
    body = EVENTS_V1.type_meta | {
        "regarding": _reference(event.subject, event.field_path),
        "note": event.message,
        "action": event.action,
        "eventTime": micro_timestamp(now),
        "reportingController": source.component,
        "reportingInstance": f"{source.component}-kubeling",
    }
    body = filled(body, related=event.related and _reference(event.related))
    return body | _repetition(event, count, now) if count > 1 else body


def _repetition(event: Event, count: int, now: float) -> Object:
    if event.action:
        return {"series": {"count": count, "lastObservedTime": micro_timestamp(now)}}
    return {"count": count, "lastTimestamp": timestamp(now), "message": event.message}


def _reference(obj: Object, field_path: str = "") -> Object:
    meta, reference = obj["metadata"], {"kind": obj["kind"], "apiVersion": obj["apiVersion"]}
    reference |= {name: meta[name] for name in _IDENTITY if name in meta}
    return filled(reference, fieldPath=field_path or None)
