"""For each thing that starts a component late, a cluster in which nothing else would start it."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from kubeling.machinery import resources as r
from kubeling.rules.attachments import Disk
from kubeling.rules.pods import JOB_TRACKING
from kubeling.rules.volumes import CONTROLLER_ATTACHES
from tests.support.identities import signing_request
from tests.support.objects import config_map, container, named, pod, workload

SCHEDULER_ENGINE = "scheduler-engine"
SLICES, ENDPOINTS = "endpointslice-controller", "endpoints-controller"
MIRRORING = "endpointslice-mirroring-controller"
BINDER = "persistentvolume-binder-controller"
ATTACH_DETACH = "persistentvolume-attach-detach-controller"


class Scenario(NamedTuple):
    component: str
    resource: r.Resource
    """The one entry of the component's needs that starts it here."""
    play: Callable
    has_work: bool
    """False if such an object starts the component, but alone gives it nothing to do."""
    options: dict


SCENARIOS = []


def starts(component, resource, *, has_work=True, **options):
    """`options` are for the Cluster. `disable` keeps others from making what would start it."""

    def add(play):
        SCENARIOS.append(Scenario(component, resource, play, has_work, options))
        return play

    return add


def new(resource, name, metadata=None, **fields):
    return resource.type_meta | named(name, **metadata or {}) | fields


def in_turn(cluster, *objects):
    """The cluster settles after each. Otherwise its controllers race, and either may win."""
    for obj in objects:
        cluster.apply(obj)


def job_spec(**fields):
    template = {
        "metadata": {"annotations": {"kubeling.io/run-for": "5s"}},
        "spec": {"containers": [container()], "restartPolicy": "Never"},
    }
    return {"template": template} | fields


def claim_spec(**fields):
    return {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    } | fields


DISK = Disk("disks.example.com", "disk-1")
VOLUME = new(
    r.PERSISTENT_VOLUMES,
    "disk",
    spec={
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "storageClassName": "disks",
        "csi": {"driver": DISK.driver, "volumeHandle": DISK.handle},
    },
)
CLAIM = new(r.PERSISTENT_VOLUME_CLAIMS, "data", spec=claim_spec(storageClassName="disks"))
DEVICES = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpus"}}]}}


@starts("pods", r.PODS)
def a_pod_on_a_node(cluster):
    cluster.apply(pod("placed", nodeName="node-1"))


@starts("adoption", r.NODES)
@starts("pods", r.NODES, nodes=0)
def a_node_that_asks_to_be_simulated(cluster):
    asking = new(r.NODES, "added", {"annotations": {"kubeling.io/simulated": "true"}})
    in_turn(cluster, asking, pod("placed", nodeName="added"))


@starts(SCHEDULER_ENGINE, r.PODS)
def a_pod_without_a_node_after_one_that_took_room(cluster):
    room = cluster.get("node", "node-1")["status"]["allocatable"]["cpu"]
    greedy = [container(resources={"requests": {"cpu": room}})]
    cluster.apply(pod("placed", nodeName="node-1", containers=greedy))
    cluster.apply([pod("too-large", containers=greedy), pod("small")])


@starts("namespace-controller", r.NAMESPACES)
def a_deleted_namespace(cluster):
    cluster.apply([new(r.NAMESPACES, "old"), config_map("settings", namespace="old")])
    cluster.delete("namespace", "old")


@starts("resourcequota-controller", r.RESOURCE_QUOTAS)
def a_quota_after_what_it_counts(cluster):
    cluster.apply(pod("early"))
    cluster.apply(new(r.RESOURCE_QUOTAS, "few", spec={"hard": {"pods": "5"}}))


@starts("disruption-controller", r.DISRUPTION_BUDGETS)
def a_budget(cluster):
    cluster.apply(pod("web", labels={"app": "web"}))
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    cluster.apply(new(r.DISRUPTION_BUDGETS, "web", spec=spec))


@starts("disruption-controller", r.PODS)
def a_pod_marked_for_disruption_but_no_budget(cluster):
    cluster.apply(pod("spared"))
    conditions = cluster.wait_for("pod", "spared", "Ready")["status"]["conditions"]
    mark = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": cluster.now}
    cluster.patch("pods/status", "spared", {"status": {"conditions": [*conditions, mark]}})


@starts("validatingadmissionpolicy-status-controller", r.ADMISSION_POLICIES)
def a_policy_with_a_misspelt_field(cluster):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["*"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "object.spec.nodeNam == ''"}],
    }
    cluster.apply(new(r.ADMISSION_POLICIES, "misspelt", spec=spec))


@starts("deployment-controller", r.DEPLOYMENTS)
def a_deployment_that_rolls(cluster):
    cluster.apply(workload("Deployment", "web"))
    cluster.apply(workload("Deployment", "web", image="app:2"))


