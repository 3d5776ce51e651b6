"""`/metrics/cadvisor`: what each running container uses, under the names that dashboards read.

Every runtime measures CPU time and memory. For real containers the kernel has also counted
throttling, disks and traffic. A simulated container has no such figures, and none is made up.

Upstream: `PrometheusCollector`, in github.com/google/cadvisor/metrics, which the kubelet embeds.
Differs: there are series for containers and for the whole node, but none for the cgroups between
them. Samples have no timestamps, since they are read for the scrape.
"""

from collections.abc import Iterator, Mapping

from kubeling.kubelet.server.local_node import LocalNode
from kubeling.machinery.metrics import Metric, single
from kubeling.machinery.objects import EMPTY, Object, key_of, uid_of
from kubeling.machinery.quantity import parse_quantity
from kubeling.rules.usage import Usage
from kubeling.runtime.host_resources import Figure
from kubeling.runtime.image_names import full_name
from kubeling.runtime.state import Container, PodState

_CPU_PERIOD = 100_000
_HELP = {
    "cpu_usage_seconds_total": "CPU time.",
    "cpu_cfs_periods_total": "Periods in which it ran under a CPU limit.",
    "cpu_cfs_throttled_periods_total": "Those in which the limit held it back.",
    "cpu_cfs_throttled_seconds_total": "For how long the limit held it back.",
    "memory_working_set_bytes": "Memory that could not be reclaimed under pressure.",
    "memory_usage_bytes": "All memory in use.",
    "memory_rss": "Anonymous memory, in bytes.",
    "memory_cache": "The page cache, in bytes.",
    "memory_swap": "Swap, in bytes.",
    "spec_memory_limit_bytes": "The memory limit, or 0 for none.",
    "spec_cpu_quota": "The microseconds of CPU time that the limit allows in a period.",
    "spec_cpu_period": "The length of that period, in microseconds.",
    "start_time_seconds": "When it started.",
    "last_seen": "When it was measured.",
}
_Labels = dict[str, str]
_WHOLE_NODE = {"container": "", "id": "/", "image": "", "name": "", "namespace": "", "pod": ""}


async def of_containers(node: LocalNode) -> list[Metric]:
    statistics = await node.statistics()
    found = [(_WHOLE_NODE, figure) for figure in _of_usage(statistics.node)]
    for pod in node.pods():
        if usages := statistics.pods.get(key_of(pod)):
            state = await node.kubelet.observe(pod)
            found += await _of_pod(node, pod, state, usages, statistics.time)
    return [*_grouped(found), *_of_machine(node.node_object())]


async def _of_pod(
    node: LocalNode, pod: Object, state: PodState, usages: Mapping[str, Usage], now: float
) -> list[tuple[_Labels, Figure]]:
    host = node.kubelet.runtime.host_resources
    runs = [run for name in usages if (run := state.latest(name)) and run.state == "running"]
    found = []
    for run in runs:
        labels = _labels(pod, run.name, run.id, full_name(run.image))
        figures = [*_of_usage(usages[run.name]), *_of_run(run), Figure("last_seen", now)]
        figures += host.container_figures(pod, run.id) if host else ()
        found += [(labels, figure) for figure in figures]
    if host and runs and not pod["spec"].get("hostNetwork"):  # which would be the node's traffic
        labels = _labels(pod, "", runs[0].sandbox_id, host.sandbox_image)
        found += [(labels, figure) for figure in host.network_figures(pod, runs[0].id)]
    return found


def _labels(pod: Object, container: str, run_id: str, image: str) -> _Labels:
    """`id` has the form of a cgroup's path, from which some queries take the pod's uid."""
    namespace, name = key_of(pod)
    return {
        "container": container,
        "id": f"/kubepods/pod{uid_of(pod)}/{run_id}",
        "image": image,
        "name": run_id,
        "namespace": namespace,
        "pod": name,
    }


def _of_usage(usage: Usage) -> Iterator[Figure]:
    yield Figure("cpu_usage_seconds_total", usage.cpu_nanoseconds / 1e9, {"cpu": "total"})
    yield Figure("memory_working_set_bytes", usage.memory_bytes)
    yield Figure("memory_usage_bytes", usage.memory_bytes + usage.idle_cache_bytes)
    yield Figure("memory_rss", usage.resident_bytes)


def _of_run(run: Container) -> Iterator[Figure]:
    limits = run.resources.get("limits", EMPTY)
    yield Figure("start_time_seconds", run.started_at)
    yield Figure("spec_memory_limit_bytes", parse_quantity(limits.get("memory", "0")).value)
    yield Figure("spec_cpu_period", _CPU_PERIOD)
    if cpu := parse_quantity(limits.get("cpu", "0")):
        yield Figure("spec_cpu_quota", cpu.milli * _CPU_PERIOD // 1000)


def _grouped(found: list[tuple[_Labels, Figure]]) -> Iterator[Metric]:
    by_name: dict[str, list[tuple[_Labels, float]]] = {}
    for labels, figure in found:
        by_name.setdefault(figure.name, []).append(({**labels, **figure.labels}, figure.value))
    for name, samples in by_name.items():
        yield Metric(
            "counter" if name.endswith("_total") else "gauge",
            f"container_{name}",
            _HELP.get(name, "As the kernel has counted it."),
            tuple(samples[0][0]),
            {tuple(labels.values()): value for labels, value in samples},
        )


def _of_machine(node: Object) -> Iterator[Metric]:
    capacity = node["status"].get("capacity", EMPTY)
    cpu, memory = (parse_quantity(capacity.get(name, "0")) for name in ("cpu", "memory"))
    yield Metric("gauge", "machine_cpu_cores", "The node's CPUs.", (), single(cpu.milli / 1000))
    yield Metric("gauge", "machine_memory_bytes", "The node's memory.", (), single(memory.value))
