"""The plugins that fill in defaults and enforce a namespace's policies."""

from kubeling.registry.admission.builtin.default_tolerations import DefaultTolerationSeconds
from kubeling.registry.admission.builtin.namespace_lifecycle import NamespaceLifecycle
from kubeling.registry.admission.builtin.node_taints import TaintNodesByCondition
from kubeling.registry.admission.builtin.priority import Priority

PLUGINS = (
    DefaultTolerationSeconds,
    NamespaceLifecycle,
    Priority,
    TaintNodesByCondition,
)
