"""The one write path: decode, default, own fields, mutate, prepare, validate, admit, store."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from kubeling.machinery import errors, field_errors
from kubeling.machinery.names import generate_name, generate_uid
from kubeling.machinery.objects import (
    Object,
    is_terminating,
    revision_of,
    same,
    uid_of,
    updated,
    with_metadata,
)
from kubeling.machinery.schema.spelling import spelled_like
from kubeling.registry.rest import managed_fields, scale_managed_fields
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.bodies import owned_once, read_body
from kubeling.registry.rest.deleting import may_go
from kubeling.registry.rest.kind import Kind, Request, View
from kubeling.registry.rest.managed_fields import Entries
from kubeling.registry.rest.registry import Draft, Registry
from kubeling.registry.rest.special_kinds import Action, AnsweringKind, claiming
from kubeling.registry.validation.checks import Check, Field
from kubeling.registry.validation.metadata import check_metadata
from kubeling.store import WriteConflict

_NAME_ATTEMPTS = 8
_SET_BY_SERVER = dict.fromkeys(
    ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink")
)
_MODIFIED = (
    "the object has been modified; please apply your changes to the latest version and try again"
)


async def create(registry: Registry, request: Request, body: Any) -> Object:
    """Creates an object, or posts to a subresource or to a kind that only answers."""
    kind = request.kind
    if isinstance(action := kind.subresource.get(request.subresource), Action):
        posted = await _posted(registry, request, action.body, body, named=action.body_is_named)
        return await action.run(registry, request, posted)
    if request.subresource:
        raise errors.method_not_allowed()
    if isinstance(kind, AnsweringKind):
        return await kind.answer(registry, request, await _posted(registry, request, kind, body))
    obj, entries = await _drafted(registry, request, body)
    if "resourceVersion" in obj["metadata"] and not request.dry_run:
        raise errors.ApiError("resourceVersion should not be set on objects to be created")
    return await add_object(registry, request, obj, entries)


async def _drafted(registry: Registry, request: Request, body: Any) -> tuple[Object, Entries]:
    """A controller sends the very same body for each pod of a workload, and it is read once."""
    now, last = registry.timestamp(), registry.last_draft
    if last and last.body is body and last.time == now and last.request == request:
        return last.obj, last.entries
    asked = replace(request, warnings=[])
    obj = owned_once(request, read_body(request, request.kind, body, None))
    entries = await managed_fields.after_update(registry, request, None, obj, now)
    registry.last_draft = None if request.warnings else Draft(body, asked, now, obj, entries)
    return obj, entries


async def update(registry: Registry, request: Request, body: Any) -> tuple[Object, bool]:
    """Replaces an object, or a view of it. Also returns whether that created it."""
    kind = request.kind
    if kind.creates_on_update and not request.subresource and not await registry.load(request):
        obj = owned_once(request, read_body(request, kind, body, None))
        obj = with_metadata(obj, resourceVersion=None)
        entries = await managed_fields.after_update(
            registry, request, None, obj, registry.timestamp()
        )
        return await add_object(registry, request, obj, entries), True

    def replacement(body_kind: Kind, shown: Object) -> Object:
        obj = owned_once(request, read_body(request, body_kind, body, shown))
        _check_replaces(request, obj, shown)
        return obj

    try:
        return await rewrite(registry, request, replacement), False
    except errors.NotFound:
        read_body(request, view_of(request).body or kind, body, None)  # a bad body is told first
        raise


async def rewrite(
    registry: Registry, request: Request, edit: Callable[[Kind, Object], Object]
) -> Object:
    """Stores what `edit` makes of the latest state, starting again whenever another write wins.

    `edit` takes the declaration of the request's body and the object in that form.
    """
    view = view_of(request)
    body_request = replace(request, kind=view.body) if view.body else request
    while True:
        old = await _existing(registry, request)
        shown = scale_managed_fields.shown(request, view, old) if view.body else old
        body = edit(body_request.kind, shown)
        entries = await managed_fields.after_update(
            registry, body_request, shown, body, registry.timestamp()
        )
        try:
            return await replace_object(registry, request, old, body, entries)
        except WriteConflict:
            continue


async def amend(registry: Registry, request: Request, edit: Callable[[Object], Object]) -> Object:
    """A change of the server's own making, such as a binding. It is not admitted or validated."""
    while True:
        old = await _existing(registry, request)
        if same(new := edit(old), old):
            return old
        try:
            return await registry.save(request, new, revision_of(old))
        except WriteConflict:
            continue


