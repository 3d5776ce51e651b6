"""Server-side apply: a manager says what it wants of an object, and the server does the rest."""

from functools import reduce
from typing import Any

from msgspec.structs import replace

from kubeling.model import errors
from kubeling.model.encoding.json_text import parse_json
from kubeling.model.objects import (
    Object,
    annotations_of,
    canonical,
    dig,
    filled,
    same,
    updated,
    with_metadata,
    with_spec,
)
from kubeling.model.ownership.comparing import fields_in
from kubeling.model.ownership.merging import check_keys, merge, prune
from kubeling.model.ownership.sets import FieldSet, difference, intersection, paths_in, union
from kubeling.model.ownership.structure import Unkeyed
from kubeling.registry import managers, writing
from kubeling.registry.bodies import read_body
from kubeling.registry.kind import Kind, View
from kubeling.registry.managers import Entries
from kubeling.registry.registry import Registry
from kubeling.registry.request import Request
from kubeling.store import WriteConflict

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_IDENTITY: FieldSet = {"f:metadata": {"f:name": {}}}


async def apply(
    registry: Registry, request: Request, config: Any, *, force: bool = False
) -> tuple[Object, bool]:
    """Also returns whether that created the object."""
    view = writing.view_of(request)
    kind = view.body or request.kind
    _check_config(request, kind, config)
    while True:
        old = await registry.load(request)
        if old is None and request.subresource:
            raise errors.not_found(request.resource, request.name)
        application = _Application(request, config, force, registry.timestamp())
        merged, entries = (
            application.to_view(view, old) if old and view.body else application.to_object(old)
        )
        body = read_body(request, kind, merged, old and view.show(old))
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


def _check_config(request: Request, kind: Kind, config: Any) -> None:
    resource = kind.resource
    if not isinstance(config, dict):
        raise errors.BadRequest("error decoding YAML: the configuration is not an object")
    if (config.get("apiVersion"), config.get("kind")) != resource[:2]:
        given = f"{config.get('apiVersion', '')}, Kind={config.get('kind', '')}"
        raise errors.BadRequest(f"invalid object type: {given}")
    if dig(config, "metadata", "managedFields"):
        raise errors.BadRequest("metadata.managedFields must be nil")
    try:
        complaints = [f".{p}: field not declared in schema" for p in kind.decode(config, None)[1]]
        check_keys(kind.schema, config)
    except ValueError as error:
        complaints = [str(error)]
    if complaints:
        # Kubernetes answers 500 here, and clients know the wording.
        type_ = f"{resource.group}/{resource.version}, Kind={resource.kind}"
        subject = f"{request.namespace}/{request.name}; {type_}"
        why = complaints[0] if len(complaints) == 1 else "\n  ".join(["errors:", *complaints])
        raise errors.ApiError(f"failed to create typed patch object ({subject}): {why}")


class _Application:
    """Each way of applying returns the request's body, and the object's entries."""

    def __init__(self, request: Request, config: Object, force: bool, now: str) -> None:
        self._request = request
        self._config = config
        self._force = force
        self._now = now
        self._applier = managers.new_entry(request, "Apply")

    def to_object(self, old: Object | None) -> tuple[Object, Entries]:
        request, schema = self._request, self._request.kind.schema
        live = old or managers.blank(request.kind)
        had, others = managers.split(self._entries(old), self._applier)
        wanted = managers.ownable(request, fields_in(schema, self._config))
        merged = merge(schema, live, self._config)
        if had:
            owned = reduce(union, (e["fieldsV1"] for e in others), union(wanted, _IDENTITY))
            merged = prune(schema, merged, had["fieldsV1"], owned or {})
        merged = filled(merged, metadata={})
        entries = self._settle(live, merged, wanted, had, others)
        return self._with_last_applied(merged), entries

    def to_view(self, view: View, old: Object) -> tuple[Object, Entries]:
        """A Scale, whose one field stands for a field of the object."""
        assert view.body is not None
        had, others = managers.split(self._entries(old), self._applier)
        scale = merge(view.body.schema, view.show(old), self._config)
        scale = view.body.decode(scale, None)[0]
        wanted = None
        if (replicas := dig(self._config, "spec", "replicas")) is not None:
            sizes = (view.absorb(with_spec(scale, replicas=replicas + n), old) for n in (1, 2))
            wanted = managers.changes(self._request, *sizes)[0]
        return scale, self._settle(old, view.absorb(scale, old), wanted, had, others)

    def _entries(self, old: Object | None) -> Entries:
        if old is None or managers.entries_of(old):
            return managers.entries_of(old) if old else []
        unknown = replace(self._request, manager="before-first-apply")
        return managers.after_update(unknown, None, old, self._now)

    def _settle(
        self,
        live: Object,
        new: Object,
        wanted: FieldSet | None,
        had: Object | None,
        others: Entries,
    ) -> Entries:
        try:
            changed, removed = managers.changes(self._request, live, new)
        except Unkeyed as error:
            raise errors.ApiError(f"failed to create typed live object: {error}") from None
        if not self._force:
            _refuse_conflicts(others, difference(changed, self._inherited(live)))
        entries = managers.released(others, union(changed, removed))
        if wanted:
            time = dig(had, "time") if same(live, new) else self._now
            entries = [*entries, filled(self._applier, time=time, fieldsV1=wanted)]
        return managers.in_order(entries)

    def _inherited(self, live: Object) -> FieldSet | None:
        """kubectl may take over what it applied from the client's side, unless it has changed."""
        text = annotations_of(live).get(_LAST_APPLIED)
        if self._request.manager != "kubectl" or not text:
            return None
        try:
            last = parse_json(text.encode())[0]
            drifted = union(*managers.changes(self._request, last, live))
            return difference(fields_in(self._request.kind.schema, last), drifted)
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


def _refuse_conflicts(others: Entries, changed: FieldSet | None) -> None:
    taken = ((_described(entry), intersection(entry["fieldsV1"], changed)) for entry in others)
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
