"""The plugins that are on, in the order in which they run."""

from kubeling.registry.admission.namespace_lifecycle import NamespaceLifecycle
from kubeling.registry.admission.plugin import Plugin
from kubeling.registry.registry import Registry


def default_plugins(registry: Registry) -> list[Plugin]:
    return [NamespaceLifecycle(registry)]
