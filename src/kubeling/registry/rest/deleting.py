"""Deletion: at once, or by marking the object for its finalizers or its grace period.

Deleting a ConfigMap removes it. Deleting a running pod only sets its `deletionTimestamp`: the
kubelet stops the containers, and then deletes it again with a grace period of zero. An object with
finalizers likewise stays until an update removes the last, which `writing` notices.

Dependents are not deleted here. The propagation policy becomes a finalizer, `orphan` or
`foregroundDeletion`, and the garbage collector does the rest.

Upstream: Store.Delete, in staging/src/k8s.io/apiserver/pkg/registry/generic/registry/store.go, and
BeforeDelete, in staging/src/k8s.io/apiserver/pkg/registry/rest/delete.go.
"""

import contextlib
from typing import Any

from msgspec.structs import replace

from kubeling.machinery import errors
from kubeling.machinery.objects import (
    EMPTY,
    Object,
    finalizers_of,
    is_terminating,
    key_of,
    revision_of,
    same,
    uid_of,
    with_metadata,
)
from kubeling.machinery.schema.catalog import type_named
from kubeling.machinery.schema.decoding import DecodeError, decode
from kubeling.machinery.times import parse_timestamp, timestamp
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.rest.list_options import ListOptions
from kubeling.registry.rest.reading import Page, list_objects
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import claiming
from kubeling.registry.validation.checks import Field
from kubeling.store import WriteConflict

_FINALIZER_FOR = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}
_PRECONDITIONS = (("uid", "UID"), ("resourceVersion", "ResourceVersion"))
_LONGEST_GRACE = 10**10  # centuries, yet still a date that can be written


def may_go(kind: Kind, obj: Object) -> bool:
    """Whether nothing keeps a terminating object any longer."""
    meta = obj["metadata"]
    waiting = meta.get("finalizers") or meta.get("deletionGracePeriodSeconds")
    return not waiting and not kind.deletion.held(obj)


async def delete(
    registry: Registry, request: Request, options: Any = EMPTY, *, admitted: bool = True
) -> Object:
    """Returns the object while it stays. Once it is gone, most kinds reply with a Status.

    An eviction has been through admission as itself, so its deletion is not `admitted` again.
    """
    request, options = _read_options(request, options)
    obj, gone = await _delete(registry, request, options, request if admitted else None)
    if not gone or request.kind.deletion.returns_object:
        return obj
    details = errors.details_of(request.resource, request.name) | {"uid": uid_of(obj)}
    return errors.success(details=details)


async def delete_collection(
    registry: Registry, request: Request, which: ListOptions, options: Any
) -> Page:
    """Deletes each object of a list. Admission is asked about each, but is told no name."""
    request, options = _read_options(request, options)
    page = await list_objects(registry, request, which)
    for obj in page.items:
        namespace, name = key_of(obj)
        with contextlib.suppress(errors.NotFound):
            member = replace(request, namespace=namespace, name=name)
            await _delete(registry, member, options, admitted_as=request)
    return page


def _read_options(request: Request, given: Any) -> tuple[Request, Object]:
    try:
        options = Field(decode(type_named("meta.v1.DeleteOptions"), given)[0])
    except DecodeError as error:
        raise errors.BadRequest(str(error)) from None
    policy = options["propagationPolicy"].one_of("Foreground", "Background", "Orphan")
    if policy and options["orphanDependents"]:
        policy.invalid("orphanDependents and deletionPropagation cannot be both set")
    if set(options["dryRun"].value or ()) - {"All"}:
        options["dryRun"].unsupported("All")
    if options.found:
        raise errors.invalid_options("DeleteOptions", *options.found)
    return replace(request, dry_run=request.dry_run or bool(options["dryRun"])), options.value


async def _delete(
    registry: Registry, request: Request, options: Object, admitted_as: Request | None
) -> tuple[Object, bool]:
    """Returns the object, and whether it is gone. Admission sees `admitted_as`, if given."""
    kind = request.kind
    kind.deletion.review(request, options)
    while True:
        old = await registry.existing(request)
        _check_delete_preconditions(request, options.get("preconditions", EMPTY), old)
        if admitted_as:
            attributes = AdmissionAttributes("DELETE", admitted_as, None, old, options)
            await registry.admission.mutate(attributes)
            await registry.admission.validate(attributes)
        marked = _marked(kind, old, options, registry.clock.now())
        try:
            if may_go(kind, marked):
                last = marked if kind.deletion.grace else old
                async with claiming(registry, request, None, old):
                    return await registry.save(request, last, revision_of(old), deletes=True), True
            if same(marked, old):
                return old, False
            return await registry.save(request, marked, revision_of(old)), False
        except WriteConflict:
            continue


def _check_delete_preconditions(request: Request, wanted: Object, obj: Object) -> None:
    """As `check_preconditions`, in the wording that Kubernetes has for a deletion."""
    guesses = {"uid": "deleted and then recreated", "resourceVersion": "modified"}
    for field, label in _PRECONDITIONS:
        actual = obj["metadata"][field]
        if wanted.get(field, actual) != actual:
            why = (
                f"the {label} in the precondition ({wanted[field]}) does not match the {label} in "
                f"record ({actual}). The object might have been {guesses[field]}"
            )
            by_kind = request.resource._replace(plural=request.resource.kind)
            raise errors.conflict(by_kind, request.name, why)


def check_preconditions(request: Request, wanted: Object, obj: Object) -> None:
    """Raises 409 unless the object has the `uid` and `resourceVersion` that `wanted` names."""
    for field, label in _PRECONDITIONS:
        actual = obj["metadata"][field]
        if wanted.get(field, actual) != actual:
            why = f"{label} in precondition: {wanted[field]}, {label} in object meta: {actual}"
            raise errors.conflict(request.resource, request.name, f"Precondition failed: {why}")


def _marked(kind: Kind, obj: Object, options: Object, now: float) -> Object:
    """The object as terminating: with its deadline, its grace period and its finalizers."""
    meta, asked = obj["metadata"], options.get("gracePeriodSeconds")
    if asked is not None and asked < 0:
        asked = 1
    if is_terminating(obj):
        # A second deletion may only hurry the first.
        granted = meta.get("deletionGracePeriodSeconds", 0)
        began = parse_timestamp(meta["deletionTimestamp"]) - min(granted, _LONGEST_GRACE)
        grace = granted if asked is None else min(asked, granted)
    else:
        began = now
        grace = kind.deletion.grace(obj, asked) if kind.deletion.grace else 0
        if "generation" in meta:  # for controllers that look only at a new generation
            obj = with_metadata(obj, generation=meta["generation"] + 1)
    marked = with_metadata(
        obj,
        deletionTimestamp=timestamp(began + min(grace, _LONGEST_GRACE)),
        deletionGracePeriodSeconds=grace,
        finalizers=_finalizers(kind, obj, options) or None,
    )
    return marked if is_terminating(obj) else kind.deletion.mark(marked)


def _finalizers(kind: Kind, obj: Object, options: Object) -> list[str]:
    """The object's finalizers, with the one that tells the garbage collector the policy."""
    finalizers, policy = finalizers_of(obj), options.get("propagationPolicy")
    if "orphanDependents" in options:
        policy = "Orphan" if options["orphanDependents"] else "Background"
    if policy is None and any(name in finalizers for name in _FINALIZER_FOR.values()):
        return finalizers
    wanted = _FINALIZER_FOR.get(policy or kind.deletion.default_propagation)
    kept = [name for name in finalizers if name == wanted or name not in _FINALIZER_FOR.values()]
    return [*kept, wanted] if wanted and wanted not in kept else kept
