"""The kinds of the apiextensions.k8s.io group."""

from kubeling.registry.kinds.apiextensions.definition import DEFINITION

KINDS = (DEFINITION,)
