"""The authorizer that follows bindings to the rules of their roles."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubeling.machinery.identities import account_user_name
from kubeling.machinery.objects import Object, name_of, namespace_of
from kubeling.machinery.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes, Decision
from kubeling.registry.auth.indexes import find
from kubeling.registry.rest.registry import Registry
from kubeling.rules.rbac import RBAC_GROUP, allows

_Holder = tuple[str, bool, str]
"""The namespace of a binding, whether the name is a group's, and the name."""


class Grants(NamedTuple):
    """What a user holds in one namespace, or everywhere if that is empty."""

    rules: list[Object]
    errors: list[str]
    """One for each binding to a role that does not exist."""


def grants_of(registry: Registry, user: User, namespace: str) -> Grants:
    grants = Grants([], [])
    for binding in _bindings(registry, _holders(user, namespace)):
        if role := role_of(registry, binding):
            grants.rules.extend(role["rules"] or ())
        elif (error := missing_role(binding)) not in grants.errors:
            grants.errors.append(error)
    return grants


def decide_by_roles(registry: Registry, access: AuthorizationAttributes) -> Decision:
    holders, wanted = _holders(access.user, access.namespace), access.permission
    errors = []
    for binding in _bindings(registry, holders):
        if (role := role_of(registry, binding)) is None:
            errors.append(missing_role(binding))
        elif any(allows(rule, wanted) for rule in role["rules"] or ()):
            return Decision(True, f"RBAC: allowed by {_described(binding, holders)}")
    return Decision(False, f"RBAC: {in_one_line(errors)}" if errors else "")


def role_of(registry: Registry, binding: Object) -> Object | None:
    reference = binding["roleRef"]
    if reference["kind"] == ROLES.kind:
        return registry.table(ROLES).get((namespace_of(binding), reference["name"]))
    return registry.table(CLUSTER_ROLES).get(("", reference["name"]))


def missing_role(binding: Object) -> str:
    reference = binding["roleRef"]
    return f'{reference["kind"].lower()}.{RBAC_GROUP} "{reference["name"]}" not found'


def in_one_line(errors: Sequence[str]) -> str:
    listed = ", ".join(distinct := dict.fromkeys(errors))
    return f"[{listed}]" if len(distinct) > 1 else listed


def _holders(user: User, namespace: str) -> list[_Holder]:
    names = [(False, user.name), *((True, group) for group in user.groups)]
    return [(scope, *name) for scope in dict.fromkeys(("", namespace)) for name in names]


def _bindings(registry: Registry, holders: list[_Holder]) -> Iterator[Object]:
    for resource in (CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS):
        yield from find(registry.table(resource), _by_subject, *holders)


def _by_subject(binding: Object) -> list[_Holder]:
    scope = namespace_of(binding)
    return [
        (scope, False, account_user_name(subject.get("namespace", scope), subject["name"]))
        if subject["kind"] == "ServiceAccount"
        else (scope, subject["kind"] == "Group", subject["name"])
        for subject in binding.get("subjects", ())
    ]


def _described(binding: Object, holders: list[_Holder]) -> str:
    scope, role = namespace_of(binding), binding["roleRef"]
    position = next(i for i, holder in enumerate(_by_subject(binding)) if holder in holders)
    subject = binding["subjects"][position]
    who = subject["name"]
    if subject["kind"] == "ServiceAccount":
        who += f"/{subject.get('namespace', scope)}"
    name = f"{name_of(binding)}/{scope}" if scope else name_of(binding)
    return (
        f'{binding["kind"]} "{name}" of {role["kind"]} "{role["name"]}" '
        f'to {subject["kind"]} "{who}"'
    )
