"""Whether a webhook or a policy wants a request, and in which version.

Its rules name operations, groups, versions and resources, and two selectors narrow that down by the
labels of the object and of its namespace.

A rule for `autoscaling/v2` could be dodged by writing the same object as `autoscaling/v1`. So
unless `matchPolicy` is `Exact`, a rule matches every version of what it names, and the request is
converted to the version of the rule. Likewise an object selector matches the old object too, so
that taking a label off does not escape it.

Upstream: `Matcher`, in each of
staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules,
staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/object and
staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/namespace.
"""

from collections.abc import Sequence

from kubeling.machinery import errors
from kubeling.machinery.objects import EMPTY, Object, dig, labels_of
from kubeling.machinery.resources import NAMESPACES
from kubeling.machinery.selectors import selector_from
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.rest.registry import Registry

_EVERYTHING: Sequence[Object] = (
    {name: ["*"] for name in ("operations", "apiGroups", "apiVersions")}
    | {"resources": ["*/*"], "scope": "*"},
)


def matched_kind(
    registry: Registry, attributes: AdmissionAttributes, criteria: Object, rules: Sequence[Object]
) -> Kind | None:
    """The version in which `rules` want the request, or None if it is not wanted.

    `criteria` is the webhook or the MatchResources that holds the rules.
    """

    def named_by(rules: Sequence[Object]) -> Kind | None:
        rules = [rule for rule in rules if _fits_request(rule, attributes)]
        return _version_named(registry, attributes.request, rules, criteria["matchPolicy"])

    if named_by(criteria.get("excludeResourceRules", ())) or not (kind := named_by(rules)):
        return None
    if not _object_is_selected(attributes, criteria["objectSelector"]):
        return None
    return kind if _in_namespace(registry, attributes, criteria) else None


def binding_matches(registry: Registry, attributes: AdmissionAttributes, binding: Object) -> bool:
    """A binding can only narrow what its policy matches. What it leaves out narrows nothing."""
    criteria = binding["spec"].get("matchResources")
    rules = dig(criteria, "resourceRules", default=_EVERYTHING)
    return not criteria or bool(matched_kind(registry, attributes, criteria, rules))


def _version_named(
    registry: Registry, request: Request, rules: Sequence[Object], match_policy: str
) -> Kind | None:
    if any(_fits_kind(rule, request.kind, request.subresource) for rule in rules):
        return request.kind
    if not rules or match_policy == "Exact":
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


def _fits_request(rule: Object, attributes: AdmissionAttributes) -> bool:
    request = attributes.request
    scope = "Namespaced" if request.resource.namespaced else "Cluster"
    if "resourceNames" in rule and request.name not in rule["resourceNames"]:
        return False
    return rule["scope"] in ("*", scope) and _lists(rule["operations"], attributes.operation)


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


def _object_is_selected(attributes: AdmissionAttributes, selector: Object) -> bool:
    return not selector or any(
        selector_from(selector).matches(labels_of(obj))
        for obj in (attributes.obj, attributes.old)
        if obj and "metadata" in obj
    )


def _in_namespace(registry: Registry, attributes: AdmissionAttributes, criteria: Object) -> bool:
    """Whether the namespace selector matches. A Namespace is judged by its own, new labels."""
    request, selector = attributes.request, criteria["namespaceSelector"]
    is_namespace = request.resource == NAMESPACES
    if not selector or not (request.namespace or is_namespace):
        return True
    name = request.name if is_namespace else request.namespace
    namespace = registry.table(NAMESPACES).get(("", name))
    if is_namespace and attributes.obj and not request.subresource:
        namespace = attributes.obj
    if namespace is None:
        raise errors.not_found(NAMESPACES, name)
    return selector_from(selector).matches(dig(namespace, "metadata", "labels", default=EMPTY))
