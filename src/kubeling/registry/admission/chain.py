"""The plugins that are on, in the order in which they run, and the resources that they judge."""

from functools import cache, partial
from pkgutil import resolve_name

from kubeling.model import resources as r
from kubeling.model.resources import Resource
from kubeling.registry.admission.plugin import Link, Plugin
from kubeling.registry.registry import Registry

_ALL = ()
_CLAIMS = r.PERSISTENT_VOLUME_CLAIMS
_ROLES = (r.ROLES, r.ROLE_BINDINGS, r.CLUSTER_ROLES, r.CLUSTER_ROLE_BINDINGS)
_HAVE_TEMPLATES = (
    r.POD_TEMPLATES,
    r.REPLICATION_CONTROLLERS,
    r.REPLICA_SETS,
    r.DEPLOYMENTS,
    r.STATEFUL_SETS,
    r.DAEMON_SETS,
    r.JOBS,
    r.CRON_JOBS,
)
_PROTECTED = (_CLAIMS, r.PERSISTENT_VOLUMES, r.VOLUME_ATTRIBUTES_CLASSES)

_PLUGINS: dict[str, tuple[Resource, ...]] = {
    "builtin.namespace_lifecycle:NamespaceLifecycle": _ALL,
    "builtin.limit_ranger:LimitRanger": (r.PODS, _CLAIMS),
    "identity.service_account:ServiceAccount": (r.PODS,),
    "identity.node_restriction:NodeRestriction": _ALL,
    "builtin.node_taints:TaintNodesByCondition": (r.NODES,),
    "builtin.pod_security.plugin:PodSecurity": (r.PODS, r.NAMESPACES, *_HAVE_TEMPLATES),
    "builtin.priority:Priority": (r.PODS, r.PRIORITY_CLASSES),
    "builtin.default_tolerations:DefaultTolerationSeconds": (r.PODS,),
    "builtin.default_classes:DefaultStorageClass": (_CLAIMS,),
    "builtin.storage:StorageObjectInUseProtection": _PROTECTED,
    "builtin.storage:PersistentVolumeClaimResize": (_CLAIMS,),
    "builtin.runtime_class:RuntimeClass": (r.PODS,),
    "identity.certificates:CertificateApproval": (r.SIGNING_REQUESTS,),
    "identity.certificates:CertificateSigning": (r.SIGNING_REQUESTS,),
    "identity.certificates:CertificateSubjectRestriction": (r.SIGNING_REQUESTS,),
    "builtin.default_classes:DefaultIngressClass": (r.INGRESSES,),
    "identity.role_escalation:RoleEscalation": _ROLES,
    "dynamic:MutatingAdmissionWebhook": _ALL,
    "dynamic:ValidatingAdmissionPolicy": _ALL,
    "dynamic:ValidatingAdmissionWebhook": _ALL,
    "builtin.resource_quota:ResourceQuota": _ALL,
}


def default_plugins(registry: Registry) -> list[Link]:
    @cache
    def load(home: str) -> Plugin:
        plugin: Plugin = resolve_name(f"{__package__}.{home}")(registry)
        return plugin

    return [
        Link(home.partition(":")[2], resources, partial(load, home))
        for home, resources in _PLUGINS.items()
    ]
