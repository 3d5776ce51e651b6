"""Every controller that a cluster runs unless it is disabled, and the objects that it waits for."""

from typing import NamedTuple

from kubeling.machinery import resources as r
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.identities import TOKEN_SECRET_TYPE
from kubeling.machinery.objects import Object, finalizers_of, is_terminating, key_of
from kubeling.machinery.resources import Resource
from kubeling.reconcile.lazy_start import Needs
from kubeling.rules.disruption import TARGET
from kubeling.rules.pods import JOB_TRACKING
from kubeling.rules.taints import evicting_taints


class ControllerEntry(NamedTuple):
    name: str
    home: str
    """As `package.module:Class`."""
    needs: Needs
    """With none, it runs from the start."""


def _in(home: str, name: str, *needs: Resource | Needs) -> ControllerEntry:
    """A bare resource means any of its objects."""
    parts = ({each: bool} if isinstance(each, Resource) else each for each in needs)
    joined = {resource: test for part in parts for resource, test in part.items()}
    return ControllerEntry(name, f"kubeling.controllers.{home}", joined)


def _is_users_service(obj: Object) -> bool:
    """Of a Service or its endpoints. The API server looks after those that lead to itself."""
    return key_of(obj) != ("default", "kubernetes") or "selector" in obj.get("spec", ())


def _has_ephemeral_volume(pod: Object) -> bool:
    return any("ephemeral" in volume for volume in pod["spec"].get("volumes", ()))


def _lists_disks(node: Object) -> bool:
    return "volumesAttached" in node.get("status", ())


_SERVICES = dict.fromkeys((r.SERVICES, r.ENDPOINTS, r.ENDPOINT_SLICES), _is_users_service)
_TOKENS: Needs = {r.SECRETS: lambda secret: secret["type"] == TOKEN_SECRET_TYPE}
_VOLUMES, _CLAIMS = r.PERSISTENT_VOLUMES, r.PERSISTENT_VOLUME_CLAIMS

CONTROLLERS = (
    _in("garbage_collector:GarbageCollector", "garbage-collector-controller"),
    _in("namespace:NamespaceController", "namespace-controller", {r.NAMESPACES: is_terminating}),
    _in(
        "resource_quota.controller:ResourceQuotaController",
        "resourcequota-controller",
        r.RESOURCE_QUOTAS,
    ),
    _in(
        "disruption:DisruptionController",
        "disruption-controller",
        r.DISRUPTION_BUDGETS,
        {r.PODS: lambda pod: condition_holds(pod, TARGET)},
    ),
    _in("service_cidr:ServiceCidrController", "service-cidr-controller"),
    _in(
        "validating_admission_policy_status:AdmissionPolicyStatusController",
        "validatingadmissionpolicy-status-controller",
        r.ADMISSION_POLICIES,
    ),
    # Workloads
    _in("deployment.controller:DeploymentController", "deployment-controller", r.DEPLOYMENTS),
    _in("replica_set:ReplicaSetController", "replicaset-controller", r.REPLICA_SETS),
    _in(
        "replica_set:ReplicationController",
        "replicationcontroller-controller",
        r.REPLICATION_CONTROLLERS,
    ),
    _in("daemon_set.controller:DaemonSetController", "daemonset-controller", r.DAEMON_SETS),
    _in(
        "stateful_set.controller:StatefulSetController",
        "statefulset-controller",
        r.STATEFUL_SETS,
    ),
    _in(
        "pod_autoscaler.controller:HorizontalPodAutoscalerController",
        "horizontal-pod-autoscaler",
        r.AUTOSCALERS,
    ),
    _in("cron_job.controller:CronJobController", "cronjob-controller", r.CRON_JOBS),
    _in("ttl_after_finished:TtlAfterFinishedController", "ttl-after-finished-controller", r.JOBS),
    _in(
        "job.controller:JobController",
        "job-controller",
        r.JOBS,
        {r.PODS: lambda pod: JOB_TRACKING in finalizers_of(pod)},
    ),
    _in(
        "resource_claim.controller:ResourceClaimController",
        "resourceclaim-controller",
        r.RESOURCE_CLAIMS,
        {r.PODS: lambda pod: "resourceClaims" in pod["spec"]},
    ),
    # Services
    _in("endpoints.endpoint_slice:EndpointSliceController", "endpointslice-controller", _SERVICES),
    _in("endpoints.endpoints:EndpointsController", "endpoints-controller", _SERVICES),
    _in(
        "endpoints.endpoint_slice_mirroring:MirroringController",
        "endpointslice-mirroring-controller",
        _SERVICES,
    ),
    # Accounts, roles and certificates
    _in("cluster_role_aggregation:AggregationController", "clusterrole-aggregation-controller"),
    _in("root_ca_publisher:RootCaPublisher", "root-ca-certificate-publisher-controller"),
    _in("service_account.controller:ServiceAccountController", "serviceaccount-controller"),
    _in("service_account.tokens:TokenController", "serviceaccount-token-controller", _TOKENS),
    _in(
        "service_account.legacy_token_cleaner:LegacyTokenCleaner",
        "legacy-serviceaccount-token-cleaner-controller",
        _TOKENS,
    ),
    _in(
        "certificates:ApprovingController",
        "certificatesigningrequest-approving-controller",
        r.SIGNING_REQUESTS,
    ),
    _in(
        "certificates:CleanerController",
        "certificatesigningrequest-cleaner-controller",
        r.SIGNING_REQUESTS,
    ),
    _in(
        "certificates:SigningController",
        "certificatesigningrequest-signing-controller",
        r.SIGNING_REQUESTS,
    ),
    # Nodes
    _in("node_ipam:NodeIpamController", "node-ipam-controller"),
    _in("node_lifecycle.controller:NodeLifecycleController", "node-lifecycle-controller"),
    _in("ttl:TtlController", "ttl-controller", r.NODES),
    _in("pod_gc:PodGarbageCollector", "pod-garbage-collector-controller", r.PODS),
    _in(
        "taint_eviction:TaintEvictionController",
        "taint-eviction-controller",
        {r.NODES: evicting_taints},
    ),
    # Storage
    _in("volume.local_storage:LocalStorageController", "local-storage-controller"),
    _in(
        "volume.binder:PersistentVolumeController",
        "persistentvolume-binder-controller",
        _VOLUMES,
        _CLAIMS,
    ),
    _in(
        "volume.attach_detach:AttachDetachController",
        "persistentvolume-attach-detach-controller",
        _VOLUMES,
        r.VOLUME_ATTACHMENTS,
        {r.NODES: _lists_disks},
    ),
    _in(
        "volume.ephemeral:EphemeralVolumeController",
        "ephemeral-volume-controller",
        {r.PODS: _has_ephemeral_volume},
    ),
    _in("volume.expand:ExpansionController", "persistentvolume-expander-controller", _CLAIMS),
    _in(
        "volume.protection:ClaimProtectionController",
        "persistentvolumeclaim-protection-controller",
        _CLAIMS,
    ),
    _in(
        "volume.protection:VolumeProtectionController",
        "persistentvolume-protection-controller",
        _VOLUMES,
    ),
    _in(
        "volume.protection:AttributesClassProtectionController",
        "volumeattributesclass-protection-controller",
        r.VOLUME_ATTRIBUTES_CLASSES,
    ),
)
