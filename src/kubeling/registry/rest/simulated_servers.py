"""Tells whether a Service leads to a simulated container, which cannot answer a call.

Only then may the API server stand in for a webhook or an extension server. A URL, a local command
and a real container are really called. A Service with no ready pod leads nowhere, and fails as on
Kubernetes: a chart whose operator never becomes ready is broken, and its test must show that.

The trap is a rollout. A simulated pod stops at once, where a real one would serve on for a moment,
so an EndpointSlice may list only a pod that has gone. The Service's own pods then decide.

Upstream: none; Kubernetes has no simulated pods.
"""

from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Object, dig, labels_of, name_of, namespace_of, text_at
from kubeling.machinery.resources import PODS, SERVICES
from kubeling.registry.rest.outbound import slice_endpoints
from kubeling.registry.rest.registry import Registry
from kubeling.rules.pods import is_active, target_port
from kubeling.rules.pretence import SimulatedServer


def simulated_server(registry: Registry, reference: Object | None) -> SimulatedServer | None:
    """What a ServiceReference leads to, if all of its ready endpoints are simulated.

    A webhook that is given by URL has no such reference.
    """
    if not (found := _service_and_port(registry, reference)):
        return None
    backends = _ready_in_slices(registry, *found)
    if not backends:
        selected = _selected(registry, *found)
        backends = [(pod, port) for pod, port in selected if condition_holds(pod, "Ready")]
    nodes = registry.nodes
    if not all(pod and nodes.is_simulated(pod, port) for pod, port in backends):
        return None
    servers = (nodes.simulated_server(pod, port) for pod, port in backends if pod)
    return next(filter(None, servers), None)


def has_simulated_pods(registry: Registry, reference: Object | None) -> bool:
    """Whether any pod behind a ServiceReference is simulated, even one that is not ready."""
    found = _service_and_port(registry, reference)
    selected = _selected(registry, *found) if found else ()
    return any(registry.nodes.is_simulated(pod, port) for pod, port in selected)


def _service_and_port(registry: Registry, reference: Object | None) -> tuple[Object, Object] | None:
    if reference is None or not registry.pretence.is_offered:
        return None
    service = registry.table(SERVICES).get((reference["namespace"], reference["name"]))
    if service is None or service["spec"]["type"] == "ExternalName":
        return None
    ports, number = service["spec"].get("ports", ()), reference.get("port", 443)
    return next(((service, port) for port in ports if port["port"] == number), None)


def _ready_in_slices(
    registry: Registry, service: Object, port: Object
) -> list[tuple[Object | None, int]]:
    """Each ready endpoint's pod and port, but not those that have gone. One may have no pod."""
    namespace, name = namespace_of(service), name_of(service)
    backends: list[tuple[Object | None, int]] = []
    for endpoint, number in slice_endpoints(registry, namespace, name, port.get("name", "")):
        if not dig(endpoint, "conditions", "ready", default=True):
            continue
        # The address alone would not do, since the pods on a node's own network share one.
        if not (pod_name := text_at(endpoint, "targetRef", "name")):
            backends.append((None, number))
        elif (pod := registry.table(PODS).get((namespace, pod_name))) and is_active(pod):
            is_its_own = pod["status"].get("podIP") == endpoint["addresses"][0]
            backends.append((pod if is_its_own else None, number))
    return backends


def _selected(registry: Registry, service: Object, port: Object) -> list[tuple[Object, int]]:
    """The pods that the Service selects, ready or not, each with its number for the port."""
    if not (selector := service["spec"].get("selector")):
        return []
    return [
        (pod, number)
        for pod in registry.table(PODS).named(namespace_of(service)).values()
        if selector.items() <= labels_of(pod).items() and is_active(pod)
        if (number := target_port(port, pod["spec"]))
    ]
