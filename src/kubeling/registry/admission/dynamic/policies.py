"""Enforces each ValidatingAdmissionPolicy through its bindings.

A policy holds the logic, such as `object.spec.replicas <= params.data.max`, and does nothing by
itself. A binding says where it applies, with which parameters, and whether a violation denies,
warns or is only audited. So the expressions run once for each policy, binding and parameter object
that match.

An expression that is false is a violation. One that cannot be evaluated is a fault of the policy,
which counts only under `failurePolicy: Fail`. All policies run, so that every warning is given, and
the first denial is the answer.

Upstream: `dispatcher`, in staging/src/k8s.io/apiserver/pkg/admission/plugin/policy/validating.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from kubeling import cel
from kubeling.machinery import errors
from kubeling.machinery.objects import Object, dig, name_of
from kubeling.machinery.resources import ADMISSION_POLICIES, POLICY_BINDINGS
from kubeling.registry.admission.dynamic import parameters
from kubeling.registry.admission.dynamic.expressions import Evaluation
from kubeling.registry.admission.dynamic.matching import binding_matches, matched_kind
from kubeling.registry.admission.dynamic.reviews import admission_request
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.registry import Registry

_EXEMPT_GROUPS = ("authentication.k8s.io", "authorization.k8s.io")
_CODES = {"Forbidden": 403, "Invalid": 422, "RequestEntityTooLarge": 413}
_LONGEST_MESSAGE = 5 * 1024
_LONGEST_ANNOTATION = 10 * 1024
_FAILURE_ANNOTATION = "validation.policy.admission.k8s.io/validation_failure"

_Annotations = dict[str, list[str]]
"""The values of a policy's `auditAnnotations`, under all of its bindings and parameters."""


class _Failure(NamedTuple):
    message: str
    reason: str = "Invalid"
    binding: Object | None = None
    always_denies: bool = False
    """If set, the request is denied even under a binding that only warns."""
    position: int = 0
    """That of the validation in its policy."""


async def enforce(registry: Registry, attributes: AdmissionAttributes) -> None:
    request = attributes.request
    if request.resource.group in _EXEMPT_GROUPS:
        return
    bindings: dict[str, list[Object]] = {}
    for binding in registry.table(POLICY_BINDINGS).scan():
        bindings.setdefault(binding["spec"]["policyName"], []).append(binding)
    denials = []
    for policy in list(registry.table(ADMISSION_POLICIES).scan()):
        if name_of(policy) not in bindings:
            continue
        annotations: _Annotations = {}
        own_bindings = bindings[name_of(policy)]
        failures = await _failures(registry, attributes, policy, own_bindings, annotations)
        for key, values in annotations.items():
            request.annotate(f"{name_of(policy)}/{key}", ", ".join(dict.fromkeys(values)))
        for failure in failures:
            who = f"ValidatingAdmissionPolicy '{name_of(policy)}'"
            who += f" with binding '{name_of(failure.binding)}'" if failure.binding else ""
            actions = dig(failure.binding, "spec", "validationActions")
            if not failure.always_denies and "Audit" in actions:
                request.annotate(_FAILURE_ANNOTATION, _for_audit(policy, failure))
            if failure.always_denies or "Deny" in actions:
                denials.append((f"{who} denied request: {failure.message}", failure.reason))
            elif "Warn" in actions:
                request.warnings.append(f"Validation failed for {who}: {failure.message}")
    if denials:
        message, reason = denials[0]
        name = request.name or dig(attributes.obj, "metadata", "generateName", default="Unknown")
        refusal = errors.forbidden(request.resource, name, message, {"message": message})
        status = refusal.status | {"reason": reason, "code": _CODES[reason]}
        raise errors.ApiError.from_status(status)


def _for_audit(policy: Object, failure: _Failure) -> str:
    """A list, of which Kubernetes too fills in only the first failure."""
    entry = {
        "message": failure.message,
        "policy": name_of(policy),
        "binding": dig(failure.binding, "metadata", "name"),
        "expressionIndex": failure.position,
        "validationActions": dig(failure.binding, "spec", "validationActions"),
    }
    return msgspec.json.encode([entry]).decode()


