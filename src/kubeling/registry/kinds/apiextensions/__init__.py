"""The kinds of the apiextensions.k8s.io group."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
