"""Ingress, IngressClass and NetworkPolicy."""

from kubeling.registry.kind import Kind

KINDS: tuple[Kind, ...] = ()
