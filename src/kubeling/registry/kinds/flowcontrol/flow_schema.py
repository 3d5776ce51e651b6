"""FlowSchema: says which requests, by user and resource, belong to a priority level.

Of those that match, the lowest `matchingPrecedence` wins. Only `exempt` may have 1, and neither it
nor `catch-all` can be changed, so administrators cannot be locked out and every request has a
level.

Upstream: pkg/registry/flowcontrol/flowschema/strategy.go;
pkg/apis/flowcontrol/validation/validation.go.
"""

from collections.abc import Sequence

from kubeling.machinery import names
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import Object, text_at
from kubeling.machinery.resources import FLOW_SCHEMAS
from kubeling.registry.kinds.flowcontrol import initial
from kubeling.registry.kinds.flowcontrol.status import STATUS_VIEW
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind
from kubeling.registry.validation.checks import Field, check_lone_wildcard

_SUBJECTS = {"Group": "group", "ServiceAccount": "serviceAccount", "User": "user"}
_VERBS = (
    "create",
    "delete",
    "deletecollection",
    "get",
    "list",
    "patch",
    "proxy",
    "update",
    "watch",
)


def _default_spec(spec: Object) -> Object:
    return spec if spec["matchingPrecedence"] else spec | {"matchingPrecedence": 1000}


def _validate(schema: Field) -> None:
    spec, name = schema["spec"], schema["metadata"]["name"].value
    precedence = spec["matchingPrecedence"].positive("must be a positive value")
    precedence.at_most(10000, "must not be greater than 10000")
    if precedence.value == 1 and name != "exempt":
        precedence.invalid("only the schema named 'exempt' may have matchingPrecedence 1")
    spec["distinguisherMethod"]["type"].chosen_from("ByNamespace", "ByUser")
    level = spec["priorityLevelConfiguration"]["name"]
    level.required("must reference a priority level").matches(names.dns_subdomain)
    for rule in spec["rules"]:
        _check_rule(rule)
    if name in initial.MANDATORY and spec.value != initial.flow_schemas()[name]:
        spec.invalid(f"spec of '{name}' must equal the fixed value")


def _check_rule(rule: Field) -> None:
    for subject in rule["subjects"].required("subjects must contain at least one value"):
        _check_subject(subject)
    if not rule["resourceRules"] and not rule["nonResourceRules"]:
        rule.missing("at least one of resourceRules and nonResourceRules has to be non-empty")
    for resources in rule["resourceRules"]:
        _check_resource_rule(resources)
    for paths in rule["nonResourceRules"]:
        _check_verbs(paths["verbs"])
        urls = paths["nonResourceURLs"].required("nonResourceURLs must contain at least one value")
        if not check_lone_wildcard(urls, "non-resource URLs"):
            for url in urls:
                url.must_match(_url_path)


def _check_subject(subject: Field) -> None:
    kind = subject["kind"].value
    if kind not in _SUBJECTS:
        subject["kind"].unsupported(*_SUBJECTS)
        return
    for other, field in _SUBJECTS.items():
        if other != kind:
            subject[field].absent(f"{field} is forbidden when subject kind is not '{other}'")
    who = subject[_SUBJECTS[kind]]
    if not who.required(f"{_SUBJECTS[kind]} is required when subject kind is '{kind}'"):
        return
    who["name"].required()
    if kind == "ServiceAccount":
        if who["name"].value != "*":
            who["name"].matches(names.dns_subdomain)
        namespace = who["namespace"].required("must specify namespace for service account")
        namespace.matches(names.dns_label)


def _check_verbs(verbs: Field) -> None:
    verbs.required("verbs must contain at least one value")
    if not check_lone_wildcard(verbs, "verbs") and set(verbs.value or ()) - set(_VERBS):
        verbs.unsupported(*_VERBS)


def _check_resource_rule(rule: Field) -> None:
    _check_verbs(rule["verbs"])
    groups, resources, namespaces = rule["apiGroups"], rule["resources"], rule["namespaces"]
    groups.required("resource rules must supply at least one api group")
    check_lone_wildcard(groups, "api groups")
    resources.required("resource rules must supply at least one resource")
    check_lone_wildcard(resources, "resources")
    if not rule["clusterScope"]:
        namespaces.required(
            "resource rules that are not cluster scoped must supply at least one namespace"
        )
    if not check_lone_wildcard(namespaces, "namespaces"):
        for namespace in namespaces:
            for why in names.dns_label(namespace.value):
                namespace.invalid(
                    f"each member of this list must be '*' or a DNS-1123 label; {why}"
                )


def _url_path(path: str) -> Sequence[str]:
    complaints = {
        "must not be empty": not path,
        "must start with slash": not path.startswith("/"),
        "must not contain white-space": " " in path,
        "must not contain double slash": "//" in path,
        "wildcard can only do suffix matching": "*" in path.removesuffix("/*"),
    }
    return [complaint for complaint, found in complaints.items() if found][:1]


def _level_is_missing(schema: Object, _: float) -> str:
    condition = find_condition(conditions_of(schema), "Dangling")
    return text_at(condition, "status") if condition else "?"


FLOW_SCHEMA = Kind(
    FLOW_SCHEMAS,
    defaults={"flowcontrol.v1.FlowSchemaSpec": _default_spec},
    validate=_validate,
    generation=("spec",),
    subresources=[STATUS_VIEW],
    columns=[
        NAME,
        Column("PriorityLevel", value_at("spec.priorityLevelConfiguration.name")),
        Column("MatchingPrecedence", value_at("spec.matchingPrecedence")),
        Column("DistinguisherMethod", value_at("spec.distinguisherMethod.type", "<none>")),
        AGE,
        Column("MissingPL", _level_is_missing),
    ],
)
