"""The plugins that fill in defaults and enforce a namespace's policies."""

from kubeling.registry.admission.builtin.namespace_lifecycle import NamespaceLifecycle

PLUGINS = (NamespaceLifecycle,)
