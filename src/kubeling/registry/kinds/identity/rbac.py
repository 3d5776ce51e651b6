"""Role and ClusterRole, which list what is allowed, and the bindings that grant them to users.

A binding's `roleRef` cannot change: whoever may edit its subjects must not be able to swap the
role. Names are nearly free, as in `system:kube-scheduler`.

Upstream: pkg/apis/rbac/validation/validation.go.
"""

from functools import partial

from kubeling.machinery import names
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES
from kubeling.registry.kinds.identity.escalation import without_escalation
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.special_kinds import ClaimingKind
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_label_selector
from kubeling.rules.rbac import RBAC_GROUP

_USER_OR_GROUP = ("User", "Group")


def _check_rules(role: Field, *, namespaced: bool) -> None:
    for rule in role["rules"]:
        rule["verbs"].required("verbs must contain at least one value")
        if urls := rule["nonResourceURLs"]:
            if namespaced:
                urls.invalid("namespaced rules cannot apply to non-resource URLs")
            if rule["apiGroups"] or rule["resources"] or rule["resourceNames"]:
                urls.invalid("rules cannot apply to both regular resources and non-resource URLs")
        else:
            rule["apiGroups"].required("resource rules must supply at least one api group")
            rule["resources"].required("resource rules must supply at least one resource")


def _validate_cluster_role(role: Field) -> None:
    _check_rules(role, namespaced=False)
    if aggregation := role["aggregationRule"]:
        for selector in aggregation["clusterRoleSelectors"].required(
            "at least one clusterRoleSelector required if aggregationRule is non-nil"
        ):
            before = len(role.found)
            check_label_selector(selector)
            if len(role.found) > before:
                selector.invalid("invalid label selector.")


def _check_binding(binding: Field, *, namespaced: bool) -> None:
    reference = binding["roleRef"]
    reference["apiGroup"].chosen_from(RBAC_GROUP)
    kinds = ("Role", "ClusterRole") if namespaced else ("ClusterRole",)
    reference["kind"].chosen_from(*kinds)
    reference["name"].required().matches(names.path_segment)
    for subject in binding["subjects"]:
        name = subject["name"].required()
        if subject["kind"].value == "ServiceAccount":
            name.matches(names.dns_subdomain)
            subject["apiGroup"].one_of("")
            if not namespaced:
                subject["namespace"].required()
        elif subject["kind"].value in _USER_OR_GROUP:
            subject["apiGroup"].chosen_from(RBAC_GROUP)
        else:
            subject["kind"].unsupported("ServiceAccount", *_USER_OR_GROUP)
    if reference.changed:
        in_go = {"APIGroup": "apiGroup", "Kind": "kind", "Name": "name"}
        shown = {name: reference.value[field] for name, field in in_go.items()}
        reference.holding(shown).invalid("cannot change roleRef")


def _default_subject(subject: Object) -> Object:
    return filled(subject, apiGroup=RBAC_GROUP) if subject["kind"] in _USER_OR_GROUP else subject


def _default_reference(reference: Object) -> Object:
    return reference if reference["apiGroup"] else reference | {"apiGroup": RBAC_GROUP}


def _subjects(kind: str, binding: Object, _: float) -> str:
    return ", ".join(
        f"{each.get('namespace', '')}/{each['name']}" if kind == "ServiceAccount" else each["name"]
        for each in binding.get("subjects", ())
        if each["kind"] == kind
    )


_ROLE_COLUMNS = (NAME, Column("Created At", value_at("metadata.creationTimestamp"), type="date"))
_BINDING_COLUMNS = (
    NAME,
    Column("Role", lambda binding, _: "{kind}/{name}".format_map(binding["roleRef"])),
    AGE,
    *(
        Column(f"{kind}s", partial(_subjects, kind), wide=True)
        for kind in (*_USER_OR_GROUP, "ServiceAccount")
    ),
)
_kind = partial(
    ClaimingKind, name_rule=names.path_segment, creates_on_update=True, claims=without_escalation
)
_binding_kind = partial(
    _kind,
    defaults={"rbac.v1.Subject": _default_subject, "rbac.v1.RoleRef": _default_reference},
    columns=_BINDING_COLUMNS,
)

CLUSTER_ROLE = _kind(CLUSTER_ROLES, validate=_validate_cluster_role, columns=_ROLE_COLUMNS)
ROLE = _kind(ROLES, validate=partial(_check_rules, namespaced=True), columns=_ROLE_COLUMNS)
CLUSTER_ROLE_BINDING = _binding_kind(
    CLUSTER_ROLE_BINDINGS, validate=partial(_check_binding, namespaced=False)
)
ROLE_BINDING = _binding_kind(ROLE_BINDINGS, validate=partial(_check_binding, namespaced=True))
