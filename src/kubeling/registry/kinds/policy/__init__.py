"""The kinds of the policy group."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
