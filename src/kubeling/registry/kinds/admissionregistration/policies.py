"""ValidatingAdmissionPolicy and its binding: admission rules in CEL, with no webhook to run.

A policy says what to check. It has no effect until a binding says where it applies, with which
parameters, and whether a failure denies, warns or is audited. Expressions are compiled as the
policy is written, so a syntax error is refused at once.

Upstream: pkg/registry/admissionregistration/validatingadmissionpolicy/strategy.go;
pkg/apis/admissionregistration/validation/validation.go.
"""

import re

from kubeling.machinery import names
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import ADMISSION_POLICIES, POLICY_BINDINGS
from kubeling.registry.kinds.admissionregistration import matching
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import CLIENT_METADATA, Kind, status_view
from kubeling.registry.validation.checks import Field, Seen
from kubeling.registry.validation.conditions import check_conditions
from kubeling.registry.validation.metadata import check_label_selector

_MOST_ANNOTATIONS = 20
_LONGEST_ANNOTATION = 5 * 1024


def _default_spec(spec: Object) -> Object:
    return filled(spec, failurePolicy="Fail")


_DEFAULTS = {
    "admissionregistration.v1.MatchResources": matching.default_matching,
    "admissionregistration.v1.NamedRuleWithOperations": matching.default_rule,
    "admissionregistration.v1.ValidatingAdmissionPolicySpec": _default_spec,
}


def _validate_policy(policy: Field) -> None:
    spec = policy["spec"]
    spec["failurePolicy"].chosen_from("Fail", "Ignore")
    if spec["paramKind"]:
        _check_param_kind(spec["paramKind"])
    if constraints := spec["matchConstraints"].required():
        _check_resources(constraints)
        constraints["resourceRules"].required()
    matching.check_match_conditions(spec["matchConditions"], spec.value)
    _check_variables(spec)
    if not spec["validations"] and not spec["auditAnnotations"]:
        for name in ("validations", "auditAnnotations"):
            spec[name].missing("validations or auditAnnotations must contain at least one item")
    for validation in spec["validations"]:
        _check_validation(validation, spec.value)
    _check_annotations(spec, policy["metadata"]["name"].value)


def _check_param_kind(param_kind: Field) -> None:
    if api_version := param_kind["apiVersion"].required():
        *groups, version = api_version.value.split("/")
        if len(groups) > 1:
            api_version.invalid(f"unexpected GroupVersion string: {api_version.value}")
        else:
            if group := "".join(groups):
                _check_joined(api_version.holding(group), names.dns_subdomain)
            if version:
                _check_joined(api_version.holding(version), names.dns_1035_label)
            else:
                api_version.invalid("version must be specified")
    kind = param_kind["kind"].required()
    if kind and (why := names.dns_1035_label(kind.value.lower())):
        kind.invalid(f"may have mixed case, but should otherwise match: {','.join(why)}")


def _check_joined(field: Field, rule: names.Rule) -> None:
    if complaints := rule(field.value):
        field.invalid(",".join(complaints))


def _check_resources(resources: Field) -> None:
    matching.check_matching(resources)
    for rule in (*resources["resourceRules"], *resources["excludeResourceRules"]):
        seen: Seen = set()
        for name in rule["resourceNames"]:
            name.matches(names.path_segment).unique_by(name.value, seen)
        matching.check_rule(rule)


def _check_variables(spec: Field) -> None:
    from kubeling.cel.types import RESERVED_WORDS

    programs = matching.environment(spec.value).variables
    for variable, compiled in zip(spec["variables"], programs, strict=True):
        name, expression = variable["name"], variable["expression"]
        is_reserved = name.value in RESERVED_WORDS
        is_valid = re.fullmatch("[_a-zA-Z][_a-zA-Z0-9]*", name.value) and not is_reserved
        if matching.stripped(name).required("name is not specified") and not is_valid:
            name.invalid("must be a valid CEL identifier")
        given = matching.stripped(expression).required("expression is not specified")
        if given and isinstance(compiled, Exception):
            expression.invalid(str(compiled))


def _check_validation(validation: Field, spec: Object) -> None:
    if matching.stripped(validation["expression"]).required("expression is not specified"):
        matching.check_expression(validation["expression"], matching.environment(spec).validation)
    message, expression = validation["message"], validation["messageExpression"]
    if matching.stripped(expression):
        matching.check_expression(expression, matching.environment(spec).message)
    elif expression:
        expression.invalid("must be non-empty if specified")
    if message and not matching.stripped(message):
        message.invalid("message must be non-empty if specified")
    elif re.search("[\n\r]", matching.stripped(message).value):
        message.invalid("message must not contain line breaks")
    validation["reason"].chosen_from("Forbidden", "Invalid", "RequestEntityTooLarge")


