"""The one write path, which every creation, update, patch and apply takes.

When `kubectl create` sends a Deployment, the body goes through these steps:

1. Read: decode it by the kind's schema, and fill in defaults (`bodies`).
2. Own: record in `managedFields` which fields this writer has set (`managed_fields`).
3. Mutate: admission plugins and webhooks may change it.
4. Prepare: the server sets what is not the client's to choose, such as `uid` and `status`.
5. Validate: the kind's rules list all that is wrong with it.
6. Admit: admission sees the final object, and may only refuse it.
7. Store: compare and swap.

Nothing is locked meanwhile, since a webhook may take seconds. Instead the store takes an update
only if the object is still at the revision that was read. If another write came first, the update
starts again from the new state. A body that names the `resourceVersion` it was based on then no
longer matches, and its client gets 409 Conflict. A patch that names none is simply applied again.

Upstream: Store.Create and Store.Update, in
staging/src/k8s.io/apiserver/pkg/registry/generic/registry/store.go. Steps 1 to 3 are in
staging/src/k8s.io/apiserver/pkg/endpoints/handlers.
Differs: HTTP and the components in this process both enter here, at step 1.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from kubeling.machinery import errors, field_errors
from kubeling.machinery.names import generate_name, generate_uid
from kubeling.machinery.objects import Object, is_terminating, revision_of, same, with_metadata
from kubeling.machinery.schema.spelling import spelled_like
from kubeling.registry.rest import managed_fields, scale_managed_fields
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.bodies import deduplicate_owners, read_body, with_floats_as_sent
from kubeling.registry.rest.deleting import check_preconditions, may_go
from kubeling.registry.rest.kind import Kind, Request, View
from kubeling.registry.rest.managed_fields import Entries
from kubeling.registry.rest.reading import parse_revision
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


# Creating


async def create(registry: Registry, request: Request, body: Any) -> Object:
    """Serves a POST: creates an object, or runs an action such as an eviction, or a review."""
    kind = request.kind
    if isinstance(action := kind.subresource.get(request.subresource), Action):
        posted = await _posted(registry, request, action.body, body, named=action.body_is_named)
        return await action.run(registry, request, posted)
    if request.subresource:
        raise errors.method_not_allowed()
    if isinstance(kind, AnsweringKind):
        return await kind.answer(registry, request, await _posted(registry, request, kind, body))
    obj, entries = await _draft(registry, request, body)
    if "resourceVersion" in obj["metadata"] and not request.dry_run:
        raise errors.ApiError("resourceVersion should not be set on objects to be created")
    return await finish_create(registry, request, obj, entries)


async def _draft(registry: Registry, request: Request, body: Any) -> tuple[Object, Entries]:
    """Steps 1 and 2 of a creation. Returns the object and its `managedFields`.

    A controller sends the very same body for each pod of a workload, so the last result is kept.
    """
    now, last = registry.timestamp(), registry.last_draft
    if last and last.body is body and last.time == now and last.request == request:
        return last.obj, last.entries
    as_received = replace(request, warnings=[])
    obj = deduplicate_owners(request, read_body(request, request.kind, body, None))
    entries = await managed_fields.after_update(registry, request, None, obj, now)
    # A reused draft leaves no notes on its request, so one that needs any is not kept.
    is_plain = not request.warnings and not request.parts_with_floats
    registry.last_draft = Draft(body, as_received, now, obj, entries) if is_plain else None
    return obj, entries


async def finish_create(
    registry: Registry, request: Request, sent: Object, entries: Entries
) -> Object:
    """Steps 3 to 7 of a creation. If a generated name is taken, it tries another."""
    if not _SET_BY_SERVER.keys().isdisjoint(sent["metadata"]):
        sent = with_metadata(sent, **_SET_BY_SERVER)
    sent = with_metadata(sent, managedFields=entries or None)
    request = request.naming(sent["metadata"].get("name", ""))
    obj = await _mutate(registry, AdmissionAttributes("CREATE", request, sent), request.kind)
    request.name = obj["metadata"].get("name", "")
    prefix = None if request.name else obj["metadata"].get("generateName")
    for _ in range(_NAME_ATTEMPTS if prefix else 1):
        if prefix:
            request.name = generate_name(prefix, registry.random)
        try:
            return await _insert(registry, request, obj)
        except WriteConflict:
            continue
    existing = await registry.load(request)
    terminating = existing is not None and is_terminating(existing)
    raise errors.already_exists(request.resource, request.name, terminating=terminating)


async def _insert(registry: Registry, request: Request, sent: Object) -> Object:
    """Steps 4 to 7, under the request's name. Raises WriteConflict if that is taken."""
    kind = request.kind
    identity = {
        "name": request.name or None,
        "namespace": request.namespace or None,
        "uid": generate_uid(registry.random),
        "creationTimestamp": registry.timestamp(),
        "generation": 1 if kind.generation else sent["metadata"].get("generation"),
    }
    obj = with_metadata(sent, **_SET_BY_SERVER | identity)
    warnings_before = len(request.warnings)
    obj, _ = kind.decode(kind.prepared(obj, None, request), obj)
    advice = _withhold_warnings(request, warnings_before)
    async with claiming(registry, request, obj, None) as obj:
        _validate_with_metadata(request, Field(with_floats_as_sent(request, obj)), kind.validate)
        request.warnings += advice
        await registry.admission.validate(AdmissionAttributes("CREATE", request, obj))
        if request.dry_run and await registry.load(request):
            raise WriteConflict  # as the store would have said
        return await registry.save(request, obj, expected=0)


