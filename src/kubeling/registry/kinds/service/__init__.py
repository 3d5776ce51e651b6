"""Service, with its addresses and its endpoints."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
