"""How many replicas would bring a measure to its target. Amounts are in thousandths.

The answer is the number of pods times the ratio of the measure to its target. The trap is pods that
have no reading yet. Just after a scale-up the old pods are still busy and the new ones are not
measured, which would call for another scale-up. So the ratio is worked out again, with those pods
taken to be idle, or for a scale-down to be busy.

Upstream: `ReplicaCalculator`, in pkg/controller/podautoscaler/replica_calculator.go.
"""

from collections.abc import Callable, Mapping
from math import ceil
from typing import NamedTuple

from kubeling.controllers.pod_autoscaler.readings import NoMetric, Sample
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import Object, dig, is_terminating, name_of
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.pods import is_sidecar, phase_of, ready_since

_TOLERANCE = 0.1
_CPU_WARM_UP, _FIRST_READINESS_DELAY = 300, 30


class Workload(NamedTuple):
    wanted: int
    """The `spec.replicas` of its scale."""
    existing: int
    """The `status.replicas` of its scale."""
    pods: list[Object]


class PodGroups(NamedTuple):
    """The pods' names, by what is known of them."""

    measured: dict[str, int]
    unready: list[str]
    unmeasured: list[str]

    @property
    def average(self) -> int:
        return _average(self.measured)


def group_pods(
    pods: list[Object], samples: Mapping[str, Sample], cpu_at: float | None
) -> PodGroups:
    """Sorts the pods by what is known of them.

    `cpu_at` is the present time if the samples are of CPU. A pod uses more of that as it starts, so
    its sample counts only once it is ready.
    """
    if not pods:
        raise NoMetric("no pods returned by selector while calculating replica count")
    groups = PodGroups({}, [], [])
    for pod in pods:
        name, sample = name_of(pod), samples.get(name_of(pod))
        if is_terminating(pod) or phase_of(pod) == "Failed":
            continue
        is_warming_up = sample and cpu_at and _is_warming_up(pod, sample, cpu_at)
        if phase_of(pod) == "Pending" or is_warming_up:
            groups.unready.append(name)
        elif sample:
            groups.measured[name] = sample.milli
        else:
            groups.unmeasured.append(name)
    if not groups.measured:
        raise NoMetric("did not receive metrics for targeted pods (pods might be unready)")
    return groups


def for_average(workload: Workload, groups: PodGroups, target: int) -> int:
    """The replicas for a target that is a value for each pod."""
    return _cautiously(workload, groups, lambda values: _average(values) / target, lambda _: target)


def for_utilization(
    workload: Workload, groups: PodGroups, requests: Mapping[str, int], target: int
) -> tuple[int, int]:
    """The replicas for a target in percent of the requests, and the percentage now in use."""

    def percentage(values: Mapping[str, int]) -> int:
        if not (requested := sum(requests[pod] for pod in values)):
            raise NoMetric("no metrics returned matched known pods")
        return 100 * sum(values.values()) // requested

    def busy(pod: str) -> int:
        return requests[pod] * max(100, target) // 100

    replicas = _cautiously(workload, groups, lambda values: percentage(values) / target, busy)
    return replicas, percentage(groups.measured)


def for_total(workload: Workload, value: int, target: int) -> int:
    """The replicas for a target that is one value for the whole workload."""
    if _is_tolerable(value / target):
        return workload.wanted
    if not workload.pods:
        why = "no pods returned by selector while calculating replica count"
        raise NoMetric(f"unable to calculate ready pods: {why}")
    running = (pod for pod in workload.pods if phase_of(pod) == "Running")
    return ceil(value / target * sum(ready_since(pod) is not None for pod in running))


def for_shared_total(workload: Workload, value: int, target: int) -> int:
    """The replicas for one value, such as the length of a queue, with a target for each pod."""
    if workload.existing and _is_tolerable(value / (target * workload.existing)):
        return workload.existing
    return ceil(value / target)


def request_of(pod: Object, resource: str, only: str) -> int:
    """What the pod's containers and sidecars request, or the one that `only` names."""
    spec, total = pod["spec"], 0
    if not only and (shared := dig(spec, "resources", "requests", resource)):
        return parse_quantity(shared).milli
    for container in (*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ()))):
        if only in ("", container["name"]):
            if (request := dig(container, "resources", "requests", resource)) is None:
                where = f"container {container['name']} of Pod {name_of(pod)}"
                raise NoMetric(f"missing request for {resource} in {where}")
            total += parse_quantity(request).milli
    return total


def _cautiously(
    workload: Workload,
    groups: PodGroups,
    ratio_of: Callable[[Mapping[str, int]], float],
    busy: Callable[[str], int],
) -> int:
    """A pod of which nothing is known is taken to speak against the change."""
    ratio = ratio_of(groups.measured)
    assumed: dict[str, int] = {}
    if ratio > 1:
        assumed = dict.fromkeys([*groups.unmeasured, *groups.unready], 0)
    elif ratio < 1:
        assumed = {pod: busy(pod) for pod in groups.unmeasured}
    values = groups.measured | assumed
    damped = ratio_of(values)
    replicas = ceil(damped * len(values))
    ratio_turned = (damped - 1) * (ratio - 1) < 0
    wrong_way = (damped - 1) * (replicas - workload.wanted) < 0
    if _is_tolerable(damped) or (assumed and (ratio_turned or wrong_way)):
        return workload.wanted
    return replicas


def _average(values: Mapping[str, int]) -> int:
    return sum(values.values()) // len(values)


def _is_tolerable(ratio: float) -> bool:
    return 1 - _TOLERANCE <= ratio <= 1 + _TOLERANCE


def _is_warming_up(pod: Object, sample: Sample, now: float) -> bool:
    ready, start = find_condition(conditions_of(pod), "Ready"), pod["status"].get("startTime")
    if not ready or not start:
        return True
    started, changed = map(parse_timestamp, (start, ready.get("lastTransitionTime") or start))
    if now < started + _CPU_WARM_UP:
        return bool(ready["status"] == "False" or sample.since < changed)
    # Later on, only a pod that has never been ready is left out.
    return bool(ready["status"] == "False" and changed < started + _FIRST_READINESS_DELAY)
