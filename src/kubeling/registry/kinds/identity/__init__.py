"""The kinds of the authentication, authorization, certificates and rbac groups."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