@starts("replicaset-controller", r.REPLICA_SETS)
def a_replica_set_after_an_orphan(cluster):
    cluster.apply(pod("orphan", labels={"app": "web"}))
    cluster.apply(workload("ReplicaSet", "web", replicas=2))


@starts("replicationcontroller-controller", r.REPLICATION_CONTROLLERS)
def a_replication_controller(cluster):
    template = workload("ReplicaSet", "web")["spec"]["template"]
    cluster.apply(new(r.REPLICATION_CONTROLLERS, "web", spec={"template": template}))


@starts("daemonset-controller", r.DAEMON_SETS)
def a_daemon_set(cluster):
    cluster.apply(workload("DaemonSet", "agent"))


@starts("statefulset-controller", r.STATEFUL_SETS)
def a_stateful_set(cluster):
    cluster.apply(workload("StatefulSet", "db", replicas=2))


@starts("horizontal-pod-autoscaler", r.AUTOSCALERS)
def an_autoscaler(cluster):
    target = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}
    spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 3}
    in_turn(cluster, workload("StatefulSet", "db"), new(r.AUTOSCALERS, "db", spec=spec))


@starts("cronjob-controller", r.CRON_JOBS)
def a_cron_job(cluster):
    spec = {"schedule": "1 * * * *", "jobTemplate": {"spec": job_spec()}}
    cluster.apply(new(r.CRON_JOBS, "hourly", spec=spec))


@starts("job-controller", r.JOBS)
@starts("ttl-after-finished-controller", r.JOBS)
def a_job_that_expires(cluster):
    cluster.apply(new(r.JOBS, "work", spec=job_spec(ttlSecondsAfterFinished=10)))


@starts("job-controller", r.PODS)
def a_pod_with_the_job_tracking_finalizer_but_no_job(cluster):
    cluster.apply(pod("left") | named("left", finalizers=[JOB_TRACKING]))


@starts("resourceclaim-controller", r.RESOURCE_CLAIMS)
def a_deleted_resource_claim_that_no_pod_uses(cluster):
    protected = {"finalizers": ["resource.kubernetes.io/delete-protection"]}
    cluster.apply(new(r.RESOURCE_CLAIMS, "gpu", protected, spec=DEVICES))
    cluster.delete("resourceclaim", "gpu")


@starts("resourceclaim-controller", r.PODS)
def a_pod_whose_resource_claim_is_yet_to_be_made(cluster):
    cluster.apply(new(r.RESOURCE_CLAIM_TEMPLATES, "one", spec={"spec": DEVICES}))
    wanted = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    cluster.apply(pod("user", resourceClaims=wanted, nodeName="node-1"))


@starts(SLICES, r.SERVICES, disable=[ENDPOINTS])
@starts(ENDPOINTS, r.SERVICES, disable=[SLICES])
@starts(MIRRORING, r.SERVICES, has_work=False, disable=[SLICES, ENDPOINTS])
def a_service_long_after_its_pod(cluster):
    cluster.apply(pod("web", labels={"app": "web"}))
    cluster.advance(minutes=1)
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80}], "clusterIP": "None"}
    cluster.apply(new(r.SERVICES, "web", spec=spec))


@starts(SLICES, r.SERVICES, disable=[ENDPOINTS])
def a_selector_on_the_service_of_the_api_server(cluster):
    cluster.patch("service", "kubernetes", {"spec": {"selector": {"app": "web"}}})
    cluster.apply(pod("web", labels={"app": "web"}))


@starts(SLICES, r.ENDPOINTS, has_work=False)
@starts(ENDPOINTS, r.ENDPOINTS, has_work=False)
@starts(MIRRORING, r.ENDPOINTS, has_work=False)
def endpoints_without_a_service(cluster):
    managed = {"labels": {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}}
    cluster.apply(new(r.ENDPOINTS, "web", managed, subsets=[{"addresses": [{"ip": "192.0.2.1"}]}]))


@starts(SLICES, r.ENDPOINT_SLICES, has_work=False)
@starts(ENDPOINTS, r.ENDPOINT_SLICES, has_work=False)
@starts(MIRRORING, r.ENDPOINT_SLICES)
def slices_without_a_service_or_endpoints(cluster):
    for name in ("endpointslice", "endpointslicemirroring"):
        labels = {
            "kubernetes.io/service-name": "web",
            "endpointslice.kubernetes.io/managed-by": f"{name}-controller.k8s.io",
        }
        cluster.apply(new(r.ENDPOINT_SLICES, name, {"labels": labels}, addressType="IPv4"))


@starts("service-lb-controller", r.SERVICES)
def the_only_service_as_a_load_balancer(cluster):
    cluster.patch("service", "kubernetes", {"spec": {"type": "LoadBalancer"}})


@starts("serviceaccount-token-controller", r.SECRETS)
def a_secret_that_asks_for_a_token(cluster):
    asking = {"annotations": {"kubernetes.io/service-account.name": "default"}}
    cluster.apply(new(r.SECRETS, "token", asking, type="kubernetes.io/service-account-token"))


