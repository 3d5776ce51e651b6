"""Administrators may do anything. Anybody may ask whether the server is well."""

from kubeling.model.users import MASTERS
from kubeling.registry.authorization.access import Access
from kubeling.registry.registry import Registry

_PUBLIC_PATHS = ("/healthz", "/livez", "/readyz", "/version", "/version/")


def authorize(registry: Registry, access: Access) -> None:
    """Raises Forbidden unless the access is allowed."""
    public = access.verb == "get" and not access.resource and access.path in _PUBLIC_PATHS
    if not public and MASTERS not in access.user.groups:
        raise access.refusal()
