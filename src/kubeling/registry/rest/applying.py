"""Server-side apply: a manager says what it wants of an object, and the server does the rest.

The configuration is merged into the object. What the manager applied last time and has now left out
is removed, unless another manager owns it too. If all this changes a field that another owns, the
apply is refused, or with `force` takes the field. So a manifest with `replicas: 3` gets a conflict
once an autoscaler has set 5, and one that does not mention replicas leaves them alone. The result
joins the write path at mutating admission.

Upstream: applyPatcher, in staging/src/k8s.io/apiserver/pkg/endpoints/handlers/patch.go, which calls
FieldManager.Apply, in staging/src/k8s.io/apimachinery/pkg/util/managedfields.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from kubeling.machinery import errors
from kubeling.machinery.managed_fields import pruning, sets
from kubeling.machinery.managed_fields.checking import check_fit
from kubeling.machinery.managed_fields.comparing import fields_in
from kubeling.machinery.managed_fields.merging import merge
from kubeling.machinery.managed_fields.sets import FieldSet
from kubeling.machinery.managed_fields.structure import Misfit
from kubeling.machinery.objects import Object, dig, filled, same, with_metadata
from kubeling.machinery.schema.catalog import SchemaType
from kubeling.machinery.schema.decoding import DecodeError
from kubeling.machinery.schema.scalars import with_whole_numbers
from kubeling.registry.rest import last_applied, managed_fields, scale_managed_fields, writing
from kubeling.registry.rest.bodies import altered_parts, completed, report_unknown_fields
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.managed_fields import Entries
from kubeling.registry.rest.registry import Registry
from kubeling.store import WriteConflict


async def apply(
    registry: Registry, request: Request, config: Any, *, force: bool = False
) -> tuple[Object, bool]:
    """Returns the object, and whether the apply created it."""
    view = writing.view_of(request)
    body_request = replace(request, kind=view.body) if view.body else request
    while True:
        old = await registry.load(request)
        if old is None and request.subresource:
            raise errors.not_found(request.resource, request.name)
        live = scale_managed_fields.scale_of(request, view, old) if old and view.body else old
        if live and not body_request.kind.built_in:  # its schema may have changed meanwhile
            with _failing_to(request, "create typed live object"):
                check_fit(request.kind.schema, live, repeats=True)
        applier = _Applier(registry, body_request, _checked(body_request, config), force)
        if live and view.body and not request.kind.built_in:
            body, entries = await _apply_to_custom_scale(request, applier, live)
        else:
            body, entries = await applier.apply_to(live)
        try:
            if old:
                return await writing.finish_update(registry, request, old, body, entries), False
            return await _create(registry, request, body, entries), True
        except (WriteConflict, errors.AlreadyExists):
            continue


async def _apply_to_custom_scale(
    request: Request, applier: "_Applier", live: Object
) -> tuple[Object, Entries]:
    """Refuses all but an apply that changes nothing, of replicas that have an owner.

    Kubernetes fails at these by accident, but a program that works here should work there.
    """
    if managed_fields.entries_of(live):
        applied, entries = await applier.apply_to(live)
        before, after = (with_metadata(scale, managedFields=None) for scale in (live, applied))
        if same(before, after):
            return applied, entries
    raise errors.ApiError(
        f"failed to convert new object ({request.namespace}/{request.name}; autoscaling/v1, "
        "Kind=Scale) to proper version: as in Kubernetes, an apply cannot change the scale of a "
        "custom resource; use a merge patch or an update"
    )


async def _create(registry: Registry, request: Request, body: Object, entries: Entries) -> Object:
    if uid := body["metadata"].get("uid"):
        why = f"the provided object specified UID {uid}, and no existing object was found"
        raise errors.conflict(request.resource, request.name, f"uid mismatch: {why}")
    body = with_metadata(body, resourceVersion=None)
    return await writing.finish_create(registry, request, body, entries)


def _checked(request: Request, config: Any) -> Object:
    """The configuration, once it is known to be of the request's kind and to fit its schema."""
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


