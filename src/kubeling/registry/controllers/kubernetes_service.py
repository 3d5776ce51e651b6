"""The Service `kubernetes`, by which pods find the API, and the range that it lies in.

A pod reaches the API at the first address of the Service range, by default 10.96.0.1. The API
servers are no pods, so that Service has no selector, and its Endpoints and EndpointSlice are
written here. All three come back if they are deleted.

Every control plane runs this. Were each to write only its own address, they would overwrite each
other for ever, so all work out the same list from the Leases that `peers` keeps.

Upstream: Controller, in pkg/controlplane/controller/kubernetesservice, with the reconcilers in
pkg/controlplane/reconcilers.
Differs: it is woken by changes, where Kubernetes' runs every ten seconds.
"""

from collections.abc import Iterator

from kubeling.client.identity import API_SERVER
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import (
    ENDPOINT_SLICES,
    ENDPOINTS,
    SERVICE_CIDRS,
    SERVICES,
    Resource,
)
from kubeling.machinery.setup_error import SetupError
from kubeling.reconcile.manager import Manager
from kubeling.registry.controllers.peers import addresses_for_pods, on_peers_change
from kubeling.registry.kinds.service.allocator import ADDRESSES, Reservation, record_for
from kubeling.registry.rest.registry import Registry

KEY = ("default", "kubernetes")
_LABELS = {
    SERVICES: {"component": "apiserver", "provider": "kubernetes"},
    ENDPOINTS: {"endpointslice.kubernetes.io/skip-mirror": "true"},
    ENDPOINT_SLICES: {"kubernetes.io/service-name": KEY[1]},
}


def own_address(registry: Registry) -> str:
    """The cluster IP of the Service `kubernetes`."""
    return str(registry.addresses.service_range[1])


def initial_objects(registry: Registry) -> Iterator[Object]:
    """The Service and its endpoints, the ServiceCIDR, and the IPAddress that claims its IP."""
    yield from _wanted(registry).values()
    message = "Kubernetes default Service CIDR is ready"
    ready = {"type": "Ready", "status": "True", "reason": "", "message": message}
    yield SERVICE_CIDRS.type_meta | {
        "metadata": {"name": KEY[1], "finalizers": ["networking.k8s.io/service-cidr-finalizer"]},
        "spec": {"cidrs": [str(registry.addresses.service_range)]},
        "status": {"conditions": [ready | {"lastTransitionTime": registry.timestamp()}]},
    }
    yield record_for(Reservation(ADDRESSES, own_address(registry)), KEY)


def _wanted(registry: Registry) -> dict[Resource, Object]:
    """The Service, its Endpoints and its EndpointSlice, as they should be."""
    hosts, number = addresses_for_pods(registry)
    port = {"name": "https", "port": number, "protocol": "TCP"}
    spec = {
        "type": "ClusterIP",
        "clusterIP": own_address(registry),
        "clusterIPs": [own_address(registry)],
        "ipFamilies": ["IPv4"],
        "ipFamilyPolicy": "SingleStack",
        "internalTrafficPolicy": "Cluster",
        "sessionAffinity": "None",
        "ports": [port | {"port": 443, "targetPort": number}],
    }
    endpoints = [{"addresses": [host], "conditions": {"ready": True}} for host in hosts]
    bodies: dict[Resource, Object] = {
        SERVICES: {"spec": spec, "status": {"loadBalancer": {}}},
        ENDPOINTS: {"subsets": [{"addresses": [{"ip": host} for host in hosts], "ports": [port]}]},
        ENDPOINT_SLICES: {"addressType": "IPv4", "endpoints": endpoints, "ports": [port]},
    }
    return {resource: _head(resource) | body for resource, body in bodies.items()}


def _head(resource: Resource) -> Object:
    meta = {"namespace": KEY[0], "name": KEY[1], "labels": _LABELS[resource]}
    return resource.type_meta | {"metadata": meta}


def _refuse_other_range(registry: Registry) -> None:
    stored = registry.table(SERVICE_CIDRS).get(("", KEY[1]))
    configured = registry.addresses.service_range
    if stored and (first := stored["spec"]["cidrs"][0]) != str(configured):
        raise SetupError(
            f"this cluster's Services are in {first}, not {configured}; give that "
            "as networking.serviceSubnet in a ClusterConfiguration, or make a new cluster"
        )


def attach_kubernetes_service(registry: Registry, manager: Manager) -> None:
    """Keeps the three objects right. Raises SetupError if the Service range has been changed."""
    _refuse_other_range(registry)
    client = manager.client.acting_as(API_SERVER)

    async def reconcile(resource: Resource) -> None:
        wanted, stored = _wanted(registry)[resource], registry.table(resource).get(KEY)
        if stored is None:
            await client.create(resource, wanted)
        elif resource == SERVICES:
            if stored["spec"].get("ports") != (ports := wanted["spec"]["ports"]):
                await client.patch(resource, KEY, {"spec": {"ports": ports}})
        elif (current := wanted | {"metadata": stored["metadata"]}) != stored:
            await client.update(resource, current)

    queue = manager.queue("kubernetes-service", reconcile)

    def wake(_: object = None) -> None:
        for resource in _LABELS:
            queue.add(resource)

    wake()
    for resource in _LABELS:
        registry.table(resource).listen(wake, ("metadata.name", KEY[1]))
    on_peers_change(registry, wake)