async def _failures(
    registry: Registry,
    attributes: AdmissionAttributes,
    policy: Object,
    bindings: list[Object],
    annotations: _Annotations,
) -> list[_Failure]:
    spec, request = policy["spec"], attributes.request
    criteria = spec["matchConstraints"]
    if not (kind := matched_kind(registry, attributes, criteria, criteria["resourceRules"])):
        return []
    wanted = spec.get("paramKind")
    param_kind = parameters.kind_of(registry, wanted) if wanted else None
    if wanted and not param_kind:
        why = "failed to configure policy: failed to find resource referenced by paramKind"
        return _faults(spec, f"{why}: '{_described(wanted)}'", always_denies=True)
    review, failures = await admission_request(attributes, kind), []
    for binding in bindings:
        if not binding_matches(registry, attributes, binding):
            continue
        found: list[_Failure] = []
        try:
            reference = binding["spec"].get("paramRef")
            objects = await parameters.collect(registry, param_kind, reference, request.namespace)
            for params in objects:
                evaluation = Evaluation(registry, request, review, spec, params)
                found += _evaluate(evaluation, spec, annotations)
        except parameters.Misconfigured as error:
            found = _faults(spec, f"failed to configure binding: {error}", always_denies=True)
        failures += [failure._replace(binding=binding) for failure in found]
    return failures


def _described(param_kind: Object) -> str:
    group, _, version = param_kind["apiVersion"].rpartition("/")
    return f"{group}/{version}, Kind={param_kind['kind']}"


def _faults(spec: Object, why: object, *, always_denies: bool = False) -> list[_Failure]:
    """A fault of the policy itself is one failure, or none under `failurePolicy: Ignore`."""
    failure = _Failure(str(why), always_denies=always_denies)
    return [failure] if spec["failurePolicy"] == "Fail" else []


def _evaluate(evaluation: Evaluation, spec: Object, annotations: _Annotations) -> list[_Failure]:
    try:
        if not evaluation.meets(spec.get("matchConditions", ())):
            return []
        return [*_violations(evaluation, spec), *_annotate(evaluation, spec, annotations)]
    except cel.EvaluationError as error:
        return _faults(spec, error)


def _violations(evaluation: Evaluation, spec: Object) -> Iterator[_Failure]:
    environment = evaluation.environment
    for index, validation in enumerate(spec.get("validations", ())):
        try:
            if evaluation.value_of(validation["expression"], environment.validation) is not True:
                reason = validation.get("reason", "Invalid")
                yield _Failure(_message(evaluation, validation), reason, position=index)
        except cel.BudgetExhausted:
            raise
        except cel.EvaluationError as error:
            yield from (fault._replace(position=index) for fault in _faults(spec, error))


def _annotate(evaluation: Evaluation, spec: Object, annotations: _Annotations) -> list[_Failure]:
    """They are evaluated even without an audit log, since one that fails refuses the request."""
    faults = []
    for annotation in spec.get("auditAnnotations", ()):
        try:
            source = annotation["valueExpression"]
            value = evaluation.value_of(source, evaluation.environment.annotation)
        except cel.EvaluationError as error:
            faults += _faults(spec, error, always_denies=True)
        else:
            if isinstance(value, str) and (text := value.strip()[:_LONGEST_ANNOTATION]):
                annotations.setdefault(annotation["key"], []).append(text)
    return faults


def _message(evaluation: Evaluation, validation: Object) -> str:
    if source := validation.get("messageExpression"):
        try:
            text = evaluation.value_of(source, evaluation.environment.message)
        except cel.EvaluationError:
            text = None
        text = text.strip() if isinstance(text, str) else ""
        if text and "\n" not in text and len(text.encode()) <= _LONGEST_MESSAGE:
            return str(text)
    fixed: str = validation.get("message", "").strip()
    return fixed or f"failed expression: {validation['expression'].strip()}"
