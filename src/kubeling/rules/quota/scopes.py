"""Which objects a quota covers, and what it charges for one.

A quota with the scope `BestEffort` counts only such pods. One with several scopes counts the
objects that are in all of them.

Upstream: `podMatchesScopeFunc`, in pkg/quota/v1/evaluator/core/pods.go.
"""

from collections.abc import Iterator

from kubeling.machinery.objects import EMPTY, Object, dig
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, PODS, Resource
from kubeling.machinery.selectors import Requirement
from kubeling.rules.pods import Amounts, qos_class
from kubeling.rules.quota.usage import limited_names, usage_of
from kubeling.rules.volumes import attributes_classes_of


def charge(quota: Object, resource: Resource, obj: Object | None, now: float) -> Amounts:
    """What an object uses of the things that this quota limits."""
    if obj is None or not covers(quota, resource, obj):
        return {}
    limited = limited_names(quota["status"].get("hard", ()), resource)
    return {name: used for name, used in usage_of(resource, obj, now).items() if name in limited}


def covers(quota: Object, resource: Resource, obj: Object) -> bool:
    return all(is_in_scope(term, resource, obj) for term in scopes_of(quota))


def scopes_of(quota: Object) -> list[Object]:
    """Its `scopes` and its `scopeSelector`, all in the form of the latter's terms."""
    spec = quota["spec"]
    terms = [{"scopeName": scope, "operator": "Exists"} for scope in spec.get("scopes", ())]
    terms += dig(spec, "scopeSelector", "matchExpressions", default=())
    return terms


def is_in_scope(term: Object, resource: Resource, obj: Object) -> bool:
    scope = term["scopeName"]
    if scope == "VolumeAttributesClass":
        return resource == PERSISTENT_VOLUME_CLAIMS and _selects(term, attributes_classes_of(obj))
    if resource != PODS:
        return False
    spec = obj["spec"]
    match scope:
        case "Terminating" | "NotTerminating":
            return ("activeDeadlineSeconds" in spec) is (scope == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return (qos_class(spec) == "BestEffort") is (scope == "BestEffort")
        case "PriorityClass":
            names = [spec["priorityClassName"]] if "priorityClassName" in spec else []
            return _selects(term, names)
    # The one scope that is left is CrossNamespacePodAffinity.
    return any("namespaces" in t or "namespaceSelector" in t for t in _pod_affinity_terms(spec))


def _selects(term: Object, names: list[str]) -> bool:
    requirement = Requirement("name", term["operator"], tuple(term.get("values", ())))
    return any(map(requirement.matches, [{"name": name} for name in names] or [{}]))


def _pod_affinity_terms(spec: Object) -> Iterator[Object]:
    for field in ("podAffinity", "podAntiAffinity"):
        rules = dig(spec, "affinity", field, default=EMPTY)
        yield from rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for weighted in rules.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            yield weighted["podAffinityTerm"]
