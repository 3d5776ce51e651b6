"""The kinds of the autoscaling group."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
