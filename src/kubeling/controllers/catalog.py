"""Every controller that a cluster runs unless it is disabled, and what starts each.

Starting a cluster is mostly importing, and most clusters never have a CronJob or a quota. So each
entry imports its controller inside a function, which is called when the first object appears that
may give that controller work (see `reconcile/lazy_start.py`).

To add a controller, write its module and add one entry here:

    @_controller("widget-controller", r.WIDGETS)
    def _widget(context: Context) -> None:
        from kubeling.controllers.widget import WidgetController

        WidgetController(context.manager)

The trap is to list too little: nothing fails, the controller just never starts. The Job controller,
for one, has work where no Job exists, since it takes its finalizer off the pods of a deleted Job.
`tests/assembly/test_lazy_start.py` therefore wants a scenario for each thing that an entry lists,
and compares the outcome with that of a cluster in which every controller runs from the start.

Upstream: `NewControllerDescriptors`, in cmd/kube-controller-manager/app.
Differs: kube-controller-manager starts all of its controllers at once.
"""

from collections.abc import Callable
from typing import NamedTuple

from kubeling.machinery import resources as r
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.identities import TOKEN_SECRET_TYPE
from kubeling.machinery.objects import Object, finalizers_of, is_terminating, key_of
from kubeling.reconcile.lazy_start import Needs
from kubeling.reconcile.manager import Manager
from kubeling.rules.disruption import TARGET
from kubeling.rules.pod_ranges import PodRanges
from kubeling.rules.pods import JOB_TRACKING
from kubeling.rules.taints import evicting_taints


class Context(NamedTuple):
    """All that a controller may be constructed from."""

    manager: Manager
    pod_ranges: PodRanges


Attach = Callable[[Context], None]
"""Imports a controller and constructs it, by which it registers itself with the manager."""


class ControllerEntry(NamedTuple):
    name: str
    """The name that `--disable` takes, and the controller's own `name`."""
    needs: Needs
    """The objects that start the controller. If this is empty, it starts with the cluster."""
    attach: Attach


CONTROLLERS: list[ControllerEntry] = []


def _controller(name: str, *started_by: r.Resource | Needs) -> Callable[[Attach], None]:
    """Adds an entry. A bare resource stands for any of its objects, a dict for those that pass."""
    tests = ({each: bool} if isinstance(each, r.Resource) else each for each in started_by)
    needs = {resource: test for each in tests for resource, test in each.items()}
    return lambda attach: CONTROLLERS.append(ControllerEntry(name, needs, attach))


def _is_users_service(obj: Object) -> bool:
    """Takes a Service or its endpoints. The API server writes those that lead to itself."""
    return key_of(obj) != ("default", "kubernetes") or "selector" in obj.get("spec", ())


def _has_ephemeral_volume(pod: Object) -> bool:
    return any("ephemeral" in volume for volume in pod["spec"].get("volumes", ()))


_SERVICES = dict.fromkeys((r.SERVICES, r.ENDPOINTS, r.ENDPOINT_SLICES), _is_users_service)
_TOKENS: Needs = {r.SECRETS: lambda secret: secret["type"] == TOKEN_SECRET_TYPE}
_DISRUPTED_PODS: Needs = {r.PODS: lambda pod: condition_holds(pod, TARGET)}
_PODS_WITH_CLAIMS: Needs = {r.PODS: lambda pod: "resourceClaims" in pod["spec"]}
_NODES_WITH_DISKS: Needs = {r.NODES: lambda node: "volumesAttached" in node.get("status", ())}
_VOLUMES, _CLAIMS = r.PERSISTENT_VOLUMES, r.PERSISTENT_VOLUME_CLAIMS

# Objects of every kind


@_controller("garbage-collector-controller")
def _garbage_collector(context: Context) -> None:
    from kubeling.controllers.garbage_collector import GarbageCollector

    GarbageCollector(context.manager)


@_controller("namespace-controller", {r.NAMESPACES: is_terminating})
def _namespace(context: Context) -> None:
    from kubeling.controllers.namespace import NamespaceController

    NamespaceController(context.manager)


@_controller("resourcequota-controller", r.RESOURCE_QUOTAS)
def _resource_quota(context: Context) -> None:
    from kubeling.controllers.resource_quota.controller import ResourceQuotaController

    ResourceQuotaController(context.manager)