class _Applier:
    """One attempt to apply a configuration that fits its schema."""

    def __init__(self, registry: Registry, request: Request, config: Object, force: bool) -> None:
        self._registry = registry
        self._request = request
        self._config = config
        self._force = force
        self._entry = managed_fields.new_entry(request, "Apply")
        self._wanted = managed_fields.tracked(request, fields_in(request.kind.schema, config))

    async def apply_to(self, old: Object | None) -> tuple[Object, Entries]:
        """The object as it is to be, with its defaults, and its entries."""
        request, kind = self._request, self._request.kind
        live = old or managed_fields.blank(kind)
        had, others = managed_fields.split(self._entries(old), self._entry)
        with _failing_to(request, "create typed live object"):
            new = merge(kind.schema, live, self._config)
        with _failing_to(request, "convert new object"):
            if had:
                new = await self._pruned(new, had, others)
            entries = await self._new_entries(live, new, others)
            annotated = last_applied.kept_current(request, filled(new, metadata={}), self._config)
            obj, _ = kind.decode(annotated, old)
        report_unknown_fields(request, kind, self._config, [])
        if old and not kind.built_in:
            request.raises_generation = bool(altered_parts(request, new, obj))
        if obj is not old:
            obj = completed(request, kind, obj, old)
        return obj, entries

    def _entries(self, old: Object | None) -> Entries:
        """The owners so far. An object without any is credited to `before-first-apply`."""
        if old is None:
            return []
        if entries := managed_fields.entries_of(old):
            return managed_fields.up_to_date(self._registry, self._request.kind, entries)
        unknown = replace(self._request, manager="before-first-apply")
        return managed_fields.first_entries(unknown, old, self._registry.timestamp())

    async def _pruned(self, merged: Object, had: Object, others: Entries) -> Object:
        """Removes what this manager applied last time, and now neither it nor another wants.

        All of its former fields are taken out, and then each manager puts back its own. That is
        done in the version of each entry, in which alone its paths mean anything.
        """
        own, former, fields = self._entry["apiVersion"], had["apiVersion"], had["fieldsV1"]
        if former == own and sets.difference(fields, self._wanted) is None:
            return merged
        owned: dict[str, list[FieldSet | None]] = {former: []}
        for entry in [self._entry | {"fieldsV1": self._wanted}, *others]:
            owned.setdefault(entry["apiVersion"], []).append(entry["fieldsV1"])
        whole = original = await self._in(former, merged)
        rest = pruning.let_go(self._schema(former), whole, fields)
        for version, claims in owned.items():
            if claims:
                whole, rest = await self._in(version, whole), await self._in(version, rest)
                rest = pruning.take_back(self._schema(version), whole, rest, sets.union_of(claims))
        rest = await self._in(former, rest)
        pruned = pruning.remove_unclaimed(self._schema(former), original, rest, fields)
        return await self._in(own, pruned)

    async def _in(self, api_version: str, obj: Object) -> Object:
        return await managed_fields.in_version(self._registry, self._request.kind, obj, api_version)

    def _schema(self, api_version: str) -> SchemaType:
        schema = managed_fields.schema_in(self._registry, self._request.kind, api_version)
        assert schema, "entries of other versions were forgotten"
        return schema

    async def _new_entries(self, live: Object, new: Object, others: Entries) -> Entries:
        """The owners after the apply. Without `force`, raises 409 if it takes from another."""
        registry, request = self._registry, self._request
        found = await managed_fields.changes_by_version(registry, request, live, new, others)
        if not self._force:
            inherited = last_applied.inherited_fields(request, live)
            contested = {
                v: sets.difference(changed, inherited) for v, (changed, _) in found.items()
            }
            _refuse_conflicts(others, contested)
        entries = managed_fields.released(others, found)
        if fields := managed_fields.ownable(self._request, self._wanted):
            last, _ = managed_fields.split(managed_fields.entries_of(live), self._entry)
            time = dig(last, "time") if same(live, new) else self._registry.timestamp()
            entries.append(filled(self._entry, time=time, fieldsV1=fields))
        return managed_fields.in_order(entries)


def _refuse_conflicts(others: Entries, changed: dict[str, FieldSet | None]) -> None:
    """Raises 409 if any of these fields, given by API version, has another owner."""
    conflicts = {}
    for entry in others:
        if taken := sets.intersection(entry["fieldsV1"], changed[entry["apiVersion"]]):
            conflicts[_described(entry)] = list(sets.paths_in(taken))
    causes = [
        {"reason": "FieldManagerConflict", "message": f"conflict with {owner}", "field": path}
        for owner, paths in conflicts.items()
        for path in paths
    ]
    if len(causes) == 1:
        summary = f"1 conflict: {causes[0]['message']}: {causes[0]['field']}"
    elif causes:
        lists = ("\n- ".join([f"conflicts with {o}:", *conflicts[o]]) for o in sorted(conflicts))
        summary = f"{len(causes)} conflicts: " + "\n".join(lists)
    else:
        return
    raise errors.Conflict(f"Apply failed with {summary}", {"causes": causes})


def _described(entry: Object) -> str:
    text = f'"{entry.get("manager", "")}"'
    if "subresource" in entry:
        text += f' with subresource "{entry["subresource"]}"'
    return f"{text} using {entry['apiVersion']}" if entry["operation"] == "Update" else text
