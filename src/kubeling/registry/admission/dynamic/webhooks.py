"""Calls the webhooks that want a request: mutating ones in turn, validating ones together.

A mutating webhook sees the patches of those before it, but not of those after it. If the last one
injects a sidecar, that container has missed the ServiceAccount plugin, and has no token. So after
any change the built-in plugins run once more, and so do the webhooks that have `reinvocationPolicy:
IfNeeded` and have not seen the result. There is no third round.

Upstream: `mutatingDispatcher`, in
staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/mutating, and `validatingDispatcher`, in
staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/validating.
Differs: the second round is started from here. Kubernetes wraps the whole chain, and runs it twice.
"""

import asyncio
import logging
from contextvars import ContextVar
from typing import NamedTuple

import msgspec

from kubeling.machinery import errors, names
from kubeling.machinery.objects import EMPTY, Object, dig, name_of, same, with_metadata
from kubeling.machinery.patch.operations import json_patch
from kubeling.machinery.resources import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Resource
from kubeling.registry.admission.dynamic.calling import CallFailed, call
from kubeling.registry.admission.dynamic.matching import matched_kind
from kubeling.registry.admission.dynamic.reviews import admission_request, converted
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Kind, Request, View
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.simulated_servers import has_simulated_pods
from kubeling.registry.rest.special_kinds import Action

_Patch = list[Object]

_log = logging.getLogger(__name__)
_repeating: ContextVar[AdmissionAttributes | None] = ContextVar("repeating", default=None)
"""The write for which the chain is running a second time. This plugin is in it, and sits out."""


class _Visit(NamedTuple):
    """A webhook, with the place in the order of calls by which the audit log names it."""

    webhook: Object
    configuration: str
    position: int
    round: int = 0

    def annotation(self, subject: str) -> str:
        return f"{subject}.webhook.admission.k8s.io/round_{self.round}_index_{self.position}"


