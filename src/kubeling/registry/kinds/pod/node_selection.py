"""Node selectors and tolerations, which volumes, devices and runtime classes have as pods do.

Upstream: ValidateNodeSelector and ValidateTolerations, in pkg/apis/core/validation/validation.go.
"""

from collections.abc import Iterator

from kubeling.machinery import names
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_operator_values

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
RENAMED_NODE_LABELS = {
    "beta.kubernetes.io/arch": ("v1.14", "kubernetes.io/arch"),
    "beta.kubernetes.io/os": ("v1.14", "kubernetes.io/os"),
    "beta.kubernetes.io/instance-type": ("v1.17", "node.kubernetes.io/instance-type"),
    "failure-domain.beta.kubernetes.io/region": ("v1.17", "topology.kubernetes.io/region"),
    "failure-domain.beta.kubernetes.io/zone": ("v1.17", "topology.kubernetes.io/zone"),
}
DEPRECATED_NODE_LABELS = {
    label: f'deprecated since {version}; use "{successor}" instead'
    for label, (version, successor) in RENAMED_NODE_LABELS.items()
} | {"node-role.kubernetes.io/master": 'use "node-role.kubernetes.io/control-plane" instead'}


def check_node_selector(selector: Field) -> None:
    if selector:
        terms = selector["nodeSelectorTerms"].required("must have at least one node selector term")
        for term in terms:
            check_node_selector_term(term)


def check_node_selector_term(term: Field, value_rule: names.Rule = names.label_value) -> None:
    for requirement in term["matchExpressions"]:
        _check_label_requirement(requirement)
        for value in requirement["values"]:
            value.matches(value_rule)
    for requirement in term["matchFields"]:
        _check_field_requirement(requirement)


def _check_label_requirement(requirement: Field) -> None:
    operator, values = requirement["operator"], requirement["values"]
    if operator.value in ("Gt", "Lt"):
        if len(values.value or ()) != 1:
            values.missing("must be specified single value when `operator` is 'Lt' or 'Gt'")
    elif not check_operator_values(requirement):
        operator.invalid("not a valid selector operator")
    requirement["key"].must_match(names.qualified_name)


def _check_field_requirement(requirement: Field) -> None:
    values = requirement["values"]
    if requirement["operator"].value not in ("In", "NotIn"):
        requirement["operator"].invalid("not a valid selector operator")
    elif len(values.value or ()) != 1:
        values.missing(
            "must be only one value when `operator` is 'In' or 'NotIn' for node field selector"
        )
    if requirement["key"].value != "metadata.name":
        requirement["key"].invalid("not a valid field selector key")
    else:
        for value in values:
            value.must_match(names.dns_subdomain)


def check_tolerations(tolerations: Field) -> None:
    for toleration in tolerations:
        operator, effect = toleration["operator"], toleration["effect"]
        if not toleration["key"].matches(names.qualified_name) and operator.value != "Exists":
            operator.invalid(
                "operator must be Exists when `key` is empty, "
                'which means "match all values and all keys"'
            )
        if toleration["tolerationSeconds"] and effect.value != "NoExecute":
            effect.invalid("effect must be 'NoExecute' when `tolerationSeconds` is set")
        value = operator.holding(toleration["value"].value)  # Kubernetes blames the operator
        if operator.value in (None, "Equal"):
            value.matches(names.label_value)
        elif operator.one_of("Equal", "Exists").value == "Exists" and value:
            value.invalid("value must be empty when `operator` is 'Exists'")
        effect.one_of(*TAINT_EFFECTS)


def label_key_warnings(key: Field) -> list[str]:
    advice = DEPRECATED_NODE_LABELS.get(key.value)
    return [f"{key.path}: {key.value} is {advice}"] if advice else []


def term_warnings(term: Field) -> Iterator[str]:
    for requirement in term["matchExpressions"]:
        yield from label_key_warnings(requirement["key"])
        for value in requirement["values"]:
            for complaint in names.label_value(value.value):
                yield f"{value.path}: {value.value} is invalid, {complaint}"
