"""The names of each built-in resource, by which components ask for its objects.

One thing has several names. Its kind, `Deployment`, stands in objects, and its plural,
`deployments`, stands in URLs and RBAC rules. A `Resource` holds both, with the API version and the
scope. It has no behaviour, so a client can use one without loading the registry.

Upstream: `GroupVersionKind` and `GroupVersionResource`, in
staging/src/k8s.io/apimachinery/pkg/runtime/schema, which a `RESTMapper` converts into each other.
"""

from typing import NamedTuple


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def qualified(self) -> str:
        """As error messages have it: `pods`, `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def qualified_kind(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind

    @property
    def type_meta(self) -> dict[str, str]:
        """The two fields with which every object of this resource begins."""
        return {"kind": self.kind, "apiVersion": self.api_version}


def group_version_path(api_version: str) -> str:
    """Where an API version is served. The core group is older than the `/apis` of all others."""
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _namespaced(api_version: str, kind: str) -> Resource:
    name = kind.lower()
    if name.endswith("y"):
        return Resource(api_version, kind, f"{name[:-1]}ies")
    return Resource(api_version, kind, f"{name}es" if name.endswith("s") else f"{name}s")


def _global(api_version: str, kind: str) -> Resource:
    return _namespaced(api_version, kind)._replace(namespaced=False)


_ADMISSION = "admissionregistration.k8s.io/v1"

COMPONENT_STATUSES = _global("v1", "ComponentStatus")
CONFIG_MAPS = _namespaced("v1", "ConfigMap")
ENDPOINTS = Resource("v1", "Endpoints", "endpoints")
EVENTS = _namespaced("v1", "Event")
LIMIT_RANGES = _namespaced("v1", "LimitRange")
NAMESPACES = _global("v1", "Namespace")
NODES = _global("v1", "Node")
PERSISTENT_VOLUMES = _global("v1", "PersistentVolume")
PERSISTENT_VOLUME_CLAIMS = _namespaced("v1", "PersistentVolumeClaim")
PODS = _namespaced("v1", "Pod")
POD_TEMPLATES = _namespaced("v1", "PodTemplate")
REPLICATION_CONTROLLERS = _namespaced("v1", "ReplicationController")
RESOURCE_QUOTAS = _namespaced("v1", "ResourceQuota")
SECRETS = _namespaced("v1", "Secret")
SERVICES = _namespaced("v1", "Service")
SERVICE_ACCOUNTS = _namespaced("v1", "ServiceAccount")
MUTATING_WEBHOOKS = _global(_ADMISSION, "MutatingWebhookConfiguration")
ADMISSION_POLICIES = _global(_ADMISSION, "ValidatingAdmissionPolicy")
POLICY_BINDINGS = _global(_ADMISSION, "ValidatingAdmissionPolicyBinding")
VALIDATING_WEBHOOKS = _global(_ADMISSION, "ValidatingWebhookConfiguration")
CRDS = _global("apiextensions.k8s.io/v1", "CustomResourceDefinition")
API_SERVICES = _global("apiregistration.k8s.io/v1", "APIService")
CONTROLLER_REVISIONS = _namespaced("apps/v1", "ControllerRevision")
DAEMON_SETS = _namespaced("apps/v1", "DaemonSet")
DEPLOYMENTS = _namespaced("apps/v1", "Deployment")
REPLICA_SETS = _namespaced("apps/v1", "ReplicaSet")
STATEFUL_SETS = _namespaced("apps/v1", "StatefulSet")
SELF_REVIEWS = _global("authentication.k8s.io/v1", "SelfSubjectReview")
TOKEN_REVIEWS = _global("authentication.k8s.io/v1", "TokenReview")
ACCESS_REVIEWS = _global("authorization.k8s.io/v1", "SubjectAccessReview")
LOCAL_ACCESS_REVIEWS = _namespaced("authorization.k8s.io/v1", "LocalSubjectAccessReview")
SELF_ACCESS_REVIEWS = _global("authorization.k8s.io/v1", "SelfSubjectAccessReview")
SELF_RULES_REVIEWS = _global("authorization.k8s.io/v1", "SelfSubjectRulesReview")
AUTOSCALERS = _namespaced("autoscaling/v2", "HorizontalPodAutoscaler")
AUTOSCALERS_V1 = AUTOSCALERS._replace(api_version="autoscaling/v1")
CRON_JOBS = _namespaced("batch/v1", "CronJob")
JOBS = _namespaced("batch/v1", "Job")
SIGNING_REQUESTS = _global("certificates.k8s.io/v1", "CertificateSigningRequest")
LEASES = _namespaced("coordination.k8s.io/v1", "Lease")
ENDPOINT_SLICES = _namespaced("discovery.k8s.io/v1", "EndpointSlice")
EVENTS_V1 = _namespaced("events.k8s.io/v1", "Event")
FLOW_SCHEMAS = _global("flowcontrol.apiserver.k8s.io/v1", "FlowSchema")
PRIORITY_LEVELS = _global("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration")
NODE_METRICS = Resource("metrics.k8s.io/v1beta1", "NodeMetrics", "nodes", namespaced=False)
POD_METRICS = Resource("metrics.k8s.io/v1beta1", "PodMetrics", "pods")
INGRESSES = _namespaced("networking.k8s.io/v1", "Ingress")
INGRESS_CLASSES = _global("networking.k8s.io/v1", "IngressClass")
IP_ADDRESSES = _global("networking.k8s.io/v1", "IPAddress")
NETWORK_POLICIES = _namespaced("networking.k8s.io/v1", "NetworkPolicy")
SERVICE_CIDRS = _global("networking.k8s.io/v1", "ServiceCIDR")
RUNTIME_CLASSES = _global("node.k8s.io/v1", "RuntimeClass")
DISRUPTION_BUDGETS = _namespaced("policy/v1", "PodDisruptionBudget")
CLUSTER_ROLES = _global("rbac.authorization.k8s.io/v1", "ClusterRole")
CLUSTER_ROLE_BINDINGS = _global("rbac.authorization.k8s.io/v1", "ClusterRoleBinding")
ROLES = _namespaced("rbac.authorization.k8s.io/v1", "Role")
ROLE_BINDINGS = _namespaced("rbac.authorization.k8s.io/v1", "RoleBinding")
DEVICE_CLASSES = _global("resource.k8s.io/v1", "DeviceClass")
RESOURCE_CLAIMS = _namespaced("resource.k8s.io/v1", "ResourceClaim")
RESOURCE_CLAIM_TEMPLATES = _namespaced("resource.k8s.io/v1", "ResourceClaimTemplate")
RESOURCE_SLICES = _global("resource.k8s.io/v1", "ResourceSlice")
PRIORITY_CLASSES = _global("scheduling.k8s.io/v1", "PriorityClass")
CSI_DRIVERS = _global("storage.k8s.io/v1", "CSIDriver")
CSI_NODES = _global("storage.k8s.io/v1", "CSINode")
CSI_STORAGE_CAPACITIES = _namespaced("storage.k8s.io/v1", "CSIStorageCapacity")
STORAGE_CLASSES = _global("storage.k8s.io/v1", "StorageClass")
VOLUME_ATTACHMENTS = _global("storage.k8s.io/v1", "VolumeAttachment")
VOLUME_ATTRIBUTES_CLASSES = _global("storage.k8s.io/v1", "VolumeAttributesClass")

# The bodies of subresources.
BINDING = Resource("v1", "Binding", "bindings")
SCALE = Resource("autoscaling/v1", "Scale", "scale")
