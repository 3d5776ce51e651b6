"""The RBAC authorizer: follows a user's bindings to the rules of their roles.

A role is a list of rules, and a binding gives a role to users, groups or ServiceAccounts. A
ClusterRoleBinding counts everywhere. A RoleBinding counts in its own namespace, even if its role is
a ClusterRole. The first rule that matches allows the request; `rules/rbac.py` does the matching.

A binding may name a role that does not exist yet. That is no error, but a refusal mentions it,
since it is the likely cause.

Upstream: `RBACAuthorizer`, in plugin/pkg/auth/authorizer/rbac.
Differs: bindings are found through an index by subject. Kubernetes goes through all that are in
scope.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kubeling.machinery.errors import aggregate
from kubeling.machinery.identities import account_user_name
from kubeling.machinery.objects import Object, name_of, namespace_of
from kubeling.machinery.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes, Decision
from kubeling.registry.auth.indexes import find
from kubeling.registry.rest.registry import Registry
from kubeling.rules.rbac import RBAC_GROUP, allows

_Subject = tuple[str, bool, str]
"""A key of the index: the binding's namespace, whether the subject is a group, and its name."""


class Grants(NamedTuple):
    """What a user holds in one namespace, or everywhere if that is empty."""

    rules: list[Object]
    errors: list[str]
    """One for each binding to a role that does not exist."""


def grants_of(registry: Registry, user: User, namespace: str) -> Grants:
    grants = Grants([], [])
    for binding in _bindings(registry, _subjects_of(user, namespace)):
        if role := role_of(registry, binding):
            grants.rules.extend(role["rules"] or ())
        elif (error := _missing_role(binding)) not in grants.errors:
            grants.errors.append(error)
    return grants


def decide_by_roles(registry: Registry, attributes: AuthorizationAttributes) -> Decision:
    subjects, wanted = _subjects_of(attributes.user, attributes.namespace), attributes.permission
    errors = []
    for binding in _bindings(registry, subjects):
        if (role := role_of(registry, binding)) is None:
            errors.append(_missing_role(binding))
        elif any(allows(rule, wanted) for rule in role["rules"] or ()):
            return Decision(True, f"RBAC: allowed by {_described(binding, subjects)}")
    return Decision(False, f"RBAC: {aggregate(errors)}" if errors else "")


def role_of(registry: Registry, binding: Object) -> Object | None:
    """The role that the binding refers to, if it exists."""
    reference = binding["roleRef"]
    if reference["kind"] == ROLES.kind:
        return registry.table(ROLES).get((namespace_of(binding), reference["name"]))
    return registry.table(CLUSTER_ROLES).get(("", reference["name"]))


def _missing_role(binding: Object) -> str:
    reference = binding["roleRef"]
    return f'{reference["kind"].lower()}.{RBAC_GROUP} "{reference["name"]}" not found'


def _subjects_of(user: User, namespace: str) -> list[_Subject]:
    names = [(False, user.name), *((True, group) for group in user.groups)]
    return [(scope, *name) for scope in dict.fromkeys(("", namespace)) for name in names]


def _bindings(registry: Registry, subjects: list[_Subject]) -> Iterator[Object]:
    for resource in (CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS):
        yield from find(registry.table(resource), _by_subject, *subjects)


def _by_subject(binding: Object) -> list[_Subject]:
    scope = namespace_of(binding)
    return [
        (scope, False, account_user_name(subject.get("namespace", scope), subject["name"]))
        if subject["kind"] == "ServiceAccount"
        else (scope, subject["kind"] == "Group", subject["name"])
        for subject in binding.get("subjects", ())
    ]


def _described(binding: Object, subjects: list[_Subject]) -> str:
    """Names the binding, its role and the subject that matched, for the reason of a decision."""
    scope, role = namespace_of(binding), binding["roleRef"]
    position = next(i for i, each in enumerate(_by_subject(binding)) if each in subjects)
    subject = binding["subjects"][position]
    who = subject["name"]
    if subject["kind"] == "ServiceAccount":
        who += f"/{subject.get('namespace', scope)}"
    name = f"{name_of(binding)}/{scope}" if scope else name_of(binding)
    return (
        f'{binding["kind"]} "{name}" of {role["kind"]} "{role["name"]}" '
        f'to {subject["kind"]} "{who}"'
    )
