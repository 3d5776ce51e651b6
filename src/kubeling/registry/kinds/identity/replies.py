"""Fills in `managedFields` of a body that is only answered and never stored, as Kubernetes does."""

from msgspec.structs import replace

from kubeling.machinery.objects import Object, filled, with_metadata
from kubeling.registry.rest import managed_fields
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.rest.registry import Registry


def with_managers(
    registry: Registry, request: Request, body: Object, kind: Kind | None = None
) -> Object:
    """`kind` declares the body, if that is posted to a subresource."""
    direct = replace(request, kind=kind or request.kind, subresource="")
    entries = managed_fields.first_entries(direct, body, registry.timestamp())
    entries = [filled(entry, subresource=request.subresource or None) for entry in entries]
    return with_metadata(body, managedFields=entries or None)
