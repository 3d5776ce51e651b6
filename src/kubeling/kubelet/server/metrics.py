"""`/metrics` and `/metrics/resource`, under the names that metrics-server and dashboards read.

Nothing is counted between scrapes: each reply is built from the pods and from fresh measurements.

Upstream: pkg/kubelet/metrics/collectors.
Differs: `/metrics` has only the node's name, the counts of pods and containers, and how full the
claims are.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from kubeling.client.summary import start_times
from kubeling.machinery.objects import Object, key_of
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.usage import Statistics, Usage, total_usage
from kubeling.transport.messages import HttpResponse

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_OF_CONTAINER = ("namespace", "pod", "container")
_OF_VOLUME = {
    "availableBytes": "available_bytes",
    "capacityBytes": "capacity_bytes",
    "usedBytes": "used_bytes",
    "inodes": "inodes",
    "inodesFree": "inodes_free",
    "inodesUsed": "inodes_used",
}


class _Listed(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def of_kubelet(node: str, pods: list[Object], volumes: Mapping[str, list[Object]]) -> HttpResponse:
    """The reply to `/metrics`."""
    return _response(chain(_counts(node, pods), _volumes(chain(*volumes.values()))))


def of_resources(statistics: Statistics, pods: list[Object]) -> HttpResponse:
    """The reply to `/metrics/resource`: the CPU and memory of containers, pods and the node."""
    return _response(_resources(statistics, pods))


def _response(metrics: Iterable[Metric]) -> HttpResponse:
    collectors = CollectorRegistry()
    collectors.register(_Listed(metrics))
    return HttpResponse(200, generate_latest(collectors), _CONTENT_TYPE)


def _counts(node: str, pods: list[Object]) -> Iterator[Metric]:
    running = [sum(map(bool, start_times(pod).values())) for pod in pods]
    name = GaugeMetricFamily("kubelet_node_name", "The node's name.", labels=["node"])
    name.add_metric([node], 1)
    labels = ["container_state"]
    containers = GaugeMetricFamily("kubelet_running_containers", "Containers.", labels=labels)
    containers.add_metric(["running"], sum(running))
    yield from (name, containers)
    yield GaugeMetricFamily("kubelet_running_pods", "Pods that run.", sum(map(bool, running)))


def _volumes(volumes: Iterable[Object]) -> Iterator[Metric]:
    claims = {(v["pvcRef"]["namespace"], v["pvcRef"]["name"]): v for v in volumes if "pvcRef" in v}
    labels = ("namespace", "persistentvolumeclaim")
    for field, name in _OF_VOLUME.items() if claims else ():
        gauge = GaugeMetricFamily(f"kubelet_volume_stats_{name}", "Of a claim.", labels=labels)
        for claim, volume in claims.items():
            if field in volume:
                gauge.add_metric(claim, volume[field])
        yield gauge


def _resources(statistics: Statistics, pods: list[Object]) -> Iterator[Metric]:
    time, measured = statistics.time, statistics.pods.items()
    of_containers = {(*key, name): u for key, usages in measured for name, u in usages.items()}
    yield from _usage("container", _OF_CONTAINER, of_containers, time)
    of_pods = {key: total_usage(usages.values()) for key, usages in measured}
    yield from _usage("pod", _OF_CONTAINER[:2], of_pods, time)
    yield from _usage("node", (), {(): statistics.node}, time)
    starts = GaugeMetricFamily("container_start_time_seconds", "Start.", labels=_OF_CONTAINER)
    for pod in pods:
        for name, start in start_times(pod).items():
            if start:
                starts.add_metric((*key_of(pod), name), parse_timestamp(start))
    yield starts
    yield GaugeMetricFamily("resource_scrape_error", "Whether measuring failed.", 0)


def _usage(
    subject: str, labels: tuple[str, ...], usages: Mapping[Any, Usage], time: float
) -> Iterator[Metric]:
    cpu = CounterMetricFamily(f"{subject}_cpu_usage_seconds_total", "CPU time.", labels=labels)
    memory = GaugeMetricFamily(f"{subject}_memory_working_set_bytes", "Memory.", labels=labels)
    for values, usage in usages.items():
        cpu.add_metric(values, usage.cpu_nanoseconds / 1e9, timestamp=time)
        memory.add_metric(values, usage.memory_bytes, timestamp=time)
    yield from (cpu, memory)
