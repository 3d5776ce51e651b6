"""Server-side apply: a manager says what it wants of an object, and the server does the rest.

The configuration is merged into the object. What the manager applied last time and has now left out
is removed, unless another manager owns it too. If all this changes a field that another owns, the
apply is refused, or with `force` takes the field. The result then goes down the write path.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from kubeling.machinery import errors
from kubeling.machinery.encoding.json_text import parse_json
from kubeling.machinery.managed_fields import pruning
from kubeling.machinery.managed_fields.checking import check_fit
from kubeling.machinery.managed_fields.comparing import compare, fields_in
from kubeling.machinery.managed_fields.merging import merge
from kubeling.machinery.managed_fields.sets import (
    FieldSet,
    difference,
    intersection,
    paths_in,
    union,
    union_of,
)
from kubeling.machinery.managed_fields.structure import Misfit
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    canonical,
    dig,
    filled,
    same,
    updated,
    with_metadata,
)
from kubeling.machinery.schema.catalog import SchemaType
from kubeling.machinery.schema.decoding import DecodeError
from kubeling.machinery.schema.scalars import with_whole_numbers
from kubeling.registry.rest import managed_fields, scale_managed_fields, writing
from kubeling.registry.rest.bodies import altered_parts, completed, report_strays
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.managed_fields import Entries
from kubeling.registry.rest.registry import Registry
from kubeling.store import WriteConflict

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


async def apply(
    registry: Registry, request: Request, config: Any, *, force: bool = False
) -> tuple[Object, bool]:
    """Also returns whether that created the object."""
    view = writing.view_of(request)
    body_request = replace(request, kind=view.body) if view.body else request
    while True:
        old = await registry.load(request)
        if old is None and request.subresource:
            raise errors.not_found(request.resource, request.name)
        live = scale_managed_fields.shown(request, view, old) if old and view.body else old
        if live and not body_request.kind.built_in:  # its schema may have changed meanwhile
            with _failing_to(request, "create typed live object"):
                check_fit(request.kind.schema, live, repeats=True)
        application = _Application(registry, body_request, _checked(body_request, config), force)
        body, entries = await application.to(live)
        try:
            if old:
                return await writing.replace_object(registry, request, old, body, entries), False
            return await _create(registry, request, body, entries), True
        except (WriteConflict, errors.AlreadyExists):
            continue


async def _create(registry: Registry, request: Request, body: Object, entries: Entries) -> Object:
    if uid := body["metadata"].get("uid"):
        why = f"the provided object specified UID {uid}, and no existing object was found"
        raise errors.conflict(request.resource, request.name, f"uid mismatch: {why}")
    return await writing.add_object(
        registry, request, with_metadata(body, resourceVersion=None), entries
    )


def _checked(request: Request, config: Any) -> Object:
    if not isinstance(config, dict):
        raise errors.BadRequest("error decoding YAML: the configuration is not an object")
    if (config.get("apiVersion"), config.get("kind")) != request.resource[:2]:
        given = f"{config.get('apiVersion', '')}, Kind={config.get('kind', '')}"
        raise errors.BadRequest(f"invalid object type: {given}")
    if isinstance(dig(config, "metadata", "managedFields"), list):
        raise errors.BadRequest("metadata.managedFields must be nil")
    checked: Object = with_whole_numbers(config)
    with _failing_to(request, "create typed patch object"):
        check_fit(request.kind.schema, checked)
    return checked


@contextmanager
def _failing_to(request: Request, what: str) -> Iterator[None]:
    """Kubernetes answers 500 for a value that does not fit, and clients know the wording."""
    try:
        yield
    except (Misfit, DecodeError) as error:
        resource = request.resource
        type_ = f"{resource.group}/{resource.version}, Kind={resource.kind}"
        subject = f"{request.namespace}/{request.name}; {type_}"
        raise errors.ApiError(f"failed to {what} ({subject}): {error}") from None


class _Application:
    """One attempt to apply a configuration that fits its schema."""

    def __init__(self, registry: Registry, request: Request, config: Object, force: bool) -> None:
        self._registry = registry
        self._request = request
        self._config = config
        self._force = force
        self._applier = managed_fields.new_entry(request, "Apply")
        self._wanted = managed_fields.tracked(request, fields_in(request.kind.schema, config))

    async def to(self, old: Object | None) -> tuple[Object, Entries]:
        """The object as it is to be, with its defaults, and its entries."""
        request, kind = self._request, self._request.kind
        live = old or managed_fields.blank(kind)
        had, others = managed_fields.split(self._entries(old), self._applier)
        with _failing_to(request, "create typed live object"):
            new = merge(kind.schema, live, self._config)
        with _failing_to(request, "convert new object"):
            if had:
                new = await self._pruned(new, had, others)
            entries = await self._settle(live, new, others)
            obj = kind.decode(self._with_last_applied(filled(new, metadata={})), old)[0]
        report_strays(request, kind, self._config, [])
        if old and not kind.built_in:
            request.raises_generation = bool(altered_parts(request, new, obj))
        return obj if obj is old else completed(request, kind, obj, old), entries

    def _entries(self, old: Object | None) -> Entries:
        if old is None:
            return []
        if entries := managed_fields.entries_of(old):
            return managed_fields.up_to_date(self._registry, self._request.kind, entries)
        unknown = replace(self._request, manager="before-first-apply")
        return managed_fields.first_entries(unknown, old, self._registry.timestamp())

    async def _pruned(self, merged: Object, had: Object, others: Entries) -> Object:
        """Each manager takes back its fields in its own version, in which alone they have names."""
        own, former, fields = self._applier["apiVersion"], had["apiVersion"], had["fieldsV1"]
        if former == own and difference(fields, self._wanted) is None:
            return merged
        owned: dict[str, list[FieldSet | None]] = {former: []}
        for entry in [self._applier | {"fieldsV1": self._wanted}, *others]:
            owned.setdefault(entry["apiVersion"], []).append(entry["fieldsV1"])
        whole = original = await self._in(former, merged)
        rest = pruning.let_go(self._schema(former), whole, fields)
        for version, sets in owned.items():
            if sets:
                whole, rest = await self._in(version, whole), await self._in(version, rest)
                rest = pruning.take_back(self._schema(version), whole, rest, union_of(sets))
        rest = await self._in(former, rest)
        return await self._in(
            own, pruning.remove_unclaimed(self._schema(former), original, rest, fields)
        )

    async def _in(self, api_version: str, obj: Object) -> Object:
        return await managed_fields.in_version(self._registry, self._request.kind, obj, api_version)

    def _schema(self, api_version: str) -> SchemaType:
        schema = managed_fields.schema_in(self._registry, self._request.kind, api_version)
        assert schema, "entries of other versions were forgotten"
        return schema

    async def _settle(self, live: Object, new: Object, others: Entries) -> Entries:
        found = await managed_fields.changes_by_version(
            self._registry, self._request, live, new, others
        )
        if not self._force:
            inherited = self._inherited(live)
            contested = {version: difference(found[version][0], inherited) for version in found}
            _refuse_conflicts(others, contested)
        entries = managed_fields.released(others, found)
        if fields := managed_fields.ownable(self._request, self._wanted):
            last, _ = managed_fields.split(managed_fields.entries_of(live), self._applier)
            time = dig(last, "time") if same(live, new) else self._registry.timestamp()
            entries.append(filled(self._applier, time=time, fieldsV1=fields))
        return managed_fields.in_order(entries)

    def _inherited(self, live: Object) -> FieldSet | None:
        """kubectl may take over what it applied from the client's side, unless it has changed."""
        text = annotations_of(live).get(_LAST_APPLIED)
        if self._request.manager != "kubectl" or not text:
            return None
        try:
            last = parse_json(text.encode())[0]
            if last["apiVersion"] != live["apiVersion"]:
                return None
            check_fit(schema := self._request.kind.schema, last)
            return difference(fields_in(schema, last), union(*compare(schema, last, live)))
        except (ValueError, TypeError, LookupError, AttributeError):
            return None  # anybody can write that annotation

    def _with_last_applied(self, merged: Object) -> Object:
        """Keeps the annotation current, so that a user can go back to applying from the client."""
        notes = dig(merged, "metadata", "annotations", default={})
        if self._request.manager != "kubectl" or not notes.get(_LAST_APPLIED):
            return merged
        config = self._config
        if _LAST_APPLIED in (own := dig(config, "metadata", "annotations", default={})):
            config = with_metadata(config, annotations=updated(own, {_LAST_APPLIED: None}))
        text = canonical(config).decode() + "\n"
        return with_metadata(merged, annotations=notes | {_LAST_APPLIED: text})


def _refuse_conflicts(others: Entries, changed: dict[str, FieldSet | None]) -> None:
    """`changed` is by API version."""
    taken = ((_described(e), intersection(e["fieldsV1"], changed[e["apiVersion"]])) for e in others)
    conflicts = {owner: list(paths_in(fields)) for owner, fields in taken if fields}
    causes = [
        {"reason": "FieldManagerConflict", "message": f"conflict with {owner}", "field": path}
        for owner, paths in conflicts.items()
        for path in paths
    ]
    if len(causes) == 1:
        summary = f"1 conflict: {causes[0]['message']}: {causes[0]['field']}"
    elif causes:
        lists = (
            "\n- ".join([f"conflicts with {o}:", *paths]) for o, paths in sorted(conflicts.items())
        )
        summary = f"{len(causes)} conflicts: " + "\n".join(lists)
    else:
        return
    raise errors.Conflict(f"Apply failed with {summary}", {"causes": causes})


def _described(entry: Object) -> str:
    text = f'"{entry.get("manager", "")}"'
    if "subresource" in entry:
        text += f' with subresource "{entry["subresource"]}"'
    return f"{text} using {entry['apiVersion']}" if entry["operation"] == "Update" else text
