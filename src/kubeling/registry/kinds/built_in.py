"""The list of built-in kinds, in the order in which discovery lists their groups.

A start is mostly imports, and most clusters use few kinds. So each entry names its resources,
which is enough to route a request or to watch a table, and imports their declarations only when
the catalog first needs one. To add a kind, add an entry next to the others of its group.

Upstream: the list of RESTStorageProviders, in pkg/controlplane/instance.go.
"""

from collections.abc import Callable

from kubeling.machinery import resources as r
from kubeling.machinery.resources import Resource
from kubeling.registry.rest.catalog import Listing, LoadKinds
from kubeling.registry.rest.kind import Kind

BUILT_IN: list[Listing] = []


def _declares(*resources: Resource, owns_table: bool = True) -> Callable[[LoadKinds], None]:
    """Lists the resources, with the decorated function as the way to load their kinds."""
    return lambda load: BUILT_IN.extend(Listing(each, load, owns_table) for each in resources)


@_declares(r.BINDING, owns_table=False)
def _bindings() -> list[Kind]:
    from kubeling.registry.kinds.pod.binding import BINDING_KIND

    return [BINDING_KIND]


@_declares(r.COMPONENT_STATUSES, owns_table=False)
def _component_statuses() -> list[Kind]:
    from kubeling.registry.kinds.core.component_status import COMPONENT_STATUS

    return [COMPONENT_STATUS]


@_declares(r.CONFIG_MAPS)
def _config_maps() -> list[Kind]:
    from kubeling.registry.kinds.core.config_map import CONFIG_MAP

    return [CONFIG_MAP]


@_declares(r.EVENTS)
def _events() -> list[Kind]:
    from kubeling.registry.kinds.core.event import EVENT

    return [EVENT]


@_declares(r.LIMIT_RANGES)
def _limit_ranges() -> list[Kind]:
    from kubeling.registry.kinds.core.limit_range import LIMIT_RANGE

    return [LIMIT_RANGE]


@_declares(r.NAMESPACES)
def _namespaces() -> list[Kind]:
    from kubeling.registry.kinds.core.namespace import NAMESPACE

    return [NAMESPACE]


@_declares(r.NODES)
def _nodes() -> list[Kind]:
    from kubeling.registry.kinds.core.node import NODE

    return [NODE]


@_declares(r.PERSISTENT_VOLUMES)
def _persistent_volumes() -> list[Kind]:
    from kubeling.registry.kinds.core.persistent_volume import PERSISTENT_VOLUME

    return [PERSISTENT_VOLUME]


@_declares(r.PERSISTENT_VOLUME_CLAIMS)
def _persistent_volume_claims() -> list[Kind]:
    from kubeling.registry.kinds.core.persistent_volume_claim import PERSISTENT_VOLUME_CLAIM

    return [PERSISTENT_VOLUME_CLAIM]


@_declares(r.PODS)
def _pods() -> list[Kind]:
    from kubeling.registry.kinds.pod.kind import POD

    return [POD]


@_declares(r.POD_TEMPLATES)
def _pod_templates() -> list[Kind]:
    from kubeling.registry.kinds.core.pod_template import POD_TEMPLATE

    return [POD_TEMPLATE]


@_declares(r.REPLICATION_CONTROLLERS)
def _replication_controllers() -> list[Kind]:
    from kubeling.registry.kinds.core.replication_controller import REPLICATION_CONTROLLER

    return [REPLICATION_CONTROLLER]


@_declares(r.RESOURCE_QUOTAS)
def _resource_quotas() -> list[Kind]:
    from kubeling.registry.kinds.core.resource_quota import RESOURCE_QUOTA

    return [RESOURCE_QUOTA]


@_declares(r.SECRETS)
def _secrets() -> list[Kind]:
    from kubeling.registry.kinds.core.secret import SECRET

    return [SECRET]


@_declares(r.SERVICE_ACCOUNTS)
def _service_accounts() -> list[Kind]:
    from kubeling.registry.kinds.core.service_account import SERVICE_ACCOUNT

    return [SERVICE_ACCOUNT]


@_declares(r.SERVICES)
def _services() -> list[Kind]:
    from kubeling.registry.kinds.service.service import SERVICE

    return [SERVICE]


@_declares(r.ENDPOINTS)
def _endpoints() -> list[Kind]:
    from kubeling.registry.kinds.service.endpoints import ENDPOINTS_KIND

    return [ENDPOINTS_KIND]


@_declares(r.API_SERVICES)
def _api_services() -> list[Kind]:
    from kubeling.registry.kinds.apiregistration.api_service import API_SERVICE

    return [API_SERVICE]


