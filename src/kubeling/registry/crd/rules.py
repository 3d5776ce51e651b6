"""Holds a custom object to the CEL rules of its schema.

OpenAPI cannot compare two fields, or a value with its past. A rule can: `self.min <= self.max`, or
`self == oldSelf`. One that reads `oldSelf` is a transition rule, and is skipped where there is no
old value unless it has `optionalOldSelf`. A broken rule is only a warning where an update leaves
the value unchanged, but a transition rule is never forgiven. All rules of one request share a
budget of cost.

Upstream: `Validator`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel.
"""

from collections.abc import Iterator
from typing import Any

from kubeling import cel
from kubeling.machinery import field_errors
from kubeling.machinery.field_errors import FieldError
from kubeling.registry.crd.compilation import ValidationRule
from kubeling.registry.crd.json_path import resolve_field_path
from kubeling.registry.crd.place import NO_COUNTERPART, Place
from kubeling.registry.crd.schema import RULES

_REQUEST_BUDGET = 10_000_000
_LONGEST_MESSAGE = 5 * 1024
_NO_MORE = "no further validation rules will be run"


class _OutOfBudget(Exception):
    """A rule has cost too much, so no other is run."""


def rule_problems(root: Place) -> tuple[list[FieldError], list[FieldError]]:
    """The problems that refuse the object, and those that are forgiven."""
    budget = cel.CostBudget(_REQUEST_BUDGET)
    found: list[FieldError] = []
    forgiven: list[FieldError] = []
    for place, unchanged in _places(root, False):
        for rule in place.schema.rules:
            try:
                broken = _apply(rule, place, budget)
            except _OutOfBudget as error:
                found.append(field_errors.invalid(place.path, place.schema.type, str(error)))
                return found, forgiven
            if unchanged and not rule.is_transition:
                forgiven += broken[: field_errors.MOST_PROBLEMS - len(forgiven)]
            else:
                found += broken
            if len(found) >= field_errors.MOST_PROBLEMS:
                return found, forgiven
    return found, forgiven


def _places(place: Place, unchanged: bool) -> Iterator[tuple[Place, bool]]:
    """The places with rules, and whether each is unchanged. None is below an untyped field."""
    schema = place.schema
    if place.value is None or not schema.has_rules or not (schema.type or schema.int_or_string):
        return
    unchanged = unchanged or place.unchanged
    if RULES in schema.keywords:
        yield place, unchanged
    for child in place.children():
        yield from _places(child, unchanged)


def _apply(rule: ValidationRule, place: Place, budget: cel.CostBudget) -> list[FieldError]:
    old = None if place.old is NO_COUNTERPART else place.old
    if fault := rule.faults.get("rule"):
        return [field_errors.invalid(place.path, place.schema.type, f"rule compile error: {fault}")]
    if rule.test is None or (rule.is_transition and old is None and not rule.optional):
        return []
    variables = {"self": place.value}
    if old is not None or rule.optional:
        variables["oldSelf"] = old
    try:
        if rule.test.evaluate(variables, budget) is True:
            return []
    except cel.BudgetExhausted:
        why = f"validation failed due to running out of cost budget, {_NO_MORE}"
        raise _OutOfBudget(why) from None
    except cel.CostLimitExceeded as error:
        why = f"'{error}': {_NO_MORE} due to call cost exceeds limit for rule: {rule.label}"
        raise _OutOfBudget(why) from None
    except cel.EvaluationError as error:
        detail = f"{error} evaluating rule: {rule.label}"
        if str(error).startswith("no such overload"):
            detail = (
                f"'{error}': call arguments did not match a supported operator, function or macro "
                f"signature for rule: {rule.label}"
            )
        return [field_errors.invalid(place.path, place.schema.type, detail)]
    return [_failure(rule, place, _message(rule, variables, budget))]


def _message(rule: ValidationRule, variables: dict[str, Any], budget: cel.CostBudget) -> str:
    try:
        text = str(rule.message.evaluate(variables, budget)).strip() if rule.message else ""
    except (cel.BudgetExhausted, cel.CostLimitExceeded):
        why = f"messageExpression evaluation failed due to running out of cost budget, {_NO_MORE}"
        raise _OutOfBudget(why) from None
    except cel.EvaluationError:
        text = ""
    if text and "\n" not in text and len(text.encode()) <= _LONGEST_MESSAGE:
        return text
    return rule.label if "message" in rule.declared else f"failed rule: {rule.label}"


def _failure(rule: ValidationRule, place: Place, message: str) -> FieldError:
    below = resolve_field_path(place.schema, rule.declared.get("fieldPath", ""))[0]
    path = (place.path + below).removeprefix(".")
    match rule.declared.get("reason"):
        case "FieldValueForbidden":
            return field_errors.forbidden(path, message)
        case "FieldValueRequired":
            return field_errors.required(path, message)
        case "FieldValueDuplicate":
            return field_errors.duplicate(path, place.schema.type)
    return field_errors.invalid(path, place.schema.type, message)
