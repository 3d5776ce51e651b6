"""Event in events.k8s.io: the core group's objects, under other field names and stricter rules.

Both groups read and write one table. Here an event must have a time, a type and a reporter, and an
update may change little but its `series`, which counts repeats.

Upstream: ValidateEventCreate and ValidateEventUpdate, in pkg/apis/core/validation/events.go;
pkg/apis/events/v1/conversion.go.
"""

from functools import cached_property

from msgspec.structs import replace

from kubeling.machinery import names
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import EVENTS_V1
from kubeling.machinery.schema.decoding import decode, zero_of
from kubeling.registry.kinds.core import event as core
from kubeling.registry.rest.columns import Column
from kubeling.registry.rest.kind import Kind
from kubeling.registry.validation.checks import Field

_CORE_NAMES = {
    "regarding": "involvedObject",
    "note": "message",
    "reportingController": "reportingComponent",
    "deprecatedSource": "source",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
    "deprecatedCount": "count",
}
_OWN_NAMES = {theirs: ours for ours, theirs in _CORE_NAMES.items()}
_DEPRECATED = ("firstTimestamp", "lastTimestamp", "count", "source")
_FIXED = (
    *_DEPRECATED,
    "involvedObject",
    "reason",
    "message",
    "type",
    "eventTime",
    "action",
    "related",
    "reportingInstance",
)


def _converted(event: Object, renamed: dict[str, str], source: Kind, target: Kind) -> Object:
    """Besides their names, the two types differ in which fields they write out when empty."""
    empty, type_meta = zero_of(source.schema), target.resource.type_meta
    fields = {
        renamed.get(name, name): value
        for name, value in event.items()
        if value or name not in empty
    }
    if "series" in fields:  # only one of them writes a count of zero
        fields["series"] = decode(target.schema.fields["series"].type, fields["series"])[0]
    return {**type_meta, **zero_of(target.schema), **fields, **type_meta}


def _as_core(event: Object) -> Object:
    return _converted(event, _CORE_NAMES, EVENT, core.EVENT)


class _Version(Kind, frozen=True):
    @cached_property
    def table(self) -> str:
        return core.EVENT.table

    async def from_storage(self, objects: list[Object]) -> list[Object]:
        return [_converted(event, _OWN_NAMES, core.EVENT, self) for event in objects]

    async def to_storage(self, obj: Object) -> Object:
        return _as_core(obj)


def _validate(sent: Field) -> None:
    """Refusals use the core group's names for the fields, but for the reporting controller."""
    stored, controller = _as_core(sent.value), sent["reportingController"]
    event = Field(stored, _as_core(sent.old), sent.found) if sent.updating else sent.holding(stored)
    core.check_event(event, controller)
    if (series := event["series"]) and series.is_new:
        if (series["count"].value or 0) < 2:
            series["count"].holding("").invalid("should be at least 2")
        series["lastObservedTime"].required()
    if sent.updating:
        for field in (controller, *(event[name] for name in _FIXED)):
            field.immutable()
        return
    sent["metadata"]["name"].matches(names.dns_subdomain)
    sent["metadata"]["generateName"].matches(names.as_prefix(names.dns_subdomain))
    event["eventTime"].required()
    if (type_ := event["type"].value) not in ("Normal", "Warning"):
        event["type"].holding("").invalid(f"has invalid value: {type_ or ''}")
    for name in _DEPRECATED:
        if stored.get(name):
            event[name].holding("").invalid("needs to be unset")


def _of_core(column: Column) -> Column:
    return replace(column, cell=lambda event, now: column.cell(_as_core(event), now))


EVENT = _Version(
    EVENTS_V1,
    short_names=("ev",),
    name_rule=names.path_segment,
    validate=_validate,
    selectable={
        path.replace("involvedObject", "regarding").replace("Component", "Controller"): getter
        for path, getter in core.EVENT.selectable.items()
        if path != "source"
    },
    columns=list(map(_of_core, core.EVENT.columns)),
    creates_on_update=True,
)
