"""/metrics, under the names that Kubernetes' dashboards and alerts use.

Upstream: the series in staging/src/k8s.io/apiserver/pkg/endpoints/metrics, of which we have a few.
"""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from kubeling.apiserver.call import Call
from kubeling.apiserver.fairness.metrics import flow_control_series
from kubeling.apiserver.traffic import BUCKETS, Labels, Traffic
from kubeling.registry.rest.registry import Registry
from kubeling.transport.messages import HttpResponse

_MEDIA = "text/plain; version=0.0.4; charset=utf-8"


def serve_metrics(call: Call) -> HttpResponse:
    collectors = CollectorRegistry()
    collectors.register(_ServerCollector(call))
    ProcessCollector(registry=collectors)
    return HttpResponse(200, generate_latest(collectors), _MEDIA)


class _ServerCollector(Collector):
    def __init__(self, call: Call) -> None:
        self._call = call

    def collect(self) -> Iterator[Metric]:
        yield from _finished(self._call.traffic)
        yield from _in_flight(self._call.traffic)
        yield from _stored(self._call.registry)
        yield from _of_queues(self._call)
        labels = ("major", "minor", "git_version")
        build = GaugeMetricFamily("kubernetes_build_info", "The version served.", labels=labels)
        release = self._call.registry.release
        build.add_metric(("1", str(release.minor), release.git_version), 1)
        yield build


def _finished(traffic: Traffic) -> Iterator[Metric]:
    total = CounterMetricFamily(
        "apiserver_request_total", "Requests answered.", labels=(*Labels._fields, "code")
    )
    for (labels, status), count in traffic.replies.items():
        total.add_metric((*labels, str(status)), count)
    duration = HistogramMetricFamily(
        "apiserver_request_duration_seconds", "Time until a reply began.", labels=Labels._fields
    )
    for labels, counts in traffic.buckets.items():
        buckets = zip(map(floatToGoString, BUCKETS), accumulate(counts), strict=True)
        duration.add_metric(labels, list(buckets), traffic.seconds[labels])
    yield from (total, duration)


def _in_flight(traffic: Traffic) -> Iterator[Metric]:
    yield from flow_control_series(traffic.flows)
    streams = GaugeMetricFamily(
        "apiserver_longrunning_requests", "Open watches and streams.", labels=Labels._fields
    )
    for labels, count in traffic.streams.items():
        streams.add_metric(labels, count)
    yield streams


def _of_queues(call: Call) -> Iterator[Metric]:
    depth = GaugeMetricFamily("workqueue_depth", "Keys that wait for a worker.", labels=["name"])
    retries = CounterMetricFamily(
        "workqueue_retries_total", "Failures that are retried after a pause.", labels=["name"]
    )
    for queue in (queue for manager in call.managers for queue in manager.queues):
        depth.add_metric([queue.name], queue.depth)
        retries.add_metric([queue.name], queue.errors)
    yield from (depth, retries)


def _stored(registry: Registry) -> Iterator[Metric]:
    by_name = GaugeMetricFamily("apiserver_storage_objects", "Objects stored.", labels=["resource"])
    by_group = GaugeMetricFamily(
        "apiserver_resource_objects", "Objects stored.", labels=["group", "resource"]
    )
    for table in dict.fromkeys(kind.table for kind in registry.kinds if "watch" in kind.verbs):
        count = len(registry.store.cache.table(table))
        plural, _, group = table.partition(".")
        by_name.add_metric([table], count)
        by_group.add_metric([group, plural], count)
    yield from (by_name, by_group)
