"""What every component must agree on about a pod: its state, its requests and its QoS class.

A pod's request is no plain sum. Init containers run one at a time and before the others, so only
the largest counts, while a sidecar keeps running and adds to all that start after it.

Upstream: `PodRequests`, in staging/src/k8s.io/component-helpers/resource, and `GetPodQOS`, in
pkg/apis/core/v1/helper/qos.
"""

from collections.abc import Iterator, Mapping

from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import EMPTY, Object, dig, is_terminating
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.machinery.sharing import once_per_value
from kubeling.machinery.times import parse_timestamp

CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
Amounts = dict[str, Quantity]
JOB_TRACKING = "batch.kubernetes.io/job-tracking"
"""The finalizer that holds a pod until its Job has counted it."""
_ZERO = Quantity()


def node_of(pod: Object) -> str:
    node: str = pod["spec"].get("nodeName", "")
    return node


def by_node(pod: Object) -> tuple[str]:
    """Indexes a pod by the name of its node, which is empty while it has none."""
    return (node_of(pod),)


def phase_of(pod: Object) -> str:
    phase: str = pod["status"].get("phase", "")
    return phase


def is_finished(pod: Object) -> bool:
    return phase_of(pod) in ("Succeeded", "Failed")


def is_active(pod: Object) -> bool:
    """Whether a pod is running or is yet to run, and is not being deleted."""
    return not is_finished(pod) and not is_terminating(pod)


def ready_since(pod: Object) -> float | None:
    """When the pod became ready, or None if it is not."""
    condition = find_condition(conditions_of(pod), "Ready")
    if condition is None or condition["status"] != "True":
        return None
    since = condition.get("lastTransitionTime")
    return parse_timestamp(since) if since else 0.0


def is_sidecar(init_container: Object) -> bool:
    return init_container.get("restartPolicy") == "Always"


def all_containers(spec: Object) -> Iterator[Object]:
    for field in CONTAINER_LISTS:
        yield from spec.get(field) or ()


def container_ports(pod: Object) -> Iterator[Object]:
    return (port for each in all_containers(pod["spec"]) for port in each.get("ports", ()))


def target_port(port: Object, pod_spec: Object) -> int | None:
    """A pod's number for a port of a Service. None if it lacks a port of that name."""
    target = port["targetPort"]
    if isinstance(target, int):
        return target
    sidecars = filter(is_sidecar, pod_spec.get("initContainers", ()))
    for container in (*pod_spec["containers"], *sidecars):
        for offered in container.get("ports", ()):
            if (offered.get("name"), offered["protocol"]) == (target, port["protocol"]):
                return int(offered["containerPort"])
    return None


def servers_of(pod: Object, port: int) -> list[Object]:
    """The containers that may listen on a port: those that declare it, or else any."""
    spec = pod["spec"]
    containers = [*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ()))]
    declaring = [
        each
        for each in containers
        if any(declared["containerPort"] == port for declared in each.get("ports", ()))
    ]
    return declaring or containers


def container_statuses(pod: Object) -> Iterator[Object]:
    for field in ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"):
        yield from pod["status"].get(field) or ()


def amounts(resource_list: Mapping[str, str]) -> Amounts:
    return {name: parse_quantity(text) for name, text in resource_list.items()}


def add_amounts(left: Amounts, right: Amounts) -> Amounts:
    return left | {name: left.get(name, _ZERO) + amount for name, amount in right.items()}


def _larger(left: Amounts, right: Amounts) -> Amounts:
    return left | {name: max(amount, left.get(name, _ZERO)) for name, amount in right.items()}


def container_totals(spec: Object, side: str) -> Amounts:
    """The most that the pod's containers need at any one time; `side` is requests or limits."""
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container in spec.get("initContainers", ()):
        running = add_amounts(sidecars, amounts(dig(container, "resources", side, default=EMPTY)))
        peak = _larger(peak, running)
        if is_sidecar(container):
            sidecars = running
    total = sidecars
    for container in spec["containers"] or ():
        total = add_amounts(total, amounts(dig(container, "resources", side, default=EMPTY)))
    return _larger(total, peak)


@once_per_value
def pod_requests(spec: Object) -> Amounts:
    """The room that a pod takes: its own requests or else its containers', plus the overhead."""
    pod_level = amounts(dig(spec, "resources", "requests", default=EMPTY))
    overhead = amounts(spec.get("overhead", EMPTY))
    return add_amounts(container_totals(spec, "requests") | pod_level, overhead)


@once_per_value
def qos_class(spec: Object) -> str:
    """Guaranteed if all CPU and memory limits are set and equal the requests.

    BestEffort if no such request or limit is set, and otherwise Burstable.
    """
    holders = [spec] if spec.get("resources") else all_containers(spec)
    pairs = [
        (_stated(holder, "requests", name), _stated(holder, "limits", name))
        for holder in holders
        for name in ("cpu", "memory")
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    is_guaranteed = all(0 < limit.nanos == request.nanos for request, limit in pairs)
    return "Guaranteed" if is_guaranteed else "Burstable"


def _stated(holder: Object, side: str, name: str) -> Quantity:
    return parse_quantity(dig(holder, "resources", side, name, default="0"))