def _check_annotations(spec: Field, policy_name: str | None) -> None:
    annotations = spec["auditAnnotations"]
    if len(annotations.value or ()) > _MOST_ANNOTATIONS:
        annotations.invalid(f"must not have more than {_MOST_ANNOTATIONS} auditAnnotations")
    seen: Seen = set()
    for annotation in annotations:
        key, expression = annotation["key"], matching.stripped(annotation["valueExpression"])
        if policy_name:
            key.holding(f"{policy_name}/{key.value}").matches(names.qualified_name)
        else:
            key.invalid("requires metadata.name be non-empty")
        if len(expression.value.encode()) > _LONGEST_ANNOTATION:
            expression.missing(f"must not exceed {_LONGEST_ANNOTATION} bytes in length")
        elif expression.required("valueExpression is not specified"):
            matching.check_expression(expression, matching.environment(spec.value).annotation)
        key.unique(seen)


def _validate_status(policy: Field) -> None:
    status = policy["status"]
    for warning in status["typeChecking"]["expressionWarnings"]:
        warning["warning"].required()
        matching.stripped(warning["fieldRef"]).required()
    check_conditions(status["conditions"])


def _validate_binding(binding: Field) -> None:
    spec = binding["spec"]
    spec["policyName"].required().matches(names.dns_subdomain)
    if spec["paramRef"]:
        _check_param_ref(spec["paramRef"])
    _check_resources(spec["matchResources"])
    actions = spec["validationActions"].required("at least one validation action is required")
    seen: Seen = set()
    for action in actions:
        action.unique(seen).chosen_from("Audit", "Deny", "Warn")
    if {"Deny", "Warn"} <= seen:
        actions.invalid(
            "must not contain both Deny and Warn (repeating the same validation failure "
            "information in the API response and headers serves no purpose)"
        )


def _check_param_ref(reference: Field) -> None:
    name, selector = reference["name"].matches(names.path_segment), reference["selector"]
    check_label_selector(selector)
    if name and selector:
        for field in (name, selector):
            field.forbidden("name and selector are mutually exclusive")
    elif not name and not selector:
        reference.missing("one of name or selector must be specified")
    reference["parameterNotFoundAction"].required().one_of("Deny", "Allow")


def _param_kind(policy: Object, _: float) -> str:
    kind = policy["spec"].get("paramKind")
    return f"{kind['apiVersion']}/{kind['kind']}" if kind else "<unset>"


def _param_ref(binding: Object, _: float) -> str:
    if not (reference := binding["spec"].get("paramRef")):
        return "<unset>"
    if "name" in reference:
        return f"{reference.get('namespace', '*')}/{reference['name']}"
    # Kubernetes prints the selector as Go does a struct.
    selector = reference["selector"]
    labels = "".join(f"{k}: {v}," for k, v in sorted(selector.get("matchLabels", {}).items()))
    terms = "".join(
        f"LabelSelectorRequirement{{Key:{term['key']},Operator:{term['operator']},"
        f"Values:[{' '.join(term.get('values', ()))}],}},"
        for term in selector.get("matchExpressions", ())
    )
    return (
        f"&LabelSelector{{MatchLabels:map[string]string{{{labels}}},"
        f"MatchExpressions:[]LabelSelectorRequirement{{{terms}}},}}"
    )


POLICY = Kind(
    ADMISSION_POLICIES,
    categories=("api-extensions",),
    defaults=_DEFAULTS,
    validate=_validate_policy,
    generation=("spec",),
    updates_need_version=True,
    subresources=[status_view(_validate_status, protects=CLIENT_METADATA)],
    columns=[
        NAME,
        Column("Validations", lambda obj, _: len(obj["spec"].get("validations", ())), "integer"),
        Column("ParamKind", _param_kind),
        AGE,
    ],
)
BINDING = Kind(
    POLICY_BINDINGS,
    categories=("api-extensions",),
    defaults=_DEFAULTS,
    validate=_validate_binding,
    generation=("spec",),
    updates_need_version=True,
    columns=[
        NAME,
        Column("PolicyName", value_at("spec.policyName")),
        Column("ParamRef", _param_ref),
        AGE,
    ],
)
