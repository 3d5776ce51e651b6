"""`metadata.managedFields`: who set which fields, recorded on every write."""

from collections.abc import Hashable
from typing import Any

import msgspec

from kubeling.model.objects import Object, filled, updated
from kubeling.model.ownership.comparing import Changes, compare
from kubeling.model.ownership.sets import (
    FieldSet,
    difference,
    is_well_formed,
    union,
    without_subtrees,
)
from kubeling.model.ownership.structure import Unkeyed
from kubeling.model.schema.decoding import zero_of
from kubeling.model.sharing import interned
from kubeling.registry.kind import Kind
from kubeling.registry.request import Request

Entries = list[Object]

_NOBODYS = (
    "name",
    "namespace",
    "creationTimestamp",
    "selfLink",
    "uid",
    "generation",
    "managedFields",
    "resourceVersion",
)
_NEVER_OWNED: FieldSet = {"f:apiVersion": {}, "f:kind": {}}
_NEVER_OWNED["f:metadata"] = {".": {}} | {f"f:{name}": {} for name in _NOBODYS}
_MOST_UPDATERS = 10
_MOST_RECENT = 16
_recent_first_entries: dict[Hashable, Entries] = {}
"""Objects that one writer creates within a second mostly have the same fields."""


def entries_of(obj: Object) -> Entries:
    entries: Entries = obj["metadata"].get("managedFields") or []
    return entries


def blank(kind: Kind) -> Object:
    """What an object is compared with when it is created."""
    return {"metadata": {}} | (zero_of(kind.schema) if kind.built_in else {})


def after_update(request: Request, old: Object | None, new: Object, now: str | None) -> Entries:
    """The writer takes each field that it changes from whoever had it."""
    entries = _starting_point(request, old, new)
    if old and not entries:
        return []  # they were cleared, and stay so until somebody applies
    try:
        if not entries:
            return _first_entries(request, new, now)
        changed, removed = changes(request, old or blank(request.kind), new)
    except Unkeyed:
        return []
    if changed is None and removed is None:
        return entries
    writer = new_entry(request, "Update")
    had, others = split(released(entries, removed), writer)
    if had and changed is None:
        others.append(had)
    elif changed is not None:
        fields = union(had and had["fieldsV1"], changed)
        others = [
            *released(others, changed),
            filled(writer, time=now, fieldsV1=interned(fields, 2)),
        ]
    return in_order(_capped(others))


def _first_entries(request: Request, new: Object, now: str | None) -> Entries:
    kind = request.kind
    given = compare(kind.schema, _stripped_blank(kind), _without_bookkeeping(new))[0]
    key = (kind, request.subresource, request.manager, now, msgspec.json.encode(given))
    if (entries := _recent_first_entries.get(key)) is None:
        fields = ownable(request, given)
        writer = filled(new_entry(request, "Update"), time=now, fieldsV1=interned(fields, 2))
        entries = [writer] if fields else []
        if len(_recent_first_entries) >= _MOST_RECENT:
            _recent_first_entries.clear()
        _recent_first_entries[key] = entries
    return entries


def _stripped_blank(kind: Kind) -> Object:
    return blank(kind) | {"apiVersion": None, "kind": None, "metadata": {}}


def after_scaling(request: Request, old: Object, new: Object, scale: Object) -> Entries:
    """As in Kubernetes, it is recorded without its time, and a size of zero belongs to nobody."""
    if "replicas" in scale["spec"]:
        return after_update(request, old, new, None)
    return released(entries_of(old), changes(request, old, new)[0])


def changes(request: Request, old: Object, new: Object) -> Changes:
    old, new = (_without_bookkeeping(obj) for obj in (old, new))
    changed, removed = compare(request.kind.schema, old, new)
    return ownable(request, changed), ownable(request, removed)


def ownable(request: Request, fields: FieldSet | None) -> FieldSet | None:
    """Leaves out identity, and what a write to this subresource cannot change."""
    if fields is None:
        return None
    kind = request.kind
    if request.subresource:
        untracked = getattr(kind.subresource[request.subresource], "untracked", ())
    elif (untracked := kind.untracked) is None:
        untracked = ("status",) if "status" in kind.subresource else ()
    fields = without_subtrees(difference(fields, _NEVER_OWNED), untracked)
    return updated(fields or {}, {".": None}) or None


def new_entry(request: Request, operation: str) -> Object:
    entry = {"operation": operation, "apiVersion": request.resource.api_version}
    entry |= {"manager": request.manager or "unknown", "fieldsType": "FieldsV1"}
    return entry | {"subresource": request.subresource} if request.subresource else entry


def split(entries: Entries, writer: Object) -> tuple[Object | None, Entries]:
    """The writer's own entry, and all others."""
    own = next((entry for entry in entries if _identity(entry) == _identity(writer)), None)
    return own, [entry for entry in entries if entry is not own]


def released(entries: Entries, fields: FieldSet | None) -> Entries:
    if fields is None:
        return entries
    rests = ((entry, difference(entry["fieldsV1"], fields)) for entry in entries)
    return [e if rest is e["fieldsV1"] else e | {"fieldsV1": rest} for e, rest in rests if rest]


def in_order(entries: Entries) -> Entries:
    order = ("operation", "time", "manager", "apiVersion", "subresource")
    return (
        entries
        if len(entries) < 2
        else sorted(entries, key=lambda entry: [entry.get(field, "") for field in order])
    )


def differ_only_in_time(before: Entries, after: Entries) -> bool:
    def timeless(entries: Entries) -> dict[Any, Any]:
        return {_identity(entry): (entry["apiVersion"], entry["fieldsV1"]) for entry in entries}

    return len(before) == len(after) and timeless(before) == timeless(after)


def are_valid(entries: Entries) -> bool:
    return all(
        entry.get("operation") in ("Apply", "Update")
        and entry.get("fieldsType") == "FieldsV1"
        and entry.get("apiVersion")
        and entry.get("fieldsV1")
        and is_well_formed(entry["fieldsV1"])
        for entry in entries
    )


def _starting_point(request: Request, old: Object | None, new: Object) -> Entries:
    """A client may rewrite the entries, or clear them with `[{}]`. Nonsense is ignored."""
    stored, sent = entries_of(old) if old else [], entries_of(new)
    if request.subresource or sent is stored or not sent:
        return stored
    return [] if sent == [{}] else sent if are_valid(sent) else stored


def _without_bookkeeping(obj: Object) -> Object:
    meta = {name: value for name, value in obj["metadata"].items() if name not in _NOBODYS}
    return obj | {"apiVersion": None, "kind": None, "metadata": meta}


def _identity(entry: Object) -> tuple[object, ...]:
    """An applier is the same whichever version it uses."""
    version = entry["apiVersion"] if entry["operation"] == "Update" else ""
    return entry.get("manager"), entry["operation"], entry.get("subresource"), version


def _capped(entries: Entries) -> Entries:
    """Folds the oldest updaters into one, so that the list cannot grow without end."""
    if len(entries) <= _MOST_UPDATERS:
        return entries
    updaters = [entry for entry in in_order(entries) if entry["operation"] == "Update"]
    if len(updaters) <= _MOST_UPDATERS:
        return entries
    oldest = updaters[: len(updaters) - _MOST_UPDATERS + 1]
    oldest += [e for e in updaters[len(oldest) :] if e.get("manager") == "ancient-changes"]
    fields = None
    for entry in oldest:
        fields = union(fields, entry["fieldsV1"])
    folded = updated(oldest[-1], manager="ancient-changes", subresource=None, fieldsV1=fields)
    return [*(entry for entry in entries if entry not in oldest), folded]
