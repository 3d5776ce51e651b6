"""Nobody grants a permission that they do not hold.

The right to create RoleBindings would otherwise be the right to everything: its holder could bind
themselves to `cluster-admin`. So each permission in a role that is written or bound must be one
that the writer already has. The verb `escalate` on roles, or `bind` on the role in question, lifts
that rule.

An `aggregationRule` is a way round it, since a controller later fills the role with the rules of
other roles. So to write such a role takes every permission there is.

Upstream: `ConfirmNoEscalation`, in pkg/registry/rbac/validation.
Differs: a role with more than 50,000 permissions always takes `escalate` or `bind`.
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from kubeling.machinery import errors
from kubeling.machinery.field_errors import shown
from kubeling.machinery.identities import go_list
from kubeling.machinery.objects import Object, same, with_metadata
from kubeling.machinery.resources import CLUSTER_ROLES, ROLES
from kubeling.machinery.users import MASTERS
from kubeling.registry.auth.authorizer import is_allowed
from kubeling.registry.auth.default_roles import default_rules
from kubeling.registry.auth.rbac import grants_of, role_of
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry
from kubeling.rules.rbac import RBAC_GROUP, Permission, count_permissions, lacking

_MOST_PERMISSIONS = 50_000
"""A rule multiplies its lists, so a small body could otherwise hold up the server for hours."""
_BOOKKEEPING = dict.fromkeys(("ownerReferences", "finalizers", "managedFields"))


@asynccontextmanager
async def without_escalation(
    registry: Registry, request: Request, new: Object | None, old: Object | None
) -> AsyncIterator[Object | None]:
    """Runs after mutating admission and before validation, so the object may yet be invalid."""
    is_exempt = MASTERS in request.user.groups
    if new and not is_exempt and not (old and _changes_only_bookkeeping(new, old)):
        if "roleRef" in new:
            _check_binding(registry, request, new)
        else:
            _check_role(registry, request, new, old)
    yield new


def _check_role(registry: Registry, request: Request, role: Object, old: Object | None) -> None:
    # The URL of a creation has no name, so a right that names roles does not extend to it.
    if _may(registry, request, "escalate", request.resource.plural, request.name if old else ""):
        return
    granting = [rule for rule in role["rules"] or () if rule["verbs"]]
    why = _shortfall(registry, request, granting)
    aggregates = "aggregationRule" in role or (old and "aggregationRule" in old)
    if not why and aggregates and _shortfall(registry, request, default_rules("cluster-admin")):
        why = "must have cluster-admin privileges to use the aggregationRule"
    if why:
        raise errors.forbidden(request.resource, request.name, why)


def _check_binding(registry: Registry, request: Request, binding: Object) -> None:
    kind, name = binding["roleRef"]["kind"], binding["roleRef"]["name"]
    roles = ROLES if kind == ROLES.kind else CLUSTER_ROLES
    if _may(registry, request, "bind", roles.plural, name):
        return
    role = role_of(registry, binding)
    if role is None:
        raise errors.not_found(request.resource, name)  # Kubernetes too names the role
    if why := _shortfall(registry, request, role["rules"] or ()):
        raise errors.forbidden(request.resource, request.name, why)


def _may(registry: Registry, request: Request, verb: str, plural: str, name: str) -> bool:
    target = {"group": RBAC_GROUP, "resource": plural, "namespace": request.namespace}
    return is_allowed(registry, request.user, verb, name=name, **target)


def _shortfall(registry: Registry, request: Request, rules: Sequence[Object]) -> str:
    """Says which of these rules the user does not hold. Empty if the user holds them all."""
    if sum(map(count_permissions, rules)) > _MOST_PERMISSIONS:
        return (
            f"the role grants more than {_MOST_PERMISSIONS} permissions, which are too many to "
            "compare with the user's own; it takes the right to `escalate` or `bind`"
        )
    user = request.user
    held, unresolved = grants_of(registry, user, request.namespace)
    if not (beyond := list(lacking(held, rules))):
        return ""
    who = f"user {shown(user.name)} (groups={go_list(user.groups)})"
    why = f"is attempting to grant RBAC permissions not currently held:\n{_described(beyond)}"
    unknown = f"; resolution errors: [{' '.join(unresolved)}]" if unresolved else ""
    return f"{who} {why}{unknown}"


def _changes_only_bookkeeping(obj: Object, old: Object) -> bool:
    """The garbage collector must be able to release a role whose rights it does not have."""
    return same(with_metadata(obj, **_BOOKKEEPING), with_metadata(old, **_BOOKKEEPING))


def _described(permissions: Iterable[Permission]) -> str:
    lines = set()
    verbs: dict[str, list[str]] = {}
    for verb, group, resource, name, path in permissions:
        if path is not None:
            lines.add(f"{{NonResourceURLs:{go_list([path])}, Verbs:{go_list([verb])}}}")
            continue
        named = "" if name is None else f"ResourceNames:{go_list([name])}, "
        target = f"APIGroups:{go_list([group])}, Resources:{go_list([resource])}, {named}"
        verbs.setdefault(target, []).append(verb)
    lines.update(f"{{{target}Verbs:{go_list(each)}}}" for target, each in verbs.items())
    return "\n".join(sorted(lines))
