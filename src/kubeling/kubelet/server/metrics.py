"""`/metrics` and the paths below it, under the names that metrics-server and dashboards read.

Upstream: pkg/kubelet/metrics, with its collectors.
Differs: only a node with real containers tells of its process, which simulated ones share.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from kubeling.client.summary import start_times
from kubeling.kubelet.server.cadvisor import of_containers
from kubeling.kubelet.server.local_node import LocalNode
from kubeling.machinery.encoding import prometheus
from kubeling.machinery.errors import NotFound
from kubeling.machinery.metrics import Metric, single
from kubeling.machinery.objects import Object, key_of, text_at
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.manager import Manager
from kubeling.rules.usage import Statistics, Usage, total_usage
from kubeling.transport.messages import HttpResponse

_OF_CONTAINER = ("namespace", "pod", "container")
_OF_VOLUME = {
    "availableBytes": "available_bytes",
    "capacityBytes": "capacity_bytes",
    "usedBytes": "used_bytes",
    "inodes": "inodes",
    "inodesFree": "inodes_free",
    "inodesUsed": "inodes_used",
}
_OF_CERTIFICATE = {
    "client": (
        "kubelet_certificate_manager_client_ttl_seconds",
        "kubelet_certificate_manager_client_expiration_renew_errors",
    ),
    "serving": (
        "kubelet_certificate_manager_server_ttl_seconds",
        "kubelet_server_expiration_renew_errors",
    ),
}


async def serve(node: LocalNode, below: list[str]) -> HttpResponse:
    """`below` has the segments of the path after `/metrics`."""
    match below:
        case []:
            body = await prometheus.encode_in_turns(await _of_kubelet(node))
            if node.kubelet.runtime.host_resources:
                body += prometheus.encode_process()
        case ["resource"]:
            resources = _resources(await node.statistics(), node.pods())
            body = await prometheus.encode_in_turns(resources)
        case ["cadvisor"]:
            body = await prometheus.encode_in_turns(await of_containers(node))
        case ["probes"]:
            body = await prometheus.encode_in_turns(node.kubelet.probe_metrics(node.pods()))
        case _:
            raise NotFound("404 page not found")
    return HttpResponse(200, body, prometheus.MEDIA_TYPE)


async def _of_kubelet(node: LocalNode) -> list[Metric]:
    volumes = await node.kubelet.volume_statistics()
    version = {text_at(node.node_object(), "status", "nodeInfo", "kubeletVersion"): 1}
    return [
        Metric("gauge", "kubelet_node_name", "The node's name.", ("node",), {node.name: 1}),
        Metric("gauge", "kubernetes_build_info", "The node's version.", ("git_version",), version),
        *_counts(node.pods()),
        *_volumes(chain(*volumes.values())),
        *_certificates(node.manager),
        *node.kubelet.metrics(node.name),
    ]


def _counts(pods: list[Object]) -> Iterator[Metric]:
    running = [sum(map(bool, start_times(pod).values())) for pod in pods]
    by_state = {"running": sum(running)}
    name = "kubelet_running_containers"
    yield Metric("gauge", name, "Containers.", ("container_state",), by_state)
    count = single(sum(map(bool, running)))
    yield Metric("gauge", "kubelet_running_pods", "Pods that run.", (), count)


def _volumes(volumes: Iterable[Object]) -> Iterator[Metric]:
    claims = {(v["pvcRef"]["namespace"], v["pvcRef"]["name"]): v for v in volumes if "pvcRef" in v}
    labels = ("namespace", "persistentvolumeclaim")
    for field, name in _OF_VOLUME.items():
        values = {claim: volume[field] for claim, volume in claims.items() if field in volume}
        yield Metric("gauge", f"kubelet_volume_stats_{name}", "Of a claim.", labels, values)


def _certificates(manager: Manager) -> Iterator[Metric]:
    """A kubelet in the API server's process has no client certificate, and needs none."""
    failures = {queue.name: queue.errors for queue in manager.queues}
    for purpose, (of_time, of_errors) in _OF_CERTIFICATE.items():
        if expiry := manager.certificate_expiries.get(purpose):
            left, errors = expiry - manager.clock.now(), failures[f"{purpose}-certificate"]
            yield Metric("gauge", of_time, "How long the certificate has left.", (), single(left))
            yield Metric("counter", of_errors, "Renewals that failed.", (), single(errors))


def _resources(statistics: Statistics, pods: list[Object]) -> Iterator[Metric]:
    """The CPU and memory of containers, pods and the node."""
    time, measured = statistics.time, statistics.pods.items()
    by_container = {(*key, name): u for key, usages in measured for name, u in usages.items()}
    yield from _usage("container", _OF_CONTAINER, by_container, time)
    by_pod = {key: total_usage(usages.values()) for key, usages in measured}
    yield from _usage("pod", _OF_CONTAINER[:2], by_pod, time)
    yield from _usage("node", (), {(): statistics.node}, time)
    starts = {
        (*key_of(pod), name): parse_timestamp(start)
        for pod in pods
        for name, start in start_times(pod).items()
        if start
    }
    yield Metric("gauge", "container_start_time_seconds", "Start.", _OF_CONTAINER, starts)
    yield Metric("gauge", "resource_scrape_error", "Whether measuring failed.", (), single(0))


def _usage(
    subject: str, labels: tuple[str, ...], usages: Mapping[Any, Usage], time: float
) -> Iterator[Metric]:
    cpu = {key: usage.cpu_nanoseconds / 1e9 for key, usage in usages.items()}
    yield Metric("counter", f"{subject}_cpu_usage_seconds_total", "CPU time.", labels, cpu, time)
    memory = {key: usage.memory_bytes for key, usage in usages.items()}
    yield Metric("gauge", f"{subject}_memory_working_set_bytes", "Memory.", labels, memory, time)
