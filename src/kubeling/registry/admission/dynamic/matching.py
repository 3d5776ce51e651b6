"""Whether a webhook or a policy wants a request, and in which version."""

from collections.abc import Sequence

from kubeling.machinery import errors
from kubeling.machinery.objects import EMPTY, Object, dig, labels_of
from kubeling.machinery.resources import NAMESPACES
from kubeling.machinery.selectors import selector_from
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Kind
from kubeling.registry.rest.registry import Registry

EVERYTHING: Sequence[Object] = (
    {name: ["*"] for name in ("operations", "apiGroups", "apiVersions")}
    | {"resources": ["*/*"], "scope": "*"},
)


def matched_kind(
    registry: Registry, attempt: AdmissionAttributes, criteria: Object, rules: Sequence[Object]
) -> Kind | None:
    """`criteria` is a webhook or a MatchResources. Returns the version that its rules ask for."""
    if _named_by(registry, attempt, criteria, criteria.get("excludeResourceRules", ())):
        return None
    kind = _named_by(registry, attempt, criteria, rules)
    selected = kind and _object_is_selected(attempt, criteria["objectSelector"])
    if selected and _namespace_is_selected(registry, attempt, criteria["namespaceSelector"]):
        return kind
    return None


def _named_by(
    registry: Registry, attempt: AdmissionAttributes, criteria: Object, rules: Sequence[Object]
) -> Kind | None:
    request = attempt.request
    rules = [rule for rule in rules if _fits_attempt(rule, attempt)]
    if any(_fits_kind(rule, request.kind, request.subresource) for rule in rules):
        return request.kind
    if not rules or criteria["matchPolicy"] == "Exact":
        return None
    equivalents = [
        kind
        for kind in registry.kinds
        if kind.table == request.kind.table
        and (not request.subresource or request.subresource in kind.subresource)
    ]
    fitting = (k for rule in rules for k in equivalents if _fits_kind(rule, k, request.subresource))
    return next(fitting, None)


def _lists(values: Sequence[str], wanted: str) -> bool:
    return wanted in values or "*" in values


def _fits_attempt(rule: Object, attempt: AdmissionAttributes) -> bool:
    request = attempt.request
    scope = "Namespaced" if request.resource.namespaced else "Cluster"
    named = request.name in rule.get("resourceNames", [request.name])
    return named and rule["scope"] in ("*", scope) and _lists(rule["operations"], attempt.operation)


def _fits_kind(rule: Object, kind: Kind, subresource: str) -> bool:
    resource = kind.resource
    return (
        _lists(rule["apiGroups"], resource.group)
        and _lists(rule["apiVersions"], resource.version)
        and any(
            plural in ("*", resource.plural) and below in ("*", subresource)
            for plural, _, below in (entry.partition("/") for entry in rule["resources"])
        )
    )


def _object_is_selected(attempt: AdmissionAttributes, selector: Object) -> bool:
    return not selector or any(
        selector_from(selector).matches(labels_of(obj))
        for obj in (attempt.obj, attempt.old)
        if obj and "metadata" in obj
    )


def _namespace_is_selected(
    registry: Registry, attempt: AdmissionAttributes, selector: Object
) -> bool:
    request = attempt.request
    is_namespace = request.resource == NAMESPACES
    if not selector or not (request.namespace or is_namespace):
        return True
    name = request.name if is_namespace else request.namespace
    namespace = registry.table(NAMESPACES).get(("", name))
    if is_namespace and attempt.obj and not request.subresource:
        namespace = attempt.obj
    if namespace is None:
        raise errors.not_found(NAMESPACES, name)
    return selector_from(selector).matches(dig(namespace, "metadata", "labels", default=EMPTY))