@_controller("disruption-controller", r.DISRUPTION_BUDGETS, _DISRUPTED_PODS)
def _disruption(context: Context) -> None:
    from kubeling.controllers.disruption import DisruptionController

    DisruptionController(context.manager)


@_controller("service-cidr-controller")
def _service_cidr(context: Context) -> None:
    from kubeling.controllers.service_cidr import ServiceCidrController

    ServiceCidrController(context.manager)


@_controller("validatingadmissionpolicy-status-controller", r.ADMISSION_POLICIES)
def _admission_policy_status(context: Context) -> None:
    from kubeling.controllers import validating_admission_policy_status

    validating_admission_policy_status.AdmissionPolicyStatusController(context.manager)


# Workloads


@_controller("deployment-controller", r.DEPLOYMENTS)
def _deployment(context: Context) -> None:
    from kubeling.controllers.deployment.controller import DeploymentController

    DeploymentController(context.manager)


@_controller("replicaset-controller", r.REPLICA_SETS)
def _replica_set(context: Context) -> None:
    from kubeling.controllers.replica_set import ReplicaSetController

    ReplicaSetController(context.manager)


@_controller("replicationcontroller-controller", r.REPLICATION_CONTROLLERS)
def _replication(context: Context) -> None:
    from kubeling.controllers.replica_set import ReplicationController

    ReplicationController(context.manager)


@_controller("daemonset-controller", r.DAEMON_SETS)
def _daemon_set(context: Context) -> None:
    from kubeling.controllers.daemon_set.controller import DaemonSetController

    DaemonSetController(context.manager)


@_controller("statefulset-controller", r.STATEFUL_SETS)
def _stateful_set(context: Context) -> None:
    from kubeling.controllers.stateful_set.controller import StatefulSetController

    StatefulSetController(context.manager)


@_controller("horizontal-pod-autoscaler", r.AUTOSCALERS)
def _horizontal_pod_autoscaler(context: Context) -> None:
    from kubeling.controllers.pod_autoscaler.controller import HorizontalPodAutoscalerController

    HorizontalPodAutoscalerController(context.manager)


@_controller("cronjob-controller", r.CRON_JOBS)
def _cron_job(context: Context) -> None:
    from kubeling.controllers.cron_job.controller import CronJobController

    CronJobController(context.manager)


@_controller("ttl-after-finished-controller", r.JOBS)
def _ttl_after_finished(context: Context) -> None:
    from kubeling.controllers.ttl_after_finished import TtlAfterFinishedController

    TtlAfterFinishedController(context.manager)


@_controller("job-controller", r.JOBS, {r.PODS: lambda pod: JOB_TRACKING in finalizers_of(pod)})
def _job(context: Context) -> None:
    from kubeling.controllers.job.controller import JobController

    JobController(context.manager)


@_controller("resourceclaim-controller", r.RESOURCE_CLAIMS, _PODS_WITH_CLAIMS)
def _resource_claim(context: Context) -> None:
    from kubeling.controllers.resource_claim.controller import ResourceClaimController

    ResourceClaimController(context.manager)


# Services


@_controller("endpointslice-controller", _SERVICES)
def _endpoint_slice(context: Context) -> None:
    from kubeling.controllers.endpoints.endpoint_slice import EndpointSliceController

    EndpointSliceController(context.manager)


@_controller("endpoints-controller", _SERVICES)
def _endpoints(context: Context) -> None:
    from kubeling.controllers.endpoints.endpoints import EndpointsController

    EndpointsController(context.manager)


@_controller("endpointslice-mirroring-controller", _SERVICES)
def _mirroring(context: Context) -> None:
    from kubeling.controllers.endpoints.endpoint_slice_mirroring import MirroringController

    MirroringController(context.manager)


# Accounts, roles and certificates


@_controller("clusterrole-aggregation-controller")
def _aggregation(context: Context) -> None:
    from kubeling.controllers.cluster_role_aggregation import AggregationController

    AggregationController(context.manager)


@_controller("root-ca-certificate-publisher-controller")
def _root_ca_publisher(context: Context) -> None:
    from kubeling.controllers.root_ca_publisher import RootCaPublisher

    RootCaPublisher(context.manager)


@_controller("serviceaccount-controller")
def _service_account(context: Context) -> None:
    from kubeling.controllers.service_account.controller import ServiceAccountController

    ServiceAccountController(context.manager)


