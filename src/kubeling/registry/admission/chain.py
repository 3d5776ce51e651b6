"""Every admission plugin, in the order in which they run. The list is `_PLUGINS`, at the end.

The order is Kubernetes'. Webhooks come after the built-in plugins, so they see a pod with its
defaults. ResourceQuota is last because it writes: no plugin may refuse an object that it has
charged for.

A row holds the plugin's name, as envtest's `--disable-admission-plugins` has it, the resources that
it judges, and what constructs it. A plugin for all resources is needed by a cluster's first write,
and is imported at the top. Any other is imported by a function, at the first write to one of its
resources. A plugin never hears of a resource that its row leaves out.

Upstream: `AllOrderedPlugins`, in pkg/kubeapiserver/options/plugins.go.
Differs: Kubernetes constructs all enabled plugins at the start, and each picks its own resources.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial

from kubeling.machinery import resources as r
from kubeling.machinery.objects import EMPTY
from kubeling.registry.admission import dynamic
from kubeling.registry.admission.namespace_lifecycle import NamespaceLifecycle
from kubeling.registry.admission.node_restriction.plugin import NodeRestriction
from kubeling.registry.admission.resource_quota import ResourceQuota
from kubeling.registry.rest.admission import AdmissionPlugin, ChainEntry
from kubeling.registry.rest.registry import Registry

_Constructor = Callable[[Registry], AdmissionPlugin]

_ALL = ()
_CLAIMS = r.PERSISTENT_VOLUME_CLAIMS
_PROTECTED = (_CLAIMS, r.PERSISTENT_VOLUMES, r.VOLUME_ATTRIBUTES_CLASSES)
_APPS = (r.REPLICA_SETS, r.DEPLOYMENTS, r.STATEFUL_SETS, r.DAEMON_SETS)
_HAVE_TEMPLATES = (*_APPS, r.POD_TEMPLATES, r.REPLICATION_CONTROLLERS, r.JOBS, r.CRON_JOBS)


def default_plugins(
    registry: Registry, configured: Mapping[str, _Constructor] = EMPTY
) -> list[ChainEntry]:
    """The entries of `_PLUGINS`. Each constructs its plugin once, when it is first asked to.

    `configured` has other constructors for the plugins that have been given settings.
    """

    @cache
    def load(construct: _Constructor) -> AdmissionPlugin:
        return construct(registry)

    return [
        ChainEntry(name, resources, partial(load, configured.get(name, how)))
        for name, resources, how in _PLUGINS
    ]


def _limit_ranger(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.limit_ranger import LimitRanger

    return LimitRanger(registry)


def _service_account(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.service_account import ServiceAccount

    return ServiceAccount(registry)


def _taint_nodes(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.taint_nodes_by_condition import TaintNodesByCondition

    return TaintNodesByCondition(registry)


def _pod_security(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.pod_security.plugin import PodSecurity

    return PodSecurity(registry)


def _priority(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.priority import Priority

    return Priority(registry)


def _default_tolerations(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.default_toleration_seconds import DefaultTolerationSeconds

    return DefaultTolerationSeconds(registry)


def _default_storage_class(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.default_classes import DefaultStorageClass

    return DefaultStorageClass(registry)


def _storage_protection(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.storage import StorageObjectInUseProtection

    return StorageObjectInUseProtection(registry)


def _claim_resize(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.storage import PersistentVolumeClaimResize

    return PersistentVolumeClaimResize(registry)


def _runtime_class(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.runtime_class import RuntimeClass

    return RuntimeClass(registry)


def _certificate_approval(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.certificates import CertificateApproval

    return CertificateApproval(registry)


def _certificate_signing(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.certificates import CertificateSigning

    return CertificateSigning(registry)


def _certificate_subject(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.certificates import CertificateSubjectRestriction

    return CertificateSubjectRestriction(registry)


def _default_ingress_class(registry: Registry) -> AdmissionPlugin:
    from kubeling.registry.admission.default_classes import DefaultIngressClass

    return DefaultIngressClass(registry)


_PLUGINS: list[tuple[str, tuple[r.Resource, ...], _Constructor]] = [
    ("NamespaceLifecycle", _ALL, NamespaceLifecycle),
    ("LimitRanger", (r.PODS, _CLAIMS), _limit_ranger),
    ("ServiceAccount", (r.PODS,), _service_account),
    ("NodeRestriction", _ALL, NodeRestriction),
    ("TaintNodesByCondition", (r.NODES,), _taint_nodes),
    ("PodSecurity", (r.PODS, r.NAMESPACES, *_HAVE_TEMPLATES), _pod_security),
    ("Priority", (r.PODS, r.PRIORITY_CLASSES), _priority),
    ("DefaultTolerationSeconds", (r.PODS,), _default_tolerations),
    ("DefaultStorageClass", (_CLAIMS,), _default_storage_class),
    ("StorageObjectInUseProtection", _PROTECTED, _storage_protection),
    ("PersistentVolumeClaimResize", (_CLAIMS,), _claim_resize),
    ("RuntimeClass", (r.PODS,), _runtime_class),
    ("CertificateApproval", (r.SIGNING_REQUESTS,), _certificate_approval),
    ("CertificateSigning", (r.SIGNING_REQUESTS,), _certificate_signing),
    ("CertificateSubjectRestriction", (r.SIGNING_REQUESTS,), _certificate_subject),
    ("DefaultIngressClass", (r.INGRESSES,), _default_ingress_class),
    ("MutatingAdmissionWebhook", _ALL, dynamic.MutatingAdmissionWebhook),
    ("ValidatingAdmissionPolicy", _ALL, dynamic.ValidatingAdmissionPolicy),
    ("ValidatingAdmissionWebhook", _ALL, dynamic.ValidatingAdmissionWebhook),
    ("ResourceQuota", _ALL, ResourceQuota),
]