@_declares(r.CONTROLLER_REVISIONS)
def _controller_revisions() -> list[Kind]:
    from kubeling.registry.kinds.apps.controller_revision import CONTROLLER_REVISION

    return [CONTROLLER_REVISION]


@_declares(r.DAEMON_SETS)
def _daemon_sets() -> list[Kind]:
    from kubeling.registry.kinds.apps.daemon_set import DAEMON_SET

    return [DAEMON_SET]


@_declares(r.DEPLOYMENTS)
def _deployments() -> list[Kind]:
    from kubeling.registry.kinds.apps.deployment import DEPLOYMENT

    return [DEPLOYMENT]


@_declares(r.REPLICA_SETS)
def _replica_sets() -> list[Kind]:
    from kubeling.registry.kinds.apps.replica_set import REPLICA_SET

    return [REPLICA_SET]


@_declares(r.STATEFUL_SETS)
def _stateful_sets() -> list[Kind]:
    from kubeling.registry.kinds.apps.stateful_set import STATEFUL_SET

    return [STATEFUL_SET]


@_declares(r.EVENTS_V1, owns_table=False)
def _events_v1() -> list[Kind]:
    from kubeling.registry.kinds.events.event import EVENT

    return [EVENT]


@_declares(r.SELF_REVIEWS, r.TOKEN_REVIEWS, owns_table=False)
def _user_reviews() -> list[Kind]:
    from kubeling.registry.kinds.identity.user_reviews import SELF_REVIEW, TOKEN_REVIEW

    return [SELF_REVIEW, TOKEN_REVIEW]


@_declares(
    r.LOCAL_ACCESS_REVIEWS,
    r.SELF_ACCESS_REVIEWS,
    r.SELF_RULES_REVIEWS,
    r.ACCESS_REVIEWS,
    owns_table=False,
)
def _access_reviews() -> list[Kind]:
    from kubeling.registry.kinds.identity import access_reviews

    return [
        access_reviews.LOCAL_ACCESS_REVIEW,
        access_reviews.SELF_ACCESS_REVIEW,
        access_reviews.SELF_RULES_REVIEW,
        access_reviews.ACCESS_REVIEW,
    ]


@_declares(r.AUTOSCALERS)
def _autoscalers() -> list[Kind]:
    from kubeling.registry.kinds.autoscaling.v2 import AUTOSCALER

    return [AUTOSCALER]


@_declares(r.AUTOSCALERS_V1, owns_table=False)
def _autoscalers_v1() -> list[Kind]:
    from kubeling.registry.kinds.autoscaling.v1 import AUTOSCALER_V1

    return [AUTOSCALER_V1]


@_declares(r.CRON_JOBS)
def _cron_jobs() -> list[Kind]:
    from kubeling.registry.kinds.batch.cron_job import CRON_JOB

    return [CRON_JOB]


@_declares(r.JOBS)
def _jobs() -> list[Kind]:
    from kubeling.registry.kinds.batch.job import JOB

    return [JOB]


@_declares(r.SIGNING_REQUESTS)
def _signing_requests() -> list[Kind]:
    from kubeling.registry.kinds.identity.signing_request import SIGNING_REQUEST

    return [SIGNING_REQUEST]


@_declares(r.INGRESS_CLASSES)
def _ingress_classes() -> list[Kind]:
    from kubeling.registry.kinds.networking.ingress_class import INGRESS_CLASS

    return [INGRESS_CLASS]


@_declares(r.INGRESSES)
def _ingresses() -> list[Kind]:
    from kubeling.registry.kinds.networking.ingress import INGRESS

    return [INGRESS]


@_declares(r.NETWORK_POLICIES)
def _network_policies() -> list[Kind]:
    from kubeling.registry.kinds.networking.network_policy import NETWORK_POLICY

    return [NETWORK_POLICY]


@_declares(r.IP_ADDRESSES, r.SERVICE_CIDRS)
def _service_ranges() -> list[Kind]:
    from kubeling.registry.kinds.service.ranges import IP_ADDRESS, SERVICE_CIDR

    return [IP_ADDRESS, SERVICE_CIDR]


@_declares(r.DISRUPTION_BUDGETS)
def _disruption_budgets() -> list[Kind]:
    from kubeling.registry.kinds.policy.disruption_budget import DISRUPTION_BUDGET

    return [DISRUPTION_BUDGET]


