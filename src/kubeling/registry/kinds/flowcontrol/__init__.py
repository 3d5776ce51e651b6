"""The kinds of the flowcontrol.apiserver.k8s.io group."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
