"""Calls the webhooks that want a request: mutating ones in turn, validating ones together."""

import asyncio
import logging
from collections.abc import Iterable
from contextvars import ContextVar

from kubeling.machinery import errors
from kubeling.machinery.objects import EMPTY, Object, dig, same, with_metadata
from kubeling.machinery.patch.operations import json_patch
from kubeling.machinery.resources import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Resource
from kubeling.registry.admission.dynamic.calling import CallFailed, call
from kubeling.registry.admission.dynamic.matching import matched_kind
from kubeling.registry.admission.dynamic.reviews import admission_request, converted
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Kind, View
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import Action

_log = logging.getLogger(__name__)
_repeating: ContextVar[AdmissionAttributes | None] = ContextVar("repeating", default=None)
"""The attempt on which the built-in plugins are having their second turn."""


async def validate(registry: Registry, attempt: AdmissionAttributes) -> None:
    calls = []
    for webhook in _webhooks(registry, VALIDATING_WEBHOOKS):
        if wanted := await _wanted(registry, attempt, webhook):
            calls.append((webhook, wanted[1]))
    verdicts = (_consult(registry, attempt, *each, mutating=False) for each in calls)
    for outcome in await asyncio.gather(*verdicts, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def mutate(registry: Registry, attempt: AdmissionAttributes) -> None:
    """After a change, the built-in plugins get one more turn, as do the webhooks that asked for it
    and have not seen the latest state."""
    if _repeating.get() is attempt:
        return
    sent, last_seen = attempt.obj, []
    for webhook in _webhooks(registry, MUTATING_WEBHOOKS):
        called = await _apply(registry, attempt, webhook)
        if called and webhook["reinvocationPolicy"] == "IfNeeded":
            last_seen.append((webhook, attempt.obj))
    if attempt.obj is sent:
        return
    token = _repeating.set(attempt)
    try:
        await registry.admission.mutate(attempt)
    finally:
        _repeating.reset(token)
    for webhook, seen in last_seen:
        if not same(seen, attempt.obj):
            await _apply(registry, attempt, webhook)


def _webhooks(registry: Registry, resource: Resource) -> Iterable[Object]:
    return [hook for each in registry.table(resource).scan() for hook in each.get("webhooks", ())]


async def _wanted(
    registry: Registry, attempt: AdmissionAttributes, webhook: Object
) -> tuple[Kind, Object] | None:
    """The version in which the webhook wants the request, and the request in that version."""
    if not (kind := matched_kind(registry, attempt, webhook, webhook.get("rules", ()))):
        return None
    request, review = attempt.request, await admission_request(attempt, kind)
    if conditions := webhook.get("matchConditions"):
        from kubeling.cel import EvaluationError
        from kubeling.registry.admission.dynamic.expressions import Evaluation

        try:
            if not Evaluation(registry, request, review, EMPTY).meets(conditions):
                return None
        except EvaluationError as error:
            if webhook["failurePolicy"] == "Ignore":
                return None
            raise errors.forbidden(request.resource, request.name, str(error)) from None
    return kind, review


async def _consult(
    registry: Registry,
    attempt: AdmissionAttributes,
    webhook: Object,
    review: Object,
    *,
    mutating: bool,
) -> list[Object]:
    """Returns the patch, or raises the refusal."""
    name = webhook["name"]
    try:
        response = await call(registry, webhook, review, mutating=mutating)
    except CallFailed as error:
        if webhook["failurePolicy"] == "Fail":
            raise errors.internal_error(f'failed calling webhook "{name}": {error}') from None
        _log.warning('webhook "%s" failed, and its failurePolicy is Ignore: %s', name, error)
        return []
    attempt.request.warnings += response.get("warnings", ())
    if not response["allowed"]:
        raise _denial(name, response.get("status", EMPTY))
    patch: list[Object] = response["patch"]
    return patch


def _denial(name: str, status: Object) -> errors.ApiError:
    why = status.get("message") or status.get("reason")
    message = f'admission webhook "{name}" denied the request'
    message += f": {why}" if why else " without explanation"
    code = status.get("code", 0)
    return errors.ApiError.from_status(
        status | {"message": message, "code": code if 400 <= code <= 999 else 400}
    )


async def _apply(registry: Registry, attempt: AdmissionAttributes, webhook: Object) -> bool:
    """Returns whether the webhook wanted the request."""
    if not (wanted := await _wanted(registry, attempt, webhook)):
        return False
    kind, review = wanted
    if patch := await _consult(registry, attempt, webhook, review, mutating=True):
        patched = _patched(attempt, kind, review["object"], patch, webhook["name"])
        if not same(patched, review["object"]):
            attempt.obj = await converted(patched, kind, attempt.request.kind)
    return True


def _patched(
    attempt: AdmissionAttributes, kind: Kind, obj: Object | None, patch: list[Object], name: str
) -> Object:
    if obj is None or "metadata" not in obj:
        raise errors.internal_error(
            f'admission webhook "{name}" attempted to modify the object, '
            "which is not supported for this operation"
        )
    subresource = kind.subresource.get(attempt.request.subresource)
    body = (subresource.body if isinstance(subresource, View | Action) else None) or kind
    try:
        result = json_patch(obj, patch)
        if not isinstance(result, dict):
            raise ValueError("the patched document is not an object")
        if any(result.get(key, value) != value for key, value in body.resource.type_meta.items()):
            raise ValueError(f'admission webhook "{name}" changed the kind or apiVersion')
        decoded = body.decode(result | body.resource.type_meta, obj)[0]
    except ValueError as error:
        raise errors.internal_error(str(error)) from None
    namespace = attempt.request.namespace or None
    if namespace and dig(decoded, "metadata", "namespace", default=namespace) != namespace:
        raise errors.BadRequest(
            "the namespace of the provided object does not match the namespace sent on the request"
        )
    return body.with_defaults(with_metadata(decoded, namespace=namespace), obj)
