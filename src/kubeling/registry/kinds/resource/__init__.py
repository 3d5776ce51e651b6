"""The kinds of the resource.k8s.io group."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