def view_of(request: Request) -> View:
    kind = request.kind
    if not request.subresource:
        return View("", lambda body, stored: _prepared(request, body, stored), kind.validate)
    if isinstance(view := kind.subresource.get(request.subresource), View):
        return view
    raise errors.method_not_allowed() if view else errors.no_such_path()


async def _existing(registry: Registry, request: Request) -> Object:
    if obj := await registry.load(request):
        return obj
    raise errors.not_found(request.resource, request.name)


async def _posted(
    registry: Registry, request: Request, kind: Kind, body: Any, *, named: bool = True
) -> Object:
    about_body = request if named else request.naming("")
    attempt = AdmissionAttributes("CREATE", request, read_body(about_body, kind, body, None))
    obj = await _mutated(registry, attempt, kind)
    _validate(about_body, kind, Field(obj), kind.validate)
    await registry.admission.validate(attempt)
    return obj


async def _mutated(registry: Registry, attempt: AdmissionAttributes, kind: Kind) -> Object:
    sent = attempt.obj
    await registry.admission.mutate(attempt)
    assert attempt.obj is not None
    if attempt.obj is not sent:
        assert sent is not None
        # A new pod's spec is better known by its identity than by comparison.
        known = sent if attempt.old else sent | {"spec": None}
        obj = kind.with_defaults(kind.decode(attempt.obj, known)[0], known)
        before, after = managed_fields.entries_of(sent), managed_fields.entries_of(obj)
        if after is not before and after != before and not managed_fields.are_valid(after):
            obj = with_metadata(obj, managedFields=before or None)
        attempt.obj = obj
    attempt.obj = owned_once(attempt.request, attempt.obj, mutated=True)
    return attempt.obj


async def add_object(
    registry: Registry, request: Request, sent: Object, entries: Entries
) -> Object:
    """The rest of a creation, once the body is read and its fields have their owners."""
    if not _SET_BY_SERVER.keys().isdisjoint(sent["metadata"]):
        sent = with_metadata(sent, **_SET_BY_SERVER)
    sent = with_metadata(sent, managedFields=entries or None)
    request = request.naming(sent["metadata"].get("name", ""))
    obj = await _mutated(registry, AdmissionAttributes("CREATE", request, sent), request.kind)
    meta = obj["metadata"]
    generated = "name" not in meta and "generateName" in meta
    for _ in range(_NAME_ATTEMPTS if generated else 1):
        name = generate_name(meta["generateName"], registry.random) if generated else None
        request.name = name or meta.get("name", "")
        try:
            return await _insert(registry, request, obj)
        except WriteConflict:
            continue
    rival = await registry.load(request)
    terminating = rival is not None and is_terminating(rival)
    raise errors.already_exists(request.resource, request.name, terminating=terminating)


async def _insert(registry: Registry, request: Request, sent: Object) -> Object:
    kind = request.kind
    identity = {
        "name": request.name or None,
        "namespace": request.namespace or None,
        "uid": generate_uid(registry.random),
        "creationTimestamp": registry.timestamp(),
        "generation": 1 if kind.generation else sent["metadata"].get("generation"),
    }
    obj = sent | {"metadata": updated(sent["metadata"], _SET_BY_SERVER | identity)}
    warned = len(request.warnings)
    obj = kind.decode(_prepared(request, obj, None), obj)[0]
    advice = _held_back(request, warned)
    async with claiming(registry, request, obj, None) as obj:
        _validate_stored(request, Field(obj), kind.validate)
        request.warnings += advice
        await registry.admission.validate(AdmissionAttributes("CREATE", request, obj))
        if request.dry_run and await registry.load(request):
            raise WriteConflict
        return await registry.save(request, obj, 0)