@starts("legacy-serviceaccount-token-cleaner-controller", r.SECRETS, nodes=0)
def a_token_that_nobody_uses_for_a_year(cluster):
    cluster.patch("serviceaccount", "default", {"secrets": [{"name": "token"}]})
    a_secret_that_asks_for_a_token(cluster)
    cluster.advance(days=367)


@cache
def node_request():
    signer, subject = (
        "kubernetes.io/kube-apiserver-client-kubelet",
        "CN=system:node:a,O=system:nodes",
    )
    request, _ = signing_request("node", signer, subject, ("digital signature", "client auth"))
    return request


@starts("certificatesigningrequest-approving-controller", r.SIGNING_REQUESTS)
@starts("certificatesigningrequest-signing-controller", r.SIGNING_REQUESTS)
def a_request_for_a_certificate(cluster):
    cluster.apply(node_request())


@starts("certificatesigningrequest-cleaner-controller", r.SIGNING_REQUESTS, nodes=0)
def an_old_request_for_a_certificate(cluster):
    cluster.apply(node_request())
    cluster.advance(hours=2)


@starts("ttl-controller", r.NODES, nodes=0)
def a_first_node(cluster):
    cluster.apply(new(r.NODES, "first"))


@starts("pod-garbage-collector-controller", r.PODS)
def a_pod_on_a_node_that_does_not_exist(cluster):
    cluster.apply(pod("lost", nodeName="nowhere"))


@starts("taint-eviction-controller", r.NODES)
def a_taint_on_a_node_with_a_pod(cluster):
    cluster.apply(pod("placed"))
    taint = {"key": "example.com/closed", "effect": "NoExecute"}
    cluster.patch("node", "node-1", {"spec": {"taints": [taint]}})


@starts(BINDER, r.PERSISTENT_VOLUMES)
def a_volume_but_no_claim(cluster):
    cluster.apply(VOLUME)


@starts(BINDER, r.PERSISTENT_VOLUME_CLAIMS)
def a_claim_but_no_volume(cluster):
    cluster.apply(CLAIM)


@starts("persistentvolumeclaim-protection-controller", r.PERSISTENT_VOLUME_CLAIMS)
def a_deleted_claim(cluster):
    cluster.apply(CLAIM)
    cluster.delete("pvc", "data")


@starts("persistentvolume-protection-controller", r.PERSISTENT_VOLUMES)
def a_deleted_volume(cluster):
    cluster.apply(VOLUME)
    cluster.delete("pv", "disk")


@starts("volumeattributesclass-protection-controller", r.VOLUME_ATTRIBUTES_CLASSES)
def a_deleted_attributes_class(cluster):
    fields = {"driverName": DISK.driver, "parameters": {"speed": "fast"}}
    cluster.apply(new(r.VOLUME_ATTRIBUTES_CLASSES, "fast", **fields))
    cluster.delete("volumeattributesclass", "fast")


@starts("persistentvolume-expander-controller", r.PERSISTENT_VOLUME_CLAIMS)
def a_claim_that_grows(cluster):
    class_ = new(r.STORAGE_CLASSES, "disks", provisioner=DISK.driver, allowVolumeExpansion=True)
    in_turn(cluster, class_, VOLUME, CLAIM)
    cluster.patch("pvc", "data", {"spec": {"resources": {"requests": {"storage": "2Gi"}}}})


@starts("ephemeral-volume-controller", r.PODS)
def a_pod_whose_ephemeral_claim_is_yet_to_be_made(cluster):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}
    cluster.apply(pod("user", volumes=[scratch], nodeName="node-1"))


@starts(ATTACH_DETACH, r.PERSISTENT_VOLUMES)
def a_pod_that_needs_a_disk(cluster):
    node = new(r.NODES, "real", {"annotations": {CONTROLLER_ATTACHES: "true"}})
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    in_turn(cluster, node, VOLUME, CLAIM, pod("user", nodeName="real", volumes=[volume]))


@starts(ATTACH_DETACH, r.VOLUME_ATTACHMENTS)
def an_attachment_whose_volume_is_gone(cluster):
    handle = {"annotations": {"kubeling.io/volume-handle": DISK.handle}}
    spec = {"attacher": DISK.driver, "nodeName": "node-1", "source": {"persistentVolumeName": "a"}}
    cluster.apply(new(r.VOLUME_ATTACHMENTS, DISK.attachment_name("node-1"), handle, spec=spec))


@starts(ATTACH_DETACH, r.NODES)
def a_node_that_lists_a_disk_with_no_attachment(cluster):
    listed = [{"name": DISK.unique_name, "devicePath": ""}]
    cluster.patch("nodes/status", "node-1", {"status": {"volumesAttached": listed}})
