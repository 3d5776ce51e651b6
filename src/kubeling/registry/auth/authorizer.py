"""Asks the authorizers in turn, until one allows the request.

A member of `system:masters` may do anything, whatever the roles say, so an administrator cannot be
locked out. A node is asked about by the Node authorizer first. Then, for everybody, RBAC decides.
If nobody allows the request, their reasons go into the refusal.

Upstream: `NewPrivilegedGroups`, in
staging/src/k8s.io/apiserver/pkg/authorization/authorizerfactory, and `New`, in
staging/src/k8s.io/apiserver/pkg/authorization/union.
"""

from kubeling.machinery.identities import node_name_of
from kubeling.machinery.users import MASTERS, User
from kubeling.registry.auth.attributes import AuthorizationAttributes, Decision
from kubeling.registry.auth.rbac import decide_by_roles
from kubeling.registry.rest.registry import Registry

_PRIVILEGED = Decision(True)


def decide(registry: Registry, attributes: AuthorizationAttributes) -> Decision:
    if MASTERS in attributes.user.groups:
        return _PRIVILEGED
    if (node := node_name_of(attributes.user)) is None:
        return decide_by_roles(registry, attributes)
    from kubeling.registry.auth.node_authorizer import decide_for_node

    if (first := decide_for_node(registry, node, attributes)).allowed:
        return first
    if (second := decide_by_roles(registry, attributes)).allowed:
        return second
    return Decision(False, "\n".join(filter(None, (first.reason, second.reason))))


def is_allowed(registry: Registry, user: User, verb: str, **target: str) -> bool:
    """`target` holds further fields of `AuthorizationAttributes`, such as `resource`."""
    return decide(registry, AuthorizationAttributes(user, verb, **target)).allowed


def authorize(registry: Registry, attributes: AuthorizationAttributes) -> None:
    """Raises Forbidden unless the request is allowed."""
    if not (decision := decide(registry, attributes)).allowed:
        raise attributes.refusal(decision.reason)
