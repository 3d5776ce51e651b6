"""`metadata.managedFields`: who set which fields, recorded on every write.

Each entry is one manager's set of fields, as paths in the API version that it wrote. When an
autoscaler changes `spec.replicas`, that field moves from kubectl's entry to the autoscaler's. An
apply needs the entries to tell a conflict, and to remove what its manager no longer wants. Every
other write only keeps them true, and never fails over them.

Upstream: FieldManager, in staging/src/k8s.io/apimachinery/pkg/util/managedfields.
"""

from collections.abc import Hashable
from typing import Any

import msgspec

from kubeling.machinery.errors import ApiError
from kubeling.machinery.managed_fields import sets
from kubeling.machinery.managed_fields.checking import check_fit
from kubeling.machinery.managed_fields.comparing import Changes, compare
from kubeling.machinery.managed_fields.sets import FieldSet
from kubeling.machinery.managed_fields.structure import Misfit, fitted
from kubeling.machinery.objects import Object, filled, updated
from kubeling.machinery.patch.merge import merge_patch
from kubeling.machinery.schema.catalog import ANY, SchemaType
from kubeling.machinery.schema.decoding import DecodeError, zero_of
from kubeling.machinery.sharing import interned
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.rest.registry import Registry

Entries = list[Object]

_IDENTITY = ("name", "namespace", "creationTimestamp", "selfLink", "uid")
_UNOWNED_METADATA = (*_IDENTITY, "generation", "managedFields", "resourceVersion")
_NEVER_OWNED: FieldSet = {"f:apiVersion": {}, "f:kind": {}}
_NEVER_OWNED["f:metadata"] = {".": {}} | {f"f:{name}": {} for name in _UNOWNED_METADATA}
_MOST_UPDATERS = 10
_ANCIENT = "ancient-changes"
_MOST_RECENT = 16
_recent_first_entries: dict[Hashable, Entries] = {}
"""Objects that one writer creates within a second mostly have the same fields."""


def entries_of(obj: Object) -> Entries:
    entries: Entries = obj["metadata"].get("managedFields") or []
    return entries


def blank(kind: Kind) -> Object:
    """What an object is compared with when it is created."""
    zeros = zero_of(kind.schema) if kind.built_in else {}
    return {"metadata": {}, **zeros, **kind.resource.type_meta}


async def after_update(
    registry: Registry, request: Request, old: Object | None, new: Object, now: str
) -> Entries:
    """The entries after a write that is no apply. The writer takes each field that it changes."""
    entries = _starting_point(request, old, new)
    if request.empty_lists:
        new = merge_patch(new, request.empty_lists)
    if not entries:
        # Once they are cleared, they stay so until somebody applies.
        return [] if old else first_entries(request, new, now)
    are_sent = old is None or entries is not entries_of(old)
    if are_sent or not request.kind.built_in:
        entries = up_to_date(registry, request.kind, entries)
    try:
        if are_sent:
            check_fit(request.kind.schema, new, repeats=True)
        _check_ignored_parts(request, old, new)
        before = old or blank(request.kind)
        found = await changes_by_version(registry, request, before, new, entries)
    except Misfit:
        return []  # as in Kubernetes, where the write goes on without managers
    except ApiError:
        return entries  # a conversion webhook is down, which need not stop this write
    writer = new_entry(request, "Update")
    had, others = split(entries, writer)
    own = released([had] if had else [], found)
    changed, _ = found[writer["apiVersion"]]
    if changed is not None:
        fields = sets.union(own[0]["fieldsV1"] if own else None, changed)
        own = [filled(writer, time=now, fieldsV1=interned(fields, 2))]
    return in_order(_capped(released(others, found) + own))


