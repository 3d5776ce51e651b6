"""The plugins that are on, in the order in which they run, and the resources that they judge."""

from functools import cache, partial
from pkgutil import resolve_name

from kubeling.machinery import resources as r
from kubeling.machinery.resources import Resource
from kubeling.registry.rest.admission import AdmissionPlugin, ChainEntry
from kubeling.registry.rest.registry import Registry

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
    "namespace_lifecycle:NamespaceLifecycle": _ALL,
    "limit_ranger:LimitRanger": (r.PODS, _CLAIMS),
    "service_account:ServiceAccount": (r.PODS,),
    "node_restriction.plugin:NodeRestriction": _ALL,
    "taint_nodes_by_condition:TaintNodesByCondition": (r.NODES,),
    "pod_security.plugin:PodSecurity": (r.PODS, r.NAMESPACES, *_HAVE_TEMPLATES),
    "priority:Priority": (r.PODS, r.PRIORITY_CLASSES),
    "default_toleration_seconds:DefaultTolerationSeconds": (r.PODS,),
    "default_classes:DefaultStorageClass": (_CLAIMS,),
    "storage:StorageObjectInUseProtection": _PROTECTED,
    "storage:PersistentVolumeClaimResize": (_CLAIMS,),
    "runtime_class:RuntimeClass": (r.PODS,),
    "certificates:CertificateApproval": (r.SIGNING_REQUESTS,),
    "certificates:CertificateSigning": (r.SIGNING_REQUESTS,),
    "certificates:CertificateSubjectRestriction": (r.SIGNING_REQUESTS,),
    "default_classes:DefaultIngressClass": (r.INGRESSES,),
    "role_escalation:RoleEscalation": _ROLES,
    "dynamic:MutatingAdmissionWebhook": _ALL,
    "dynamic:ValidatingAdmissionPolicy": _ALL,
    "dynamic:ValidatingAdmissionWebhook": _ALL,
    "resource_quota:ResourceQuota": _ALL,
}


def default_plugins(registry: Registry) -> list[ChainEntry]:
    @cache
    def load(home: str) -> AdmissionPlugin:
        plugin: AdmissionPlugin = resolve_name(f"{__package__}.{home}")(registry)
        return plugin

    return [
        ChainEntry(home.partition(":")[2], resources, partial(load, home))
        for home, resources in _PLUGINS.items()
    ]
