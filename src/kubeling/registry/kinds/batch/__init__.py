"""The kinds of the batch group."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
