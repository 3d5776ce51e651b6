"""The plugins that fill in defaults and enforce a namespace's policies."""

from kubeling.registry.admission.builtin.default_classes import (
    DefaultIngressClass,
    DefaultStorageClass,
)
from kubeling.registry.admission.builtin.default_tolerations import DefaultTolerationSeconds
from kubeling.registry.admission.builtin.limit_ranger import LimitRanger
from kubeling.registry.admission.builtin.namespace_lifecycle import NamespaceLifecycle
from kubeling.registry.admission.builtin.node_taints import TaintNodesByCondition
from kubeling.registry.admission.builtin.pod_security.plugin import PodSecurity
from kubeling.registry.admission.builtin.priority import Priority
from kubeling.registry.admission.builtin.resource_quota import ResourceQuota
from kubeling.registry.admission.builtin.runtime_class import RuntimeClass
from kubeling.registry.admission.builtin.storage import (
    PersistentVolumeClaimResize,
    StorageObjectInUseProtection,
)

PLUGINS = (
    DefaultIngressClass,
    DefaultStorageClass,
    DefaultTolerationSeconds,
    LimitRanger,
    NamespaceLifecycle,
    PersistentVolumeClaimResize,
    PodSecurity,
    Priority,
    ResourceQuota,
    RuntimeClass,
    StorageObjectInUseProtection,
    TaintNodesByCondition,
)
