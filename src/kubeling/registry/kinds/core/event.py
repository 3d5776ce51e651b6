"""Event: a report of something that happened to an object, as `kubectl describe` lists it.

Reporters of every age write these, so the rules are lax. The same objects are served under
events.k8s.io with stricter ones.

Upstream: pkg/registry/core/event/strategy.go; pkg/apis/core/validation/events.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object, count_at, dig, text_at
from kubeling.machinery.resources import EVENTS
from kubeling.registry.rest.columns import Column, age, value_at
from kubeling.registry.rest.kind import Kind, text_fields
from kubeling.registry.validation.checks import Field

_SUBJECT_FIELDS = ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
_LIMITS = {"reportingInstance": 128, "action": 128, "reason": 128, "message": 1024}


def check_event(event: Field, controller: Field) -> None:
    """Only an event with an `eventTime`, which older reporters do not know, must be complete."""
    namespace, subject = event["metadata"]["namespace"].value, event["involvedObject"]["namespace"]
    if not event["eventTime"]:
        matches = namespace == (subject.value or "default")
    else:
        matches = bool(subject) or namespace in ("default", "kube-system")
        controller.required().must_match(names.qualified_name)
        for name in ("reportingInstance", "action", "reason"):
            event[name].required()
        for name, limit in _LIMITS.items():
            if len((event[name].value or "").encode()) > limit:
                event[name].holding("").invalid(f"can have at most {limit} characters")
    if not matches:
        subject.invalid("does not match event.namespace")


def _component(event: Object) -> str:
    return text_at(event, "source", "component") or text_at(event, "reportingComponent")


def _source(event: Object, _: float) -> str:
    host = event["source"].get("host") or event["reportingInstance"]
    return f"{_component(event)}, {host}" if host else _component(event)


def _first_seen(event: Object, now: float) -> str:
    return age(event["firstTimestamp"] or event["eventTime"], now)


def _last_seen(event: Object, now: float) -> str:
    last = dig(event, "series", "lastObservedTime") or event["lastTimestamp"]
    return age(last, now) if last else _first_seen(event, now)


def _subject(event: Object, _: float) -> str:
    subject = event["involvedObject"]
    return "/".join(filter(None, (subject.get("kind", "").lower(), subject.get("name"))))


def _count(event: Object, _: float) -> int:
    return count_at(event, "series", "count") or count_at(event, "count") or 1


EVENT = Kind(
    EVENTS,
    short_names=("ev",),
    name_rule=names.path_segment,
    validate=lambda event: check_event(event, event["reportingComponent"]),
    selectable=text_fields("reason", "reportingComponent", "type")
    | text_fields(*(f"involvedObject.{name}" for name in _SUBJECT_FIELDS))
    | {"source": _component},
    columns=[
        Column("Last Seen", _last_seen),
        Column("Type", value_at("type")),
        Column("Reason", value_at("reason")),
        Column("Object", _subject),
        Column("Subobject", value_at("involvedObject.fieldPath"), wide=True),
        Column("Source", _source, wide=True),
        Column("Message", lambda event, _: event.get("message", "").strip()),
        Column("First Seen", _first_seen, wide=True),
        Column("Count", _count, wide=True),
        Column("Name", value_at("metadata.name"), wide=True, format="name"),
    ],
    creates_on_update=True,
)