def first_entries(request: Request, new: Object, now: str) -> Entries:
    """The entries of a new object, all of whose fields its writer owns."""
    kind = request.kind
    empty: Object = blank(kind) | {"apiVersion": None, "kind": None, "metadata": {}}
    try:
        _check_ignored_parts(request, None, new)
        given, _ = compare(kind.schema, empty, _without_bookkeeping(new))
    except Misfit:
        return []
    key = (kind, request.subresource, request.manager, now, msgspec.json.encode(given))
    if (entries := _recent_first_entries.get(key)) is None:
        fields = ownable(request, given)
        writer = filled(new_entry(request, "Update"), time=now, fieldsV1=interned(fields, 2))
        entries = [writer] if fields else []
        if len(_recent_first_entries) >= _MOST_RECENT:
            _recent_first_entries.clear()
        _recent_first_entries[key] = entries
    return entries


def _check_ignored_parts(request: Request, old: Object | None, new: Object) -> None:
    """Raises Misfit. Any other part of a custom object that does not fit, validation refuses."""
    if not request.kind.built_in:
        for name in _untracked(request):
            part = request.kind.schema.child(name)
            check_fit(part, new.get(name), old and old.get(name), repeats=True)


def up_to_date(registry: Registry, kind: Kind, entries: Entries) -> Entries:
    """Each entry as its version's schema now has it. One whose version is gone is forgotten."""
    current = []
    for entry in entries:
        if schema := schema_in(registry, kind, entry["apiVersion"]):
            fields = fitted(schema, entry["fieldsV1"])
            current.append(entry if fields is entry["fieldsV1"] else entry | {"fieldsV1": fields})
    return current


def schema_in(registry: Registry, kind: Kind, api_version: str) -> SchemaType | None:
    """The schema of any version of the kind, or None if that version is gone."""
    is_own = api_version == kind.resource.api_version
    return kind.schema if is_own else kind.schema_in(registry.kinds, api_version)


async def in_version(registry: Registry, kind: Kind, obj: Object, api_version: str) -> Object:
    """Converts an object. Raises Misfit, or ApiError if a conversion webhook fails."""
    if obj["apiVersion"] == api_version:
        return obj
    try:
        converted = await kind.convert(registry.kinds, obj, api_version)
    except DecodeError as error:
        raise Misfit(str(error)) from None
    check_fit(schema_in(registry, kind, api_version) or ANY, converted)
    return converted


async def changes_by_version(
    registry: Registry, request: Request, old: Object, new: Object, entries: Entries
) -> dict[str, Changes]:
    """What a write changes, in its own version and in that of each entry, unless that is gone.

    Paths cannot be converted, only objects can. So both objects are, and are compared anew.
    """
    kind = request.kind
    found = {request.resource.api_version: changes(request, kind.schema, old, new)}
    for entry in entries:
        version = entry["apiVersion"]
        if version not in found and (schema := schema_in(registry, kind, version)):
            before, after = [await in_version(registry, kind, obj, version) for obj in (old, new)]
            # Of a custom kind, Kubernetes knows the untracked fields only in the request's version.
            if kind.built_in:
                found[version] = changes(request, schema, before, after)
            else:
                found[version] = compare(schema, before, after)
    return found


def changes(request: Request, schema: SchemaType, old: Object, new: Object) -> Changes:
    """The ownable fields that a write sets or changes, and those that it removes."""
    changed, removed = compare(schema, _without_bookkeeping(old), _without_bookkeeping(new))
    return ownable(request, changed), ownable(request, removed)


def ownable(request: Request, fields: FieldSet | None) -> FieldSet | None:
    """Leaves out identity, and what a write to this subresource cannot change."""
    if fields is None:
        return None
    rest = tracked(request, sets.difference(fields, _NEVER_OWNED)) or {}
    return updated(rest, {".": None}) or None  # "." would be the object itself


def tracked(request: Request, fields: FieldSet | None) -> FieldSet | None:
    """Leaves out what a write to this subresource cannot change."""
    return sets.without_subtrees(fields, _untracked(request))


def _untracked(request: Request) -> tuple[str, ...]:
    kind = request.kind
    if request.subresource:
        return getattr(kind.subresource.get(request.subresource), "untracked", ())
    if kind.untracked is None:
        return ("status",) if "status" in kind.subresource else ()
    return kind.untracked


def new_entry(request: Request, operation: str) -> Object:
    """An entry for the writer of this request, as yet without fields or a time."""
    entry = {"operation": operation, "apiVersion": request.resource.api_version}
    entry |= {"manager": request.manager or "unknown", "fieldsType": "FieldsV1"}
    return entry | {"subresource": request.subresource} if request.subresource else entry


