"""The plugins that are on, in the order in which they run."""

from kubeling.registry.admission import builtin, dynamic, identity
from kubeling.registry.admission.plugin import Plugin
from kubeling.registry.registry import Registry

_ORDER = (
    "NamespaceLifecycle",
    "LimitRanger",
    "ServiceAccount",
    "NodeRestriction",
    "TaintNodesByCondition",
    "PodSecurity",
    "Priority",
    "DefaultTolerationSeconds",
    "DefaultStorageClass",
    "StorageObjectInUseProtection",
    "PersistentVolumeClaimResize",
    "RuntimeClass",
    "CertificateApproval",
    "CertificateSigning",
    "CertificateSubjectRestriction",
    "DefaultIngressClass",
    "RoleEscalation",
    "MutatingAdmissionWebhook",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionWebhook",
    "ResourceQuota",
)


def default_plugins(registry: Registry) -> list[Plugin]:
    plugins: list[type[Plugin]] = [*builtin.PLUGINS, *identity.PLUGINS, *dynamic.PLUGINS]
    return [plugin(registry) for plugin in sorted(plugins, key=lambda p: _ORDER.index(p.__name__))]
