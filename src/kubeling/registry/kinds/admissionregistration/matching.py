"""The fields with which webhooks and policies choose requests.

Rules name operations and resources, selectors name labels, and match conditions are CEL. The CEL
compiler is imported only for a configuration that has an expression.

Upstream: validateRuleWithOperations and validateMatchConditions, in
pkg/apis/admissionregistration/validation/validation.go.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kubeling.machinery import names
from kubeling.machinery.objects import Object, filled
from kubeling.registry.validation.checks import Field, Seen, check_lone_wildcard
from kubeling.registry.validation.metadata import check_label_selector

if TYPE_CHECKING:
    from kubeling.cel.admission import Environment

_MOST_CONDITIONS = 64
_OPERATIONS = ("*", "CONNECT", "CREATE", "DELETE", "UPDATE")


def default_matching(owner: Object) -> Object:
    return filled(owner, matchPolicy="Equivalent", namespaceSelector={}, objectSelector={})


def default_rule(rule: Object) -> Object:
    return filled(rule, scope="*")


def check_matching(owner: Field) -> None:
    owner["matchPolicy"].chosen_from("Equivalent", "Exact")
    check_label_selector(owner["namespaceSelector"])
    check_label_selector(owner["objectSelector"])


def check_rule(rule: Field) -> None:
    check_lone_wildcard(rule["operations"].required(), "operations")
    check_lone_wildcard(rule["apiGroups"].required(), "API groups")
    check_lone_wildcard(rule["apiVersions"].required(), "API versions")
    for operation in rule["operations"]:
        operation.chosen_from(*_OPERATIONS)
    for version in rule["apiVersions"]:
        version.required()
    _check_resources(rule["resources"].required())
    rule["scope"].chosen_from("*", "Cluster", "Namespaced")


def _check_resources(resources: Field) -> None:
    earlier: set[str] = set()
    for entry in filter(Field.required, resources):
        resource, slash, subresource = entry.value.partition("/")
        for wildcard in (f"{resource}/*", f"*/{subresource}"):
            if slash and wildcard in earlier:
                entry.invalid(f"if '{wildcard}' is present, must not specify {entry.value}")
        earlier.add(entry.value)
    listed = resources.value or ()
    if len(listed) > 1 and "*/*" in listed:
        resources.invalid("if '*/*' is present, must not specify other resources")
    # Kubernetes looks only at the last of those that have no subresource.
    plain = [name for name in listed if name and "/" not in name]
    if "*" in plain and plain[-1] != "*":
        resources.invalid(
            "if '*' is present, must not specify other resources without subresources"
        )


def environment(spec: Object) -> "Environment":
    """The CEL environment for the expressions of a policy with this spec."""
    from kubeling.cel.admission import environment_of

    return environment_of(spec)


def check_expression(field: Field, compile_: Callable[[str], object]) -> None:
    """Reports the compiler's error as that of the field."""
    from kubeling.cel import CompileError

    try:
        compile_(field.value)
    except CompileError as error:
        field.invalid(str(error))


def stripped(field: Field) -> Field:
    """The same field without the white space around its text."""
    return field.holding((field.value or "").strip())


def check_match_conditions(conditions: Field, policy_spec: Object) -> None:
    conditions.max_items(_MOST_CONDITIONS)
    seen: Seen = set()
    for condition in conditions:
        if expression := stripped(condition["expression"]).required():
            check_expression(expression, environment(policy_spec).condition)
        condition["name"].required().matches(names.qualified_name).unique(seen)
