"""The `workqueue_*` metrics, which tell whether a controller keeps up.

Upstream: staging/src/k8s.io/component-base/metrics/prometheus/workqueue.
Differs: only a queue with one counterpart there has its name. Times are real, on any clock.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kubeling.machinery.metrics import Histogram, Metric
from kubeling.reconcile.queue import WorkQueue

_UPSTREAM_NAMES = {
    "clusterrole-aggregation-controller": "ClusterRoleAggregator",
    "cronjob-controller": "cronjob",
    "daemonset-controller": "daemonset",
    "deployment-controller": "deployment",
    "disruption-controller": "disruption",
    "endpoints-controller": "endpoint",
    "endpointslice-controller": "endpoint_slice",
    "endpointslice-mirroring-controller": "endpoint_slice_mirroring",
    "ephemeral-volume-controller": "ephemeral_volume",
    "garbage-collector-controller": "garbage_collector_attempt_to_delete",
    "horizontal-pod-autoscaler": "horizontalpodautoscaler",
    "job-controller": "job",
    "job-orphan-pod-controller": "job_orphan_pod",
    "namespace-controller": "namespace",
    "node-lifecycle-controller": "node_lifecycle_controller",
    "persistentvolume-expander-controller": "volume_expand",
    "persistentvolume-protection-controller": "pvprotection",
    "persistentvolumeclaim-protection-controller": "pvcprotection",
    "replicaset-controller": "replicaset",
    "replicationcontroller-controller": "replicationmanager",
    "resourceclaim-controller": "resource_claim",
    "resourcequota-controller": "resourcequota_primary",
    "root-ca-certificate-publisher-controller": "root_ca_cert_publisher",
    "serviceaccount-controller": "serviceaccount",
    "statefulset-controller": "statefulset",
    "ttl-after-finished-controller": "ttl_jobs_to_delete",
    "ttl-controller": "ttlcontroller",
    "validatingadmissionpolicy-status-controller": "validatingadmissionpolicy-status",
    "volumeattributesclass-protection-controller": "vacprotection",
}
_Queues = list[WorkQueue[Any]]


def of_queues(queues: Iterable[WorkQueue[Any]]) -> Iterator[Metric]:
    """Queues of one name count together, as when two managers each have one for events."""
    by_name: defaultdict[str, _Queues] = defaultdict(list)
    for queue in queues:
        by_name[_UPSTREAM_NAMES.get(queue.name, queue.name)].append(queue)
    now = time.perf_counter()

    def ages(some: _Queues) -> list[float]:
        return [now - began for queue in some for began in queue.work_began]

    def metric(
        type_: Any, name: str, help_: str, value: Callable[[_Queues], float | Histogram]
    ) -> Metric:
        values = {queue: value(some) for queue, some in by_name.items()}
        return Metric(type_, f"workqueue_{name}", help_, ("name",), values)

    yield metric("gauge", "depth", "Keys that wait.", lambda some: sum(q.depth for q in some))
    yield metric("counter", "adds_total", "Keys added.", lambda some: sum(q.adds for q in some))
    yield metric(
        "counter",
        "retries_total",
        "Failures that are retried after a pause.",
        lambda some: sum(queue.errors for queue in some),
    )
    yield metric(
        "histogram",
        "queue_duration_seconds",
        "How long a key waited for a worker.",
        lambda some: Histogram.merged([queue.waiting_seconds for queue in some]),
    )
    yield metric(
        "histogram",
        "work_duration_seconds",
        "How long the work on a key took.",
        lambda some: Histogram.merged([queue.working_seconds for queue in some]),
    )
    yield metric(
        "gauge",
        "unfinished_work_seconds",
        "The time spent so far on all keys that are being worked on.",
        lambda some: sum(ages(some)),
    )
    yield metric(
        "gauge",
        "longest_running_processor_seconds",
        "The longest time spent so far on one of them.",
        lambda some: max(ages(some), default=0),
    )