async def _posted(
    registry: Registry, request: Request, kind: Kind, body: Any, *, named: bool = True
) -> Object:
    """Reads, mutates, validates and admits a body that is acted on but never stored."""
    about_body = request if named else request.naming("")
    attributes = AdmissionAttributes("CREATE", request, read_body(about_body, kind, body, None))
    obj = await _mutate(registry, attributes, kind)
    _validate(about_body, kind, Field(obj), kind.validate)
    await registry.admission.validate(attributes)
    return obj


# Updating


async def update(registry: Registry, request: Request, body: Any) -> tuple[Object, bool]:
    """Serves a PUT of an object, or of a view such as `status`. Also says if that created it."""
    kind = request.kind
    if kind.creates_on_update and not request.subresource and not await registry.load(request):
        obj, entries = await _draft(registry, request, body)
        obj = with_metadata(obj, resourceVersion=None)
        return await finish_create(registry, request, obj, entries), True

    def replacement(body_kind: Kind, current: Object) -> Object:
        obj = deduplicate_owners(request, read_body(request, body_kind, body, current))
        if "uid" in obj["metadata"]:  # it must not replace a later object of the same name
            check_preconditions(request, {"uid": obj["metadata"]["uid"]}, current)
        return obj

    try:
        return await rewrite(registry, request, replacement), False
    except errors.NotFound:
        read_body(request, view_of(request).body or kind, body, None)  # a 400 wins over a 404
        raise


async def rewrite(
    registry: Registry, request: Request, edit: Callable[[Kind, Object], Object]
) -> Object:
    """Stores what `edit` makes of the latest state, starting again whenever another write wins.

    `edit` does step 1. It takes the kind of the request's body, and the current object as that
    kind: a Scale for the `scale` subresource, and otherwise the object itself.
    """
    view = view_of(request)
    body_request = replace(request, kind=view.body) if view.body else request
    while True:
        old = await registry.existing(request)
        current = scale_managed_fields.scale_of(request, view, old) if view.body else old
        body = edit(body_request.kind, current)
        now = registry.timestamp()
        entries = await managed_fields.after_update(registry, body_request, current, body, now)
        try:
            return await finish_update(registry, request, old, body, entries)
        except WriteConflict:
            continue