async def replace_object(
    registry: Registry, request: Request, old: Object, body: Object, entries: Entries
) -> Object:
    """The rest of an update, likewise. Raises WriteConflict if `old` is no longer the latest."""
    kind, view, sent = request.kind, view_of(request), body
    body = with_metadata(body, managedFields=entries or None)
    attempt = AdmissionAttributes("UPDATE", request, body, view.show(old))
    body = await _mutated(registry, attempt, view.body or kind)
    _check_version(request, view.body or kind, body, old)
    entries = managed_fields.entries_of(body)
    if view.body:
        _validate(request, view.body, Field(body, attempt.old), view.body.validate)
        entries = scale_managed_fields.absorbed(request, old, body)
    warned = len(request.warnings)
    absorbed = view.prepare(view.absorb(body, old), old, request)
    absorbed = with_metadata(absorbed, managedFields=None)
    advice = _held_back(request, warned)
    decoded = kind.decode(absorbed, old)[0]
    may_respell = kind.built_in and request.subresource != "status"
    before = spelled_like(kind.schema, old, decoded) if may_respell else old
    wanted = _carried_over(request, decoded, before, entries)
    async with claiming(registry, request, wanted, old) as obj:
        _validate_stored(request, root := Field(obj, before), view.validate)
        request.warnings += advice + view.advise(root)
        attempt.obj = view.show(obj)
        await registry.admission.validate(attempt)
        if is_terminating(old) and may_go(kind, obj):
            # The last finalizer is gone. Watchers see the object leave as it was stored.
            async with claiming(registry, request, None, old):
                await registry.save(request, old, revision_of(old), deletes=True)
            return view.show(obj)
        stored = registry.store.cache.table(kind.table).get(request.key)
        if stored is None:
            raise WriteConflict
        new = kind.over_stored(obj, stored, request.subresource, is_as_read=sent is old)
        if _changes_nothing(new, old if new is obj else stored) and kind.is_current(stored):
            return view.show(old)
        return view.show(await registry.save(request, new, revision_of(old)))


def _held_back(request: Request, count: int) -> list[str]:
    """Takes off the warnings after the first `count`."""
    later = request.warnings[count:]
    del request.warnings[count:]
    return later


def _changes_nothing(obj: Object, old: Object) -> bool:
    before, after = managed_fields.entries_of(old), managed_fields.entries_of(obj)
    unchanged = same(with_metadata(obj, managedFields=before or None), old)
    return unchanged and managed_fields.differ_only_in_time(before, after)


def _prepared(request: Request, obj: Object, old: Object | None) -> Object:
    kind = request.kind
    if "status" in kind.subresource and (old or not kind.status_on_create):
        obj = updated(obj, status=old.get("status") if old else None)
    return kind.prepare(obj, old, request)


def _check_replaces(request: Request, obj: Object, old: Object) -> None:
    meta = obj["metadata"]
    if meta.get("uid", uid_of(old)) != uid_of(old):
        why = f"UID in precondition: {meta['uid']}, UID in object meta: {uid_of(old)}"
        raise errors.conflict(request.resource, request.name, f"Precondition failed: {why}")


def _check_version(request: Request, kind: Kind, obj: Object, old: Object) -> None:
    version = obj["metadata"].get("resourceVersion")
    if version not in (None, old["metadata"]["resourceVersion"]):
        raise errors.conflict(request.resource, request.name, _MODIFIED)
    if version is None and kind.updates_need_version:
        problem = field_errors.invalid(
            "metadata.resourceVersion", 0, "must be specified for an update"
        )
        raise errors.invalid(
            request.resource._replace(kind=request.resource.plural), request.name, [problem]
        )


def _carried_over(request: Request, obj: Object, old: Object, entries: Entries) -> Object:
    """Restores the metadata that a client cannot change, and counts the generation."""
    meta, before = obj["metadata"], old["metadata"]
    changed = request.raises_generation or (
        request.subresource != "status" and request.kind.is_next_generation(obj, old)
    )
    return with_metadata(
        obj,
        uid=meta.get("uid", before["uid"]),
        resourceVersion=before["resourceVersion"],
        creationTimestamp=before["creationTimestamp"],
        generation=before.get("generation", 0) + changed or None,
        deletionTimestamp=before.get("deletionTimestamp", meta.get("deletionTimestamp")),
        deletionGracePeriodSeconds=meta.get(
            "deletionGracePeriodSeconds", before.get("deletionGracePeriodSeconds")
        ),
        selfLink=None,
        managedFields=entries or None,
    )


def _validate_stored(request: Request, root: Field, check: Check) -> None:
    kind = request.kind
    if (meta := root["metadata"]).is_new:
        check_metadata(meta, kind.name_rule, built_in=kind.built_in)
    _validate(request, kind, root, check)


def _validate(request: Request, kind: Kind, root: Field, check: Check) -> None:
    root.run(check)
    if not root.found:
        return
    request.warnings += [str(each) for each in root.found if each.reason == field_errors.FORGIVEN]
    if found := [each for each in root.found if each.reason != field_errors.FORGIVEN]:
        raise errors.invalid(kind.resource, request.name, found, are_all=not root.found.is_full)
