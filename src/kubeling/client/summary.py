"""Writes and reads `/stats/summary`, the form in which a kubelet's statistics travel.

Upstream: `Summary`, in staging/src/k8s.io/kubelet/pkg/apis/stats/v1alpha1.
"""

from collections.abc import Iterable, Iterator, Mapping

from kubeling.machinery.objects import Object, dig, filled, key_of, name_of, uid_of
from kubeling.machinery.times import parse_timestamp, timestamp
from kubeling.rules.pods import container_statuses
from kubeling.rules.usage import Statistics, Usage, total_usage


def summary_of(
    statistics: Statistics,
    node: Object,
    pods: Iterable[Object],
    volumes: Mapping[str, list[Object]],
) -> Object:
    """The reply for one node. `volumes` has the statistics of each pod's volumes, by its UID."""
    time = timestamp(statistics.time)
    identity = {"nodeName": name_of(node), "startTime": node["metadata"]["creationTimestamp"]}
    return {
        "node": identity | _figures(statistics.node, time),
        "pods": [
            filled(each, volume=volumes.get(each["podRef"]["uid"]))
            for each in _pods(statistics, pods, time)
        ],
    }


def _pods(statistics: Statistics, pods: Iterable[Object], time: str) -> Iterator[Object]:
    for pod in pods:
        if usages := statistics.pods.get(key := key_of(pod)):
            starts = start_times(pod)
            yield {
                "podRef": {"name": key[1], "namespace": key[0], "uid": uid_of(pod)},
                "startTime": pod["status"].get("startTime"),
                "containers": [
                    {"name": name, "startTime": starts.get(name), **_figures(usage, time)}
                    for name, usage in usages.items()
                ],
                **_figures(total_usage(usages.values()), time),
            }


def start_times(pod: Object) -> dict[str, str | None]:
    """When each container of a pod started, or None if it is not running."""
    return {s["name"]: dig(s, "state", "running", "startedAt") for s in container_statuses(pod)}


def _figures(usage: Usage, time: str) -> Object:
    cpu = {"usageNanoCores": usage.nano_cores, "usageCoreNanoSeconds": usage.cpu_nanoseconds}
    return {
        "cpu": {"time": time, **cpu},
        "memory": {
            "time": time,
            "workingSetBytes": usage.memory_bytes,
            "usageBytes": usage.memory_bytes + usage.idle_cache_bytes,
            "rssBytes": usage.resident_bytes,
        },
    }


def statistics_from(summary: Object) -> Statistics:
    """Raises LookupError, TypeError or ValueError if it is no summary."""
    pods = {
        (pod["podRef"]["namespace"], pod["podRef"]["name"]): {
            container["name"]: _usage(container) for container in pod["containers"]
        }
        for pod in summary["pods"] or ()
        if pod["containers"]
    }
    node = summary["node"]
    return Statistics(parse_timestamp(node["cpu"]["time"]), _usage(node), pods)


def _usage(figures: Object) -> Usage:
    paths = ("cpu.usageNanoCores", "memory.workingSetBytes", "cpu.usageCoreNanoSeconds")
    return Usage(*(int(dig(figures, *path.split("."), default=0)) for path in paths))
