"""Administrators may do anything. Anybody may ask whether the server is well."""

from kubeling.model.users import MASTERS
from kubeling.registry.authorization.access import Access, Decision
from kubeling.registry.registry import Registry

_PUBLIC_PATHS = ("/healthz", "/livez", "/readyz", "/version", "/version/")


def decide(registry: Registry, access: Access) -> Decision:
    public = access.verb == "get" and not access.resource and access.path in _PUBLIC_PATHS
    return Decision(public or MASTERS in access.user.groups)


def authorize(registry: Registry, access: Access) -> None:
    """Raises Forbidden unless the access is allowed."""
    if not (decision := decide(registry, access)).allowed:
        raise access.refusal(decision.reason)
