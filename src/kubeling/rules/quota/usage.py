"""What an object uses, under the names by which a quota limits it.

A pod that requests one CPU uses 1 each of `pods`, `count/pods`, `cpu` and `requests.cpu`. Once it
has finished it uses only `count/pods`, which counts stored objects.

Upstream: `PodUsageFunc` and its neighbours, in pkg/quota/v1/evaluator/core.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from kubeling.machinery import resources
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import EMPTY, Object, dig, is_terminating, text_at
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.machinery.resources import Resource
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.pods import Amounts, add_amounts, amounts, container_totals, is_finished
from kubeling.rules.volumes import requested_storage, storage_class_of

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_STORAGE_CLASS = ".storageclass.storage.k8s.io/"
_DEVICE_CLASS = ".deviceclass.resource.k8s.io/devices"
_ALL_DEVICES = 32  # the most that one claim can be given
_NEVER_COUNTED = ("events", "events.events.k8s.io", "bindings")
_COUNTED_BY_PLAIN_NAME = (
    *("configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers"),
    *("resourcequotas", "secrets", "services"),
)
_UNIT = 10**9


@lru_cache(maxsize=1024)
def _resource_using(name: str) -> str:
    """The resource whose objects use what a quota limits under this name. Empty if none does."""
    if name.startswith("count/"):
        counted = name.removeprefix("count/")
        return "" if counted in _NEVER_COUNTED else counted
    if name in _COUNTED_BY_PLAIN_NAME or name in ("services.nodeports", "services.loadbalancers"):
        return name.partition(".")[0]
    if name.rpartition(_STORAGE_CLASS)[2] in ("requests.storage", "persistentvolumeclaims"):
        return resources.PERSISTENT_VOLUME_CLAIMS.qualified
    if name.endswith(_DEVICE_CLASS):
        return resources.RESOURCE_CLAIMS.qualified
    asked = name.removeprefix("requests.")
    compute = asked in _COMPUTE or name.removeprefix("limits.") in _COMPUTE
    extended = asked != name and "/" in name and "kubernetes.io/" not in name
    return resources.PODS.qualified if compute or extended or asked.startswith("hugepages-") else ""


def limited_names(hard: Iterable[str], resource: Resource) -> list[str]:
    """Of the names in a quota's `hard`, those that objects of this resource use."""
    qualified = resource.qualified
    return sorted(name for name in hard if _resource_using(name) == qualified)


def usage_of(resource: Resource, obj: Object, now: float) -> Amounts:
    name = resource.qualified
    count = {f"count/{name}": Quantity(_UNIT)}
    if resource == resources.PODS and (is_finished(obj) or now > counts_until(obj)):
        return count
    if name in _COUNTED_BY_PLAIN_NAME:
        count[name] = Quantity(_UNIT)
    return count | _MEASURES[resource](obj) if resource in _MEASURES else count


def counts_until(pod: Object) -> float:
    """When a pod stops counting. One that is stuck terminating must not block its replacement."""
    if not is_terminating(pod):
        return float("inf")
    meta = pod["metadata"]
    grace: int = meta.get("deletionGracePeriodSeconds", 0)
    return parse_timestamp(meta["deletionTimestamp"]) + grace


def excess(left: Amounts, right: Amounts) -> Amounts:
    """By how much each amount on the left exceeds that on the right, where it does."""
    gaps = ((name, amount - right.get(name, Quantity())) for name, amount in left.items())
    return {name: gap for name, gap in gaps if gap.nanos > 0}


def _of_pod(pod: Object) -> Amounts:
    spec = _as_resized(pod)
    requests, limits = (
        container_totals(spec, side) | amounts(dig(spec, "resources", side, default=EMPTY))
        for side in ("requests", "limits")
    )
    overhead = amounts(spec.get("overhead", EMPTY))
    requests = add_amounts(requests, overhead)
    limits = add_amounts(limits, {name: overhead[name] for name in overhead if limits.get(name)})
    plain = {n: amount for n, amount in requests.items() if "/" not in n}
    prefixed = {f"requests.{name}": amount for name, amount in requests.items()}
    return plain | prefixed | {f"limits.{name}": amount for name, amount in limits.items()}


def _as_resized(pod: Object) -> Object:
    """The spec, in which a container that is being resized has the larger of its two sizes."""
    spec: Object = pod["spec"]
    pending = find_condition(conditions_of(pod), "PodResizePending")
    feasible = text_at(pending, "reason") != "Infeasible"
    for field in ("containers", "initContainers"):
        statuses = dig(pod, "status", f"{field[:-1]}Statuses", default=())
        if sized := {status["name"]: status for status in statuses if "resources" in status}:
            resized = [_resized(c, sized.get(c["name"]), feasible) for c in spec.get(field, ())]
            spec = spec | {field: resized}
    return spec


def _resized(container: Object, status: Object | None, feasible: bool) -> Object:
    if status is None:
        return container
    sizes = [status["resources"], {"requests": status.get("allocatedResources", EMPTY)}]
    largest: Object = {"requests": {}, "limits": {}}
    for size in [container["resources"], *sizes] if feasible else sizes:
        for side, known in largest.items():
            for name, text in size.get(side, EMPTY).items():
                known[name] = max(known.get(name, text), text, key=parse_quantity)
    return container | {"resources": largest}


def _of_service(service: Object) -> Amounts:
    spec = service["spec"]
    balanced = spec.get("type") == "LoadBalancer"
    ports = spec.get("ports", ()) if balanced or spec.get("type") == "NodePort" else ()
    if balanced and spec.get("allocateLoadBalancerNodePorts") is False:
        ports = [port for port in ports if "nodePort" in port]
    return {
        "services.nodeports": Quantity(len(ports) * _UNIT),
        "services.loadbalancers": Quantity(balanced * _UNIT),
    }


def _of_volume_claim(claim: Object) -> Amounts:
    allocated = parse_quantity(dig(claim, "status", "allocatedResources", "storage", default="0"))
    size = max(requested_storage(claim), allocated)
    used = {"requests.storage": Quantity(size.value * _UNIT, size.style)}
    if class_ := storage_class_of(claim):
        used[f"{class_}{_STORAGE_CLASS}requests.storage"] = used["requests.storage"]
        used[f"{class_}{_STORAGE_CLASS}persistentvolumeclaims"] = Quantity(_UNIT)
    return used


def _of_resource_claim(claim: Object) -> Amounts:
    total: Counter[str] = Counter()
    for request in dig(claim, "spec", "devices", "requests", default=()):
        worst: Counter[str] = Counter()
        for option in request.get("firstAvailable") or [request.get("exactly", EMPTY)]:
            takes_all = option.get("allocationMode") == "All"
            count = _ALL_DEVICES if takes_all else option.get("count", 0)
            worst |= Counter({text_at(option, "deviceClassName"): count})
        total += worst
    return {f"{name}{_DEVICE_CLASS}": Quantity(count * _UNIT) for name, count in total.items()}


_MEASURES = {
    resources.PODS: _of_pod,
    resources.SERVICES: _of_service,
    resources.PERSISTENT_VOLUME_CLAIMS: _of_volume_claim,
    resources.RESOURCE_CLAIMS: _of_resource_claim,
}
