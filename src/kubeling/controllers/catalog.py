"""Every controller that a cluster runs unless it is disabled, and the objects that it waits for."""

from typing import NamedTuple

from kubeling.client.standby import Needs
from kubeling.model import resources as r
from kubeling.model.conditions import condition_holds
from kubeling.model.disruption import TARGET
from kubeling.model.identities import TOKEN_SECRET_TYPE
from kubeling.model.objects import Object, finalizers_of, is_terminating, key_of
from kubeling.model.pods import JOB_TRACKING
from kubeling.model.resources import Resource
from kubeling.model.taints import evicting_taints


class Entry(NamedTuple):
    name: str
    home: str
    """As `package.module:Class`."""
    needs: Needs
    """With none, it runs from the start."""


def _in(home: str, name: str, *needs: Resource | Needs) -> Entry:
    """A bare resource means any of its objects."""
    parts = ({each: bool} if isinstance(each, Resource) else each for each in needs)
    joined = {resource: test for part in parts for resource, test in part.items()}
    return Entry(name, f"kubeling.controllers.{home}", joined)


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
    _in("resource_quota:ResourceQuotaController", "resourcequota-controller", r.RESOURCE_QUOTAS),
    _in(
        "disruption:DisruptionController",
        "disruption-controller",
        r.DISRUPTION_BUDGETS,
        {r.PODS: lambda pod: condition_holds(pod, TARGET)},
    ),
    _in("service_cidr:ServiceCidrController", "service-cidr-controller"),
    _in(
        "admission_policy_status:AdmissionPolicyStatusController",
        "validatingadmissionpolicy-status-controller",
        r.ADMISSION_POLICIES,
    ),
    # Workloads
    _in("deployment.controller:DeploymentController", "deployment-controller", r.DEPLOYMENTS),
    _in("workloads.replica_set:ReplicaSetController", "replicaset-controller", r.REPLICA_SETS),
    _in(
        "workloads.replica_set:ReplicationController",
        "replicationcontroller-controller",
        r.REPLICATION_CONTROLLERS,
    ),
    _in(
        "workloads.daemon_set.controller:DaemonSetController", "daemonset-controller", r.DAEMON_SETS
    ),
    _in(
        "workloads.stateful_set.controller:StatefulSetController",
        "statefulset-controller",
        r.STATEFUL_SETS,
    ),
    _in(
        "autoscaling.controller:HorizontalPodAutoscalerController",
        "horizontal-pod-autoscaler",
        r.AUTOSCALERS,
    ),
    _in("batch.cron_job:CronJobController", "cronjob-controller", r.CRON_JOBS),
    _in("batch.expiry:TtlAfterFinishedController", "ttl-after-finished-controller", r.JOBS),
    _in(
        "batch.job:JobController",
        "job-controller",
        r.JOBS,
        {r.PODS: lambda pod: JOB_TRACKING in finalizers_of(pod)},
    ),
    _in(
        "housekeeping.pod_claims:ResourceClaimController",
        "resourceclaim-controller",
        r.RESOURCE_CLAIMS,
        {r.PODS: lambda pod: "resourceClaims" in pod["spec"]},
    ),
    # Services
    _in("endpoints.slices:EndpointSliceController", "endpointslice-controller", _SERVICES),
    _in("endpoints.legacy:EndpointsController", "endpoints-controller", _SERVICES),
    _in("endpoints.mirroring:MirroringController", "endpointslice-mirroring-controller", _SERVICES),
    # Accounts, roles and certificates
    _in("identity.aggregation:AggregationController", "clusterrole-aggregation-controller"),
    _in("identity.root_ca:RootCaPublisher", "root-ca-certificate-publisher-controller"),
    _in("identity.service_account:ServiceAccountController", "serviceaccount-controller"),
    _in("identity.token_secrets:TokenController", "serviceaccount-token-controller", _TOKENS),
    _in(
        "housekeeping.legacy_tokens:LegacyTokenCleaner",
        "legacy-serviceaccount-token-cleaner-controller",
        _TOKENS,
    ),
    _in(
        "identity.certificates:ApprovingController",
        "certificatesigningrequest-approving-controller",
        r.SIGNING_REQUESTS,
    ),
    _in(
        "identity.certificates:CleanerController",
        "certificatesigningrequest-cleaner-controller",
        r.SIGNING_REQUESTS,
    ),
    _in(
        "identity.certificates:SigningController",
        "certificatesigningrequest-signing-controller",
        r.SIGNING_REQUESTS,
    ),
    # Nodes
    _in("nodes.pod_cidrs:NodeIpamController", "node-ipam-controller"),
    _in("nodes.lifecycle:NodeLifecycleController", "node-lifecycle-controller"),
    _in("nodes.cache_ttl:TtlController", "ttl-controller", r.NODES),
    _in("nodes.pod_collection:PodGarbageCollector", "pod-garbage-collector-controller", r.PODS),
    _in(
        "nodes.taint_eviction:TaintEvictionController",
        "taint-eviction-controller",
        {r.NODES: evicting_taints},
    ),
    # Storage
    _in("volumes.local_storage:LocalStorageController", "local-storage-controller"),
    _in(
        "volumes.binder:PersistentVolumeController",
        "persistentvolume-binder-controller",
        _VOLUMES,
        _CLAIMS,
    ),
    _in(
        "volumes.attachment:AttachDetachController",
        "persistentvolume-attach-detach-controller",
        _VOLUMES,
        r.VOLUME_ATTACHMENTS,
        {r.NODES: _lists_disks},
    ),
    _in(
        "volumes.ephemeral:EphemeralVolumeController",
        "ephemeral-volume-controller",
        {r.PODS: _has_ephemeral_volume},
    ),
    _in("volumes.expansion:ExpansionController", "persistentvolume-expander-controller", _CLAIMS),
    _in(
        "storage_protection:ClaimProtectionController",
        "persistentvolumeclaim-protection-controller",
        _CLAIMS,
    ),
    _in(
        "storage_protection:VolumeProtectionController",
        "persistentvolume-protection-controller",
        _VOLUMES,
    ),
    _in(
        "storage_protection:AttributesClassProtectionController",
        "volumeattributesclass-protection-controller",
        r.VOLUME_ATTRIBUTES_CLASSES,
    ),
)