class Dispatcher:
    """Takes one request to the webhooks."""

    def __init__(self, registry: Registry, attributes: AdmissionAttributes) -> None:
        self._registry, self._attributes = registry, attributes

    async def validate(self) -> None:
        """If several refuse, the first in order gives the reason, not the quickest."""
        calls: list[tuple[_Visit, Object]] = []
        for visit in self._visits(VALIDATING_WEBHOOKS):
            if wanted := await self._wanted_by(visit.webhook):
                calls.append((visit._replace(position=len(calls)), wanted[1]))
        verdicts = (self._ask(visit, review, mutating=False) for visit, review in calls)
        for outcome in await asyncio.gather(*verdicts, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def mutate(self) -> None:
        attributes = self._attributes
        if _repeating.get() is attributes:
            return
        sent, last_seen = attributes.obj, []
        for visit in self._visits(MUTATING_WEBHOOKS):
            if await self._apply(visit) and visit.webhook["reinvocationPolicy"] == "IfNeeded":
                last_seen.append((visit, attributes.obj))
        if attributes.obj is sent:
            return
        token = _repeating.set(attributes)
        try:
            await self._registry.admission.mutate(attributes)
        finally:
            _repeating.reset(token)
        for visit, seen in last_seen:
            if not same(seen, attributes.obj):
                await self._apply(visit._replace(round=1))

    def _visits(self, resource: Resource) -> list[_Visit]:
        visits: list[_Visit] = []
        for configuration in self._registry.table(resource).scan():
            for webhook in configuration.get("webhooks", ()):
                visits.append(_Visit(webhook, name_of(configuration), len(visits)))
        return visits

    async def _wanted_by(self, webhook: Object) -> tuple[Kind, Object] | None:
        """The version in which the webhook wants the request, and the request in that version."""
        registry, attributes = self._registry, self._attributes
        if not (kind := matched_kind(registry, attributes, webhook, webhook.get("rules", ()))):
            return None
        request, review = attributes.request, await admission_request(attributes, kind)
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

    async def _ask(self, visit: _Visit, review: Object, *, mutating: bool) -> _Patch:
        """Returns the webhook's patch, or raises its refusal."""
        webhook, request = visit.webhook, self._attributes.request
        name = webhook["name"]
        try:
            response = await call(self._registry, webhook, review, mutating=mutating)
        except CallFailed as error:
            if webhook["failurePolicy"] == "Fail":
                raise errors.internal_error(f'failed calling webhook "{name}": {error}') from None
            self._report_skipping(webhook, error)
            subject = "failed-open.mutation" if mutating else "failed-open.validating"
            request.annotate(visit.annotation(subject), name)
            return []
        request.warnings += response.get("warnings", ())
        for key, value in response.get("auditAnnotations", EMPTY).items():
            if not names.qualified_name(f"{name}/{key}"):
                request.annotate(f"{name}/{key}", value)
        if not response["allowed"]:
            raise _denial(name, response.get("status", EMPTY))
        patch: _Patch = response["patch"]
        return patch

    def _report_skipping(self, webhook: Object, error: CallFailed) -> None:
        """Kubernetes only logs it. With a simulated pod it is no accident, so the client is told.

        While a chart is being installed its pods may not exist yet, so with `--pretend` any Service
        counts. A client in this process sees no warnings, and is left to the log.
        """
        registry, request = self._registry, self._attributes.request
        words = f'webhook "{webhook["name"]}" failed, and its failurePolicy is Ignore: {error}'
        reference = webhook["clientConfig"].get("service")
        is_expected = registry.pretence.is_wanted or has_simulated_pods(registry, reference)
        if reference and is_expected and request.shows_warnings:
            request.warnings.append(words)
        else:
            _log.warning("%s", words)

    async def _apply(self, visit: _Visit) -> bool:
        """Lets a mutating webhook patch the object. Returns whether it wanted the request."""
        if not (wanted := await self._wanted_by(visit.webhook)):
            return False
        kind, review = wanted
        request, has_mutated = self._attributes.request, False
        try:
            if patch := await self._ask(visit, review, mutating=True):
                patched = _patched(request, kind, review["object"], patch, visit.webhook["name"])
                _annotate(request, visit, "patch", patch=patch, patchType="JSONPatch")
                if has_mutated := not same(patched, review["object"]):
                    self._attributes.obj = await converted(patched, kind, request.kind)
        finally:
            _annotate(request, visit, "mutation", mutated=has_mutated)
        return True


def _annotate(request: Request, visit: _Visit, subject: str, **facts: object) -> None:
    if request.audit_annotations is not None:
        entry = dict(configuration=visit.configuration, webhook=visit.webhook["name"], **facts)
        request.annotate(visit.annotation(subject), msgspec.json.encode(entry).decode())


def _denial(name: str, status: Object) -> errors.ApiError:
    why = status.get("message") or status.get("reason")
    message = f'admission webhook "{name}" denied the request'
    message += f": {why}" if why else " without explanation"
    code = status["code"] if 400 <= status.get("code", 0) <= 999 else 400
    return errors.ApiError.from_status(status | {"message": message, "code": code})


def _patched(request: Request, kind: Kind, obj: Object | None, patch: _Patch, name: str) -> Object:
    """The object with the patch of the webhook `name`, decoded and defaulted like any body."""
    if obj is None or "metadata" not in obj:
        raise errors.internal_error(
            f'admission webhook "{name}" attempted to modify the object, '
            "which is not supported for this operation"
        )
    subresource = kind.subresource.get(request.subresource)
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
    namespace = request.namespace or None
    if namespace and dig(decoded, "metadata", "namespace", default=namespace) != namespace:
        raise errors.BadRequest(
            "the namespace of the provided object does not match the namespace sent on the request"
        )
    return body.with_defaults(with_metadata(decoded, namespace=namespace), obj)