async def finish_update(
    registry: Registry, request: Request, old: Object, sent: Object, entries: Entries
) -> Object:
    """Steps 3 to 7 of an update. Raises WriteConflict if `old` is no longer the latest."""
    view = view_of(request)
    body = with_metadata(sent, managedFields=entries or None)
    attributes = AdmissionAttributes("UPDATE", request, body, view.show(old))
    body = await _mutate(registry, attributes, view.body or request.kind)
    _check_resource_version(request, view.body or request.kind, body, old)
    entries = managed_fields.entries_of(body)
    if view.body:  # a Scale is validated as itself, before it changes the object
        _validate(request, view.body, Field(body, attributes.old), view.body.validate)
        entries = scale_managed_fields.carried_back(request, old, body)

    warnings_before = len(request.warnings)
    obj, before = _prepare_update(request, view, body, old)
    advice = _withhold_warnings(request, warnings_before)
    obj = _with_server_metadata(request, obj, before, entries)
    async with claiming(registry, request, obj, old) as obj:
        root = Field(with_floats_as_sent(request, obj), before)
        _validate_with_metadata(request, root, view.validate)
        request.warnings += advice + view.advise(root)
        attributes.obj = view.show(obj)
        await registry.admission.validate(attributes)
        return view.show(await _store_update(registry, request, obj, old, is_as_read=sent is old))


def _prepare_update(
    request: Request, view: View, body: Object, old: Object
) -> tuple[Object, Object]:
    """Step 4. Returns the new object, and the old one in the form to compare it with."""
    kind = request.kind
    prepared = view.prepare(view.absorb(body, old), old, request)
    obj, _ = kind.decode(with_metadata(prepared, managedFields=None), old)
    if kind.built_in and request.subresource != "status":
        # `1000m` for `1` is no change, and must not raise the generation or break immutability.
        return obj, spelled_like(kind.schema, old, obj)
    return obj, old


def _with_server_metadata(request: Request, obj: Object, old: Object, entries: Entries) -> Object:
    """Restores the metadata that a client cannot change, and counts the generation."""
    sent, stored = obj["metadata"], old["metadata"]
    generation = stored.get("generation", 0)
    is_new_spec = request.subresource != "status" and request.kind.is_next_generation(obj, old)
    if is_new_spec or request.raises_generation:
        generation += 1  # controllers compare it with status.observedGeneration
    grace = sent.get("deletionGracePeriodSeconds", stored.get("deletionGracePeriodSeconds"))
    return with_metadata(  # None omits a field
        obj,
        uid=sent.get("uid", stored["uid"]),  # another is left for validation to refuse
        resourceVersion=stored["resourceVersion"],
        creationTimestamp=stored["creationTimestamp"],
        generation=generation or None,
        deletionTimestamp=stored.get("deletionTimestamp", sent.get("deletionTimestamp")),
        deletionGracePeriodSeconds=grace,
        selfLink=None,
        managedFields=entries or None,
    )


async def _store_update(
    registry: Registry, request: Request, obj: Object, old: Object, *, is_as_read: bool
) -> Object:
    """Step 7 of an update, which may turn out to be a deletion, or no write at all."""
    kind = request.kind
    if is_terminating(old) and may_go(kind, obj):
        # The last finalizer is gone. Watchers see the object leave as it was stored.
        async with claiming(registry, request, None, old):
            await registry.save(request, old, revision_of(old), deletes=True)
        return obj
    stored = registry.store.cache.table(kind.table).get(request.key)
    if stored is None:
        raise WriteConflict
    new = kind.over_stored(obj, stored, request.subresource, is_as_read=is_as_read)
    baseline = old if new is obj else stored  # whichever is in the same version as `new`
    if _changes_nothing(new, baseline) and kind.is_current(stored):
        has_old_key = (kind.table, request.key) in registry.store.stale
        if not has_old_key:
            return old  # no new revision, or a controller would wake itself for ever
    return await registry.save(request, new, revision_of(old))