@_controller("serviceaccount-token-controller", _TOKENS)
def _token(context: Context) -> None:
    from kubeling.controllers.service_account.tokens import TokenController

    TokenController(context.manager)


@_controller("legacy-serviceaccount-token-cleaner-controller", _TOKENS)
def _legacy_token_cleaner(context: Context) -> None:
    from kubeling.controllers.service_account.legacy_token_cleaner import LegacyTokenCleaner

    LegacyTokenCleaner(context.manager)


@_controller("certificatesigningrequest-approving-controller", r.SIGNING_REQUESTS)
def _approving(context: Context) -> None:
    from kubeling.controllers.certificates import ApprovingController, ServingApprovingController

    ApprovingController(context.manager)
    ServingApprovingController(context.manager)


@_controller("certificatesigningrequest-cleaner-controller", r.SIGNING_REQUESTS)
def _cleaner(context: Context) -> None:
    from kubeling.controllers.certificates import CleanerController

    CleanerController(context.manager)


@_controller("certificatesigningrequest-signing-controller", r.SIGNING_REQUESTS)
def _signing(context: Context) -> None:
    from kubeling.controllers.certificates import SigningController

    SigningController(context.manager)


# Nodes


@_controller("node-ipam-controller")
def _node_ipam(context: Context) -> None:
    from kubeling.controllers.node_ipam import NodeIpamController

    NodeIpamController(context.manager, context.pod_ranges)


@_controller("node-lifecycle-controller")
def _node_lifecycle(context: Context) -> None:
    from kubeling.controllers.node_lifecycle.controller import NodeLifecycleController

    NodeLifecycleController(context.manager)


@_controller("ttl-controller", r.NODES)
def _ttl(context: Context) -> None:
    from kubeling.controllers.ttl import TtlController

    TtlController(context.manager)


@_controller("pod-garbage-collector-controller", r.PODS)
def _pod_garbage_collector(context: Context) -> None:
    from kubeling.controllers.pod_gc import PodGarbageCollector

    PodGarbageCollector(context.manager)


@_controller("taint-eviction-controller", {r.NODES: evicting_taints})
def _taint_eviction(context: Context) -> None:
    from kubeling.controllers.taint_eviction import TaintEvictionController

    TaintEvictionController(context.manager)


# Storage


@_controller("local-storage-controller")
def _local_storage(context: Context) -> None:
    from kubeling.controllers.volume.local_storage import LocalStorageController

    LocalStorageController(context.manager)


@_controller("persistentvolume-binder-controller", _VOLUMES, _CLAIMS)
def _persistent_volume(context: Context) -> None:
    from kubeling.controllers.volume.binder import PersistentVolumeController

    PersistentVolumeController(context.manager)


@_controller(
    "persistentvolume-attach-detach-controller", _VOLUMES, r.VOLUME_ATTACHMENTS, _NODES_WITH_DISKS
)
def _attach_detach(context: Context) -> None:
    from kubeling.controllers.volume.attach_detach import AttachDetachController

    AttachDetachController(context.manager)


@_controller("ephemeral-volume-controller", {r.PODS: _has_ephemeral_volume})
def _ephemeral_volume(context: Context) -> None:
    from kubeling.controllers.volume.ephemeral import EphemeralVolumeController

    EphemeralVolumeController(context.manager)


@_controller("persistentvolume-expander-controller", _CLAIMS)
def _expansion(context: Context) -> None:
    from kubeling.controllers.volume.expand import ExpansionController

    ExpansionController(context.manager)


@_controller("persistentvolumeclaim-protection-controller", _CLAIMS)
def _claim_protection(context: Context) -> None:
    from kubeling.controllers.volume.protection import ClaimProtectionController

    ClaimProtectionController(context.manager)


@_controller("persistentvolume-protection-controller", _VOLUMES)
def _volume_protection(context: Context) -> None:
    from kubeling.controllers.volume.protection import VolumeProtectionController

    VolumeProtectionController(context.manager)


@_controller("volumeattributesclass-protection-controller", r.VOLUME_ATTRIBUTES_CLASSES)
def _attributes_class_protection(context: Context) -> None:
    from kubeling.controllers.volume.protection import AttributesClassProtectionController

    AttributesClassProtectionController(context.manager)
