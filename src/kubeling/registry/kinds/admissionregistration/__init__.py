"""The kinds of the admissionregistration.k8s.io group."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