def _changes_nothing(obj: Object, old: Object) -> bool:
    before, after = managed_fields.entries_of(old), managed_fields.entries_of(obj)
    unchanged = same(with_metadata(obj, managedFields=before or None), old)
    return unchanged and managed_fields.differ_only_in_time(before, after)


def _check_resource_version(request: Request, kind: Kind, obj: Object, old: Object) -> None:
    """Optimistic concurrency: refuses a body that was based on an earlier state."""
    version, resource = obj["metadata"].get("resourceVersion"), request.resource
    if version not in (None, old["metadata"]["resourceVersion"]):
        parse_revision(version)  # what is no number is no conflict, and a retry would not help
        raise errors.conflict(resource, request.name, _MODIFIED)
    if version is None and kind.updates_need_version:
        why = "must be specified for an update"
        problem = field_errors.invalid("metadata.resourceVersion", 0, why)
        raise errors.invalid(resource._replace(kind=resource.plural), request.name, [problem])


def view_of(request: Request) -> View:
    """The view that a request writes through. Without a subresource, it is the whole object."""
    kind = request.kind
    if not request.subresource:
        return View("", lambda body, old: kind.prepared(body, old, request), kind.validate)
    if isinstance(view := kind.subresource.get(request.subresource), View):
        return view
    raise errors.method_not_allowed() if view else errors.no_such_path()


async def amend(
    registry: Registry, request: Request, edit: Callable[[Object], Object], *, owns: bool = False
) -> Object:
    """Stores a change of the server's own making, such as a binding. It takes step 7 alone.

    With `owns` it takes step 2 as well. That is for a change that Kubernetes makes by calling its
    own API, such as to a quota's usage.
    """
    while True:
        old = await registry.existing(request)
        if same(new := edit(old), old):
            return old
        if owns:
            now = registry.timestamp()
            entries = await managed_fields.after_update(registry, request, old, new, now)
            new = with_metadata(new, managedFields=entries or None)
        try:
            return await registry.save(request, new, revision_of(old))
        except WriteConflict:
            continue


# Steps that creating and updating share


async def _mutate(registry: Registry, attributes: AdmissionAttributes, kind: Kind) -> Object:
    """Step 3. What admission changes is decoded and defaulted again, as a client's body is."""
    sent = attributes.obj
    await registry.admission.mutate(attributes)
    obj = attributes.obj
    assert obj is not None
    if sent is not None and obj is not sent:
        # Both skip what they know to be done. A new pod's spec is left out of that, since they
        # recognize it sooner by its identity than by comparison.
        known = sent if attributes.old else sent | {"spec": None}
        attributes.request.parts_with_floats = {}  # to patch it, Kubernetes writes `2.0` as `2`
        obj, _ = kind.decode(obj, known)
        obj = kind.with_defaults(obj, known)
        before, after = managed_fields.entries_of(sent), managed_fields.entries_of(obj)
        if after is not before and after != before and not managed_fields.are_valid(after):
            obj = with_metadata(obj, managedFields=before or None)  # a webhook has broken them
    attributes.obj = deduplicate_owners(attributes.request, obj, after_mutation=True)
    return attributes.obj


def _withhold_warnings(request: Request, count: int) -> list[str]:
    """Takes off the warnings after the first `count`, to be given if the object proves valid."""
    later = request.warnings[count:]
    del request.warnings[count:]
    return later


def _validate_with_metadata(request: Request, root: Field, check: Check) -> None:
    kind = request.kind
    if (meta := root["metadata"]).is_new:
        check_metadata(meta, kind.name_rule, built_in=kind.built_in)
    _validate(request, kind, root, check)


def _validate(request: Request, kind: Kind, root: Field, check: Check) -> None:
    """Step 5. Raises 422 with every problem, except those that are forgiven and only warned of."""
    root.run(check)
    if not root.found:
        return
    request.warnings += [str(each) for each in root.found if each.reason == field_errors.FORGIVEN]
    if found := [each for each in root.found if each.reason != field_errors.FORGIVEN]:
        raise errors.invalid(kind.resource, request.name, found, are_all=not root.found.is_full)
