"""What each of an autoscaler's metrics proposes, in the words of its status and events.

Each of the five types of metric is read from its API (`readings.py`), and given to the formula that
fits its target (`replicas.py`).

Upstream: `computeReplicasForMetric`, in pkg/controller/podautoscaler/horizontal.go.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kubeling.controllers.pod_autoscaler import replicas
from kubeling.controllers.pod_autoscaler.readings import MetricsApis, NoMetric
from kubeling.controllers.pod_autoscaler.replicas import Workload, group_pods
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object, name_of, text_at, updated
from kubeling.machinery.quantity import Quantity, Style, parse_quantity
from kubeling.machinery.resources import Resource


class Proposal(NamedTuple):
    """The replicas that one metric asks for, its description, and its entry in the status."""

    replicas: int
    origin: str
    status: Object


class Failure(NamedTuple):
    """Why a metric could not be read. `what` describes the metric."""

    reason: str
    message: str
    what: str


_Reading = tuple[int, str, Object]  # the replicas, their origin, and the current value


class Proposer(NamedTuple):
    apis: MetricsApis
    resolve: Callable[[Object], Awaitable[Resource]]
    workload: Workload
    selector: str
    now: float

    async def propose(self, metric: Object) -> Proposal | Failure:
        type_ = metric["type"]
        field = type_[0].lower() + type_[1:]
        source = metric[field]
        read, what = {
            "Resource": (self._resource, f"{source.get('name')} resource"),
            "ContainerResource": (self._resource, f"{source.get('container')} container"),
            "Pods": (self._pods, "pods"),
            "Object": (self._object, "object"),
            "External": (self._external, f"{text_at(source, 'metric', 'name')} external"),
        }[type_]
        try:
            count, origin, current = await read(source)
        except NoMetric as error:
            return Failure(f"FailedGet{type_}Metric", str(error), what)
        status = updated(source, target=None, current=current)
        return Proposal(count, origin, {"type": type_, field: status})

    async def _resource(self, source: Object) -> _Reading:
        name, container, target = source["name"], source.get("container", ""), source["target"]
        workload, by_value = self.workload, "averageValue" in target
        with _explained(f"failed to get {name} {'usage' if by_value else 'utilization'}: "):
            with _explained(f"unable to get metrics for resource {name}: "):
                samples = await self.apis.of_resource(name, container, self.selector)
            groups = group_pods(workload.pods, samples, self.now if name == "cpu" else None)
            style: Style = "binary" if name == "memory" else "decimal"
            current: Object = {"averageValue": _amount(groups.average, style)}
            if by_value:
                count = replicas.for_average(workload, groups, _milli(target, "averageValue"))
                return count, f"{name} resource", current
            requests = {name_of(p): replicas.request_of(p, name, container) for p in workload.pods}
            count, current["averageUtilization"] = replicas.for_utilization(
                workload, groups, requests, target["averageUtilization"]
            )
        what = "container resource" if container else "resource"
        return count, f"{name} {what} utilization (percentage of request)", current

    async def _pods(self, source: Object) -> _Reading:
        name = source["metric"]["name"]
        with _explained(f"unable to get metric {name}: "):
            samples = await self.apis.of_pods(source["metric"], self.selector)
        groups = group_pods(self.workload.pods, samples, None)
        target = _milli(source["target"], "averageValue")
        count = replicas.for_average(self.workload, groups, target)
        return count, f"pods metric {name}", {"averageValue": _amount(groups.average)}

    async def _object(self, source: Object) -> _Reading:
        metric, subject, target = source["metric"], source["describedObject"], source["target"]
        where = f"{subject['kind']} on {self.apis.namespace} {subject['name']}"
        with _explained(f"unable to get metric {metric['name']}: {where}/"):
            value = await self.apis.of_object(metric, await self.resolve(subject), subject["name"])
        if target["type"] == "AverageValue":
            return self._shared(value, target, metric)
        return self._whole(value, target, f"{subject['kind']} metric {metric['name']}")

    async def _external(self, source: Object) -> _Reading:
        metric, target = source["metric"], source["target"]
        which = f"{self.apis.namespace}/{metric['name']}/{_go_selector(metric)}"
        with _explained(f"unable to get external metric {which}: "):
            value = await self.apis.external(metric)
        if "averageValue" in target:
            return self._shared(value, target, metric)
        return self._whole(value, target, _external_origin(metric))

    def _whole(self, value: int, target: Object, origin: str) -> _Reading:
        count = replicas.for_total(self.workload, value, _milli(target, "value"))
        return count, origin, {"value": _amount(value)}

    def _shared(self, value: int, target: Object, metric: Object) -> _Reading:
        count = replicas.for_shared_total(self.workload, value, _milli(target, "averageValue"))
        share = -(-value // max(1, self.workload.existing))  # rounded up
        return count, _external_origin(metric), {"averageValue": _amount(share)}


@contextmanager
def _explained(preface: str) -> Iterator[None]:
    try:
        yield
    except (NoMetric, ApiError) as error:
        raise NoMetric(f"{preface}{error}") from None


def _milli(target: Object, field: str) -> int:
    if field not in target:
        raise NoMetric(f"invalid metric source: its target has no {field}")
    return parse_quantity(target[field]).milli


def _amount(milli: int, style: Style = "decimal") -> str:
    return str(Quantity(milli * 10**6, style))


def _external_origin(metric: Object) -> str:
    return f"external metric {metric['name']}({_go_selector(metric)})"


def _go_selector(metric: Object) -> str:
    """The metric's selector as Go prints it, which is how Kubernetes' messages have it."""
    if (selector := metric.get("selector")) is None:
        return "nil"
    labels = "".join(f"{k}: {v}," for k, v in sorted(selector.get("matchLabels", {}).items()))
    requirements = "".join(
        f"LabelSelectorRequirement{{Key:{each['key']},Operator:{each['operator']},"
        f"Values:[{' '.join(each.get('values', ()))}],}},"
        for each in selector.get("matchExpressions", ())
    )
    return (
        f"&LabelSelector{{MatchLabels:map[string]string{{{labels}}},"
        f"MatchExpressions:[]LabelSelectorRequirement{{{requirements}}},}}"
    )