def split(entries: Entries, writer: Object) -> tuple[Object | None, Entries]:
    """The writer's own entry, and all others."""
    others = by_manager(entries)
    return others.pop(identity(writer), None), list(others.values())


def by_manager(entries: Entries) -> dict[tuple[object, ...], Object]:
    """The entries by `identity`. Of two that are one manager's, the later counts."""
    return {identity(entry): entry for entry in entries}


def released(entries: Entries, found: dict[str, Changes]) -> Entries:
    """The entries without the fields that a write changed or removed. Empty ones are dropped."""
    result = []
    for entry in entries:
        if (version := entry["apiVersion"]) in found:
            changed, removed = found[version]
            if rest := sets.difference(sets.difference(entry["fieldsV1"], changed), removed):
                result.append(entry if rest is entry["fieldsV1"] else entry | {"fieldsV1": rest})
    return result


def in_order(entries: Entries) -> Entries:
    order = ("operation", "time", "manager", "apiVersion", "subresource")
    if len(entries) < 2:
        return entries
    return sorted(entries, key=lambda entry: [entry.get(field, "") for field in order])


def differ_only_in_time(before: Entries, after: Entries) -> bool:
    def timeless(entries: Entries) -> dict[Any, Any]:
        return {identity(entry): (entry["apiVersion"], entry["fieldsV1"]) for entry in entries}

    old, new = timeless(before), timeless(after)
    if len(before) != len(after) or old != new:
        return False
    # An entry without a time comes first. To move there, or from there, is a change.
    return all("time" in entry for entry in (*before, *after)) or list(old) == list(new)


def are_valid(entries: Entries) -> bool:
    return all(
        entry.get("operation") in ("Apply", "Update")
        and entry.get("fieldsType") == "FieldsV1"
        and entry.get("apiVersion")
        and entry.get("fieldsV1")
        and sets.is_well_formed(entry["fieldsV1"])
        for entry in entries
    )


def _starting_point(request: Request, old: Object | None, new: Object) -> Entries:
    """A client may rewrite the entries, or clear them with `[{}]`. Nonsense is ignored."""
    stored = entries_of(old) if old else []
    sent = entries_of(new)
    if request.subresource or sent is stored or not sent:
        return stored
    if sent == [{}]:
        return []
    return sent if are_valid(sent) else stored


def _without_bookkeeping(obj: Object) -> Object:
    given = obj.get("metadata") or {}
    meta = {name: value for name, value in given.items() if name not in _UNOWNED_METADATA}
    return obj | {"apiVersion": None, "kind": None, "metadata": meta}


def identity(entry: Object) -> tuple[object, ...]:
    """What makes two entries the same manager. An applier is one whichever version it uses."""
    version = entry["apiVersion"] if entry["operation"] == "Update" else ""
    return entry.get("manager"), entry["operation"], entry.get("subresource"), version


def _capped(entries: Entries) -> Entries:
    """Folds the oldest updaters of each version into one, so that the list cannot grow for ever."""
    if len(entries) <= _MOST_UPDATERS:
        return entries
    updaters = [entry for entry in in_order(entries) if entry["operation"] == "Update"]
    surplus = len(updaters) - _MOST_UPDATERS
    oldest = {e["apiVersion"]: [e] for e in updaters if e.get("manager") == _ANCIENT}
    kept = [entry for entry in entries if entry["operation"] == "Apply"]
    for entry in updaters:
        if entry.get("manager") == _ANCIENT:
            continue
        if surplus > 0:
            group = oldest.setdefault(entry["apiVersion"], [])
            surplus -= bool(group)
            group.append(entry)
        else:
            kept.append(entry)
    return kept + [_folded(group) if group[1:] else group[0] for group in oldest.values()]


def _folded(entries: Entries) -> Object:
    fields = sets.union_of(entry["fieldsV1"] for entry in entries)
    return updated(entries[-1], manager=_ANCIENT, subresource=None, fieldsV1=fields)
