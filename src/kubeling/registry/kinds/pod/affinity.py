"""A pod's affinities and spread constraints, and the labels that they take from the pod.

`matchLabelKeys: [pod-template-hash]` means "pods with the same value of that label as mine". The
server writes the value into the selector once, as the pod is created.

Upstream: validateAffinity and validateTopologySpreadConstraints, in
pkg/apis/core/validation/validation.go; mutatePodAffinity, in pkg/registry/core/pod/strategy.go.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from kubeling.machinery import names
from kubeling.machinery.objects import Object, dig
from kubeling.registry.kinds.pod.node_selection import check_node_selector, check_node_selector_term
from kubeling.registry.validation.checks import Field, passes_once
from kubeling.registry.validation.metadata import check_label_selector

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_BETWEEN_PODS = ("podAffinity", "podAntiAffinity")
_OPERATOR_OF_KEYS = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}


def pod_terms(affinity: Field) -> Iterator[Field]:
    """All terms of pod affinity and anti-affinity, required or preferred."""
    for side in _BETWEEN_PODS:
        yield from affinity[side][REQUIRED]
        yield from (weighted["podAffinityTerm"] for weighted in affinity[side][PREFERRED])


@passes_once
def check_affinity(affinity: Field) -> None:
    check_node_selector(affinity["nodeAffinity"][REQUIRED])
    for weighted in affinity["nodeAffinity"][PREFERRED]:
        check_node_selector_term(weighted["preference"], value_rule=lambda _: ())
    for side in ("nodeAffinity", *_BETWEEN_PODS):
        for weighted in affinity[side][PREFERRED]:
            weighted["weight"].between(1, 100, "must be in the range 1-100")
    for term in pod_terms(affinity):
        check_label_selector(term["namespaceSelector"])
        for namespace in term["namespaces"].value or ():
            term["namespace"].holding(namespace).must_match(names.dns_label)
        _check_selection(term)
        term["topologyKey"].required("can not be empty").must_match(names.qualified_name)


def _check_selection(term: Field) -> None:
    selector = term["labelSelector"]
    check_label_selector(selector)
    for keys in (term[name] for name in _OPERATOR_OF_KEYS):
        if not selector:
            keys.absent("must not be specified when labelSelector is not set")
            continue
        for key in keys:
            key.must_match(names.qualified_name)
    # A pod's selector has gained one expression for each key by now. A second was there before.
    expressions = Counter(each["key"] for each in selector["matchExpressions"].value or ())
    last_of_each = {key.value: key for key in term.holding(term["matchLabelKeys"].value)}
    for key in last_of_each.values():
        if expressions[key.value] + (key.value in (selector["matchLabels"].value or ())) > 1:
            key.invalid("exists in both matchLabelKeys and labelSelector")
    mismatched = set(term["mismatchLabelKeys"].value or ())
    for key in term["matchLabelKeys"]:
        if key.value in mismatched:
            key.invalid("exists in both matchLabelKeys and mismatchLabelKeys")


@passes_once
def check_spread(constraints: Field) -> None:
    pairs = [(each["topologyKey"], each["whenUnsatisfiable"]) for each in constraints.value]
    last_use = {pair: index for index, pair in enumerate(pairs)}
    for index, constraint in enumerate(constraints):
        key, action = pairs[index]
        constraint["maxSkew"].positive("must be greater than zero")
        constraint["minDomains"].positive("must be greater than zero")
        constraint["topologyKey"].required("can not be empty")
        constraint["whenUnsatisfiable"].chosen_from("DoNotSchedule", "ScheduleAnyway")
        if last_use[key, action] != index:
            blamed = constraint["{topologyKey, whenUnsatisfiable}"]
            blamed.holding(f"{{{key}, {action}}}").duplicate()
        if constraint["minDomains"] and action != "DoNotSchedule":
            constraint["minDomains"].invalid(
                f"can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {action}"
            )
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            constraint[policy].chosen_from("Honor", "Ignore")
        _check_selection(constraint)


def with_label_keys_resolved(spec: Object, labels: Mapping[str, str]) -> Object:
    """Each selector gains an expression for the pod's own value of each key that it names."""
    for field in ("affinity", "topologySpreadConstraints"):
        if field in spec and (result := _resolved(spec[field], labels)) != spec[field]:
            spec = spec | {field: result}
    return spec


def _resolved(value: Object | list[Object], labels: Mapping[str, str]) -> Object | list[Object]:
    if isinstance(value, list):
        return [_resolved_term(item, labels) for item in value]
    return {
        name: _resolved(part, labels) if name != "nodeAffinity" else part
        for name, part in value.items()
    }


def _resolved_term(term: Object, labels: Mapping[str, str]) -> Object:
    if "podAffinityTerm" in term:
        return term | {"podAffinityTerm": _resolved_term(term["podAffinityTerm"], labels)}
    added = [
        {"key": key, "operator": operator, "values": [labels[key]]}
        for field, operator in _OPERATOR_OF_KEYS.items()
        for key in term.get(field, ())
        if key in labels
    ]
    if not added or "labelSelector" not in term:
        return term
    expressions = [*dig(term, "labelSelector", "matchExpressions", default=()), *added]
    return term | {"labelSelector": term["labelSelector"] | {"matchExpressions": expressions}}
