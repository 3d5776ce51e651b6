"""The Service `kubernetes`, by which pods find the API, and the range that it lies in."""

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
from kubeling.registry.rest.registry import Registry

KEY = ("default", "kubernetes")


def _object(resource: Resource, labels: dict[str, str], **fields: object) -> Object:
    meta = {"namespace": KEY[0], "name": KEY[1], "labels": labels}
    return resource.type_meta | {"metadata": meta, **fields}


def own_address(registry: Registry) -> str:
    return str(registry.addresses.service_range[1])


def _port(registry: Registry) -> Object:
    return {"name": "https", "port": addresses_for_pods(registry)[1], "protocol": "TCP"}


def own_service(registry: Registry) -> Object:
    spec = {
        "type": "ClusterIP",
        "clusterIP": own_address(registry),
        "clusterIPs": [own_address(registry)],
        "ipFamilies": ["IPv4"],
        "ipFamilyPolicy": "SingleStack",
        "internalTrafficPolicy": "Cluster",
        "sessionAffinity": "None",
        "ports": [_port(registry) | {"port": 443, "targetPort": _port(registry)["port"]}],
    }
    labels = {"component": "apiserver", "provider": "kubernetes"}
    return _object(SERVICES, labels, spec=spec, status={"loadBalancer": {}})


def own_endpoints(registry: Registry) -> Object:
    addresses = [{"ip": each} for each in addresses_for_pods(registry)[0]]
    subset = {"addresses": addresses, "ports": [_port(registry)]}
    return _object(ENDPOINTS, {"endpointslice.kubernetes.io/skip-mirror": "true"}, subsets=[subset])


def own_slice(registry: Registry) -> Object:
    addresses = addresses_for_pods(registry)[0]
    endpoints = [{"addresses": [each], "conditions": {"ready": True}} for each in addresses]
    fields = {"addressType": "IPv4", "endpoints": endpoints, "ports": [_port(registry)]}
    return _object(ENDPOINT_SLICES, {"kubernetes.io/service-name": KEY[1]}, **fields)


def own_range(registry: Registry) -> Object:
    ready = {"type": "Ready", "status": "True", "reason": ""}
    ready |= {
        "message": "Kubernetes default Service CIDR is ready",
        "lastTransitionTime": registry.timestamp(),
    }
    return SERVICE_CIDRS.type_meta | {
        "metadata": {"name": KEY[1], "finalizers": ["networking.k8s.io/service-cidr-finalizer"]},
        "spec": {"cidrs": [str(registry.addresses.service_range)]},
        "status": {"conditions": [ready]},
    }


def _refuse_other_range(registry: Registry) -> None:
    stored = registry.table(SERVICE_CIDRS).get(("", KEY[1]))
    configured = registry.addresses.service_range
    if stored and (first := stored["spec"]["cidrs"][0]) != str(configured):
        raise SetupError(
            f"this cluster's Services are in {first}, not {configured}; give that "
            "as networking.serviceSubnet in a ClusterConfiguration, or make a new cluster"
        )


def keep_own_service(registry: Registry, manager: Manager) -> None:
    """Brings them back if they are deleted, and follows the API servers as they come and go."""
    _refuse_other_range(registry)
    makers = {SERVICES: own_service, ENDPOINTS: own_endpoints, ENDPOINT_SLICES: own_slice}
    client = manager.client.acting_as(API_SERVER)

    async def keep(resource: Resource) -> None:
        wanted, stored = makers[resource](registry), registry.table(resource).get(KEY)
        if stored is None:
            await client.create(resource, wanted)
        elif resource == SERVICES:
            if stored["spec"].get("ports") != (ports := wanted["spec"]["ports"]):
                await client.patch(resource, KEY, {"spec": {"ports": ports}})
        elif (current := wanted | {"metadata": stored["metadata"]}) != stored:
            await client.update(resource, current)

    queue = manager.queue("kubernetes-service", keep)

    def wake(_: object = None) -> None:
        for resource in makers:
            queue.add(resource)

    wake()
    for resource in makers:
        registry.table(resource).listen(wake, ("metadata.name", KEY[1]))
    on_peers_change(registry, wake)
