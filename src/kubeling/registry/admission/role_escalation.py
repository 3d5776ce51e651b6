"""Nobody grants what they do not hold, unless they may `escalate` roles or `bind` this one."""

from collections.abc import Iterable, Sequence

from kubeling.machinery import errors
from kubeling.machinery.field_errors import shown
from kubeling.machinery.identities import go_list
from kubeling.machinery.objects import Object, same, with_metadata
from kubeling.machinery.resources import CLUSTER_ROLES, ROLES
from kubeling.machinery.users import MASTERS
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import decide
from kubeling.registry.auth.default_roles import default_rules
from kubeling.registry.auth.rbac import grants_of, role_of
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.rules.rbac import RBAC_GROUP, Permission, count_permissions, lacking

_MOST_PERMISSIONS = 50_000
"""A rule multiplies its lists, so a small body could otherwise hold up the server for hours."""
_BOOKKEEPING = dict.fromkeys(("ownerReferences", "finalizers", "managedFields"))


class RoleEscalation(AdmissionPlugin):
    def applies(self, request: Request) -> bool:
        return MASTERS not in request.user.groups

    async def validate(self, attempt: AdmissionAttributes) -> None:
        obj, old = attempt.obj, attempt.old
        if obj is None or (old and _only_collected(obj, old)):
            return
        if "roleRef" in obj:
            self._check_binding(attempt.request, obj)
        else:
            self._check_role(attempt.request, obj, old)

    def _check_role(self, request: Request, role: Object, old: Object | None) -> None:
        # The URL of a creation has no name, so a right that names roles does not extend to it.
        if self._may(request, "escalate", request.resource.plural, request.name if old else ""):
            return
        why = self._shortfall(request, role["rules"] or ())
        aggregates = "aggregationRule" in role or (old and "aggregationRule" in old)
        if not why and aggregates and self._shortfall(request, default_rules("cluster-admin")):
            why = "must have cluster-admin privileges to use the aggregationRule"
        if why:
            raise errors.forbidden(request.resource, request.name, why)

    def _check_binding(self, request: Request, binding: Object) -> None:
        kind, name = binding["roleRef"]["kind"], binding["roleRef"]["name"]
        roles = ROLES if kind == ROLES.kind else CLUSTER_ROLES
        if self._may(request, "bind", roles.plural, name):
            return
        role = role_of(self.registry, binding)
        if role is None:
            raise errors.not_found(request.resource, name)  # Kubernetes' own mix of the two
        if why := self._shortfall(request, role["rules"] or ()):
            raise errors.forbidden(request.resource, request.name, why)

    def _may(self, request: Request, verb: str, plural: str, name: str) -> bool:
        access = AuthorizationAttributes(
            request.user,
            verb,
            group=RBAC_GROUP,
            resource=plural,
            namespace=request.namespace,
            name=name,
        )
        return decide(self.registry, access).allowed

    def _shortfall(self, request: Request, rules: Sequence[Object]) -> str:
        if sum(map(count_permissions, rules)) > _MOST_PERMISSIONS:
            return (
                f"the role grants more than {_MOST_PERMISSIONS} permissions, which are too many to "
                "compare with the user's own; it takes the right to `escalate` or `bind`"
            )
        user = request.user
        held, unresolved = grants_of(self.registry, user, request.namespace)
        if not (beyond := list(lacking(held, rules))):
            return ""
        return (
            f"user {shown(user.name)} (groups={go_list(user.groups)}) is attempting to grant RBAC "
            f"permissions not currently held:\n{_described(beyond)}"
        ) + (f"; resolution errors: [{' '.join(unresolved)}]" if unresolved else "")


def _only_collected(obj: Object, old: Object) -> bool:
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
