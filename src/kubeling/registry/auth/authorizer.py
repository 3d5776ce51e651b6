"""Administrators may do anything. For others, the Node authorizer and then RBAC may allow."""

from kubeling.machinery.identities import node_name_of
from kubeling.machinery.users import MASTERS, User
from kubeling.registry.auth.attributes import AuthorizationAttributes, Decision
from kubeling.registry.auth.rbac import decide_by_roles
from kubeling.registry.rest.registry import Registry

_PRIVILEGED = Decision(True)


def decide(registry: Registry, access: AuthorizationAttributes) -> Decision:
    if MASTERS in access.user.groups:
        return _PRIVILEGED
    if (node := node_name_of(access.user)) is None:
        return decide_by_roles(registry, access)
    from kubeling.registry.auth.node_authorizer import decide_for_node

    if (first := decide_for_node(registry, node, access)).allowed:
        return first
    if (second := decide_by_roles(registry, access)).allowed:
        return second
    return Decision(False, "\n".join(filter(None, (first.reason, second.reason))))


def is_allowed(registry: Registry, user: User, verb: str, **target: str) -> bool:
    """`target` holds further fields of `AuthorizationAttributes`, such as `resource`."""
    return decide(registry, AuthorizationAttributes(user, verb, **target)).allowed


def authorize(registry: Registry, access: AuthorizationAttributes) -> None:
    """Raises Forbidden unless the access is allowed."""
    if not (decision := decide(registry, access)).allowed:
        raise access.refusal(decision.reason)
