"""The kinds of the events.k8s.io group."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
