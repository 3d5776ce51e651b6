"""The kinds of the apiregistration.k8s.io group."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
