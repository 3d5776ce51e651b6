"""The APIServices that stand for what this server serves itself.

Their priorities order discovery, and so decide which group kubectl takes when two have a resource
of the same name. Custom resources rank below all built-in groups.

Upstream: makeAPIService and the table of priorities, in pkg/controlplane/apiserver/aggregator.go.
"""

from collections.abc import Iterator

from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import API_SERVICES
from kubeling.registry.rest.registry import Registry

AUTOMANAGED = "kube-aggregator.kubernetes.io/automanaged"
ALWAYS_AVAILABLE = {
    "type": "Available",
    "status": "True",
    "reason": "Local",
    "message": "Local APIServices are always available",
}
_CUSTOM_PRIORITIES = (1000, 100)
_PRIORITIES = {
    "v1": (18000, 1),
    API_SERVICES.api_version: (20001, 1),  # it has no APIService, and none can outrank it
    "apps/v1": (17800, 15),
    "events.k8s.io/v1": (17750, 15),
    "authentication.k8s.io/v1": (17700, 15),
    "authorization.k8s.io/v1": (17600, 15),
    "autoscaling/v2": (17500, 30),
    "autoscaling/v1": (17500, 15),
    "batch/v1": (17400, 15),
    "certificates.k8s.io/v1": (17300, 15),
    "networking.k8s.io/v1": (17200, 15),
    "policy/v1": (17100, 15),
    "rbac.authorization.k8s.io/v1": (17000, 15),
    "storage.k8s.io/v1": (16800, 15),
    "admissionregistration.k8s.io/v1": (16700, 15),
    "apiextensions.k8s.io/v1": (16700, 15),
    "scheduling.k8s.io/v1": (16600, 15),
    "coordination.k8s.io/v1": (16500, 15),
    "node.k8s.io/v1": (16300, 15),
    "discovery.k8s.io/v1": (16200, 15),
    "resource.k8s.io/v1": (16200, 21),
    "flowcontrol.apiserver.k8s.io/v1": (16100, 21),
}


def service_name(api_version: str) -> str:
    group, _, version = api_version.rpartition("/")
    return f"{version}.{group}"


def local_spec(api_version: str) -> Object:
    group, _, version = api_version.rpartition("/")
    of_group, of_version = _PRIORITIES.get(api_version, _CUSTOM_PRIORITIES)
    spec = {"version": version, "groupPriorityMinimum": of_group, "versionPriority": of_version}
    return filled(spec, group=group or None)


def local_service(api_version: str, managed: str) -> Object:
    """`managed` is `true` for one that is kept up, or `onstart` for one that is made only once."""
    metadata = {"name": service_name(api_version), "labels": {AUTOMANAGED: managed}}
    return API_SERVICES.type_meta | {"metadata": metadata, "spec": local_spec(api_version)}


def built_in_services(registry: Registry) -> Iterator[Object]:
    status = {"conditions": [ALWAYS_AVAILABLE | {"lastTransitionTime": registry.timestamp()}]}
    for api_version in _PRIORITIES:
        if api_version != API_SERVICES.api_version:
            yield local_service(api_version, "onstart") | {"status": status}