@_declares(r.CLUSTER_ROLE_BINDINGS, r.CLUSTER_ROLES, r.ROLE_BINDINGS, r.ROLES)
def _rbac() -> list[Kind]:
    from kubeling.registry.kinds.identity import rbac

    return [rbac.CLUSTER_ROLE_BINDING, rbac.CLUSTER_ROLE, rbac.ROLE_BINDING, rbac.ROLE]


@_declares(r.CSI_DRIVERS)
def _csi_drivers() -> list[Kind]:
    from kubeling.registry.kinds.storage.csi_driver import CSI_DRIVER

    return [CSI_DRIVER]


@_declares(r.CSI_NODES)
def _csi_nodes() -> list[Kind]:
    from kubeling.registry.kinds.storage.csi_node import CSI_NODE

    return [CSI_NODE]


@_declares(r.CSI_STORAGE_CAPACITIES)
def _csi_storage_capacities() -> list[Kind]:
    from kubeling.registry.kinds.storage.csi_storage_capacity import CSI_STORAGE_CAPACITY

    return [CSI_STORAGE_CAPACITY]


@_declares(r.STORAGE_CLASSES, r.VOLUME_ATTRIBUTES_CLASSES)
def _storage_classes() -> list[Kind]:
    from kubeling.registry.kinds.storage.classes import STORAGE_CLASS, VOLUME_ATTRIBUTES_CLASS

    return [STORAGE_CLASS, VOLUME_ATTRIBUTES_CLASS]


@_declares(r.VOLUME_ATTACHMENTS)
def _volume_attachments() -> list[Kind]:
    from kubeling.registry.kinds.storage.volume_attachment import VOLUME_ATTACHMENT

    return [VOLUME_ATTACHMENT]


@_declares(r.MUTATING_WEBHOOKS, r.VALIDATING_WEBHOOKS)
def _webhooks() -> list[Kind]:
    from kubeling.registry.kinds.admissionregistration.webhooks import MUTATING, VALIDATING

    return [MUTATING, VALIDATING]


@_declares(r.ADMISSION_POLICIES, r.POLICY_BINDINGS)
def _admission_policies() -> list[Kind]:
    from kubeling.registry.kinds.admissionregistration.policies import BINDING, POLICY

    return [POLICY, BINDING]


@_declares(r.CRDS)
def _crds() -> list[Kind]:
    from kubeling.registry.crd.definition.kind import DEFINITION

    return [DEFINITION]


@_declares(r.PRIORITY_CLASSES)
def _priority_classes() -> list[Kind]:
    from kubeling.registry.kinds.scheduling import PRIORITY_CLASS

    return [PRIORITY_CLASS]


@_declares(r.LEASES)
def _leases() -> list[Kind]:
    from kubeling.registry.kinds.coordination import LEASE

    return [LEASE]


@_declares(r.RUNTIME_CLASSES)
def _runtime_classes() -> list[Kind]:
    from kubeling.registry.kinds.node import RUNTIME_CLASS

    return [RUNTIME_CLASS]


@_declares(r.ENDPOINT_SLICES)
def _endpoint_slices() -> list[Kind]:
    from kubeling.registry.kinds.service.endpoints import ENDPOINT_SLICE

    return [ENDPOINT_SLICE]


@_declares(r.DEVICE_CLASSES)
def _device_classes() -> list[Kind]:
    from kubeling.registry.kinds.resource.device_class import DEVICE_CLASS

    return [DEVICE_CLASS]


@_declares(r.RESOURCE_CLAIMS, r.RESOURCE_CLAIM_TEMPLATES)
def _resource_claims() -> list[Kind]:
    from kubeling.registry.kinds.resource.claim import RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE

    return [RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE]


@_declares(r.RESOURCE_SLICES)
def _resource_slices() -> list[Kind]:
    from kubeling.registry.kinds.resource.slice import RESOURCE_SLICE

    return [RESOURCE_SLICE]


@_declares(r.FLOW_SCHEMAS)
def _flow_schemas() -> list[Kind]:
    from kubeling.registry.kinds.flowcontrol.flow_schema import FLOW_SCHEMA

    return [FLOW_SCHEMA]


@_declares(r.PRIORITY_LEVELS)
def _priority_levels() -> list[Kind]:
    from kubeling.registry.kinds.flowcontrol.priority_level import PRIORITY_LEVEL

    return [PRIORITY_LEVEL]


@_declares(r.NODE_METRICS, r.POD_METRICS, owns_table=False)
def _metrics() -> list[Kind]:
    from kubeling.registry.kinds.metrics import OF_NODE, OF_POD

    return [OF_NODE, OF_POD]
