"""/metrics and /metrics/slis, under the names that Kubernetes' dashboards and alerts use.

Upstream: staging/src/k8s.io/apiserver/pkg/endpoints/metrics, and
staging/src/k8s.io/component-base/metrics/prometheus/slis.
Differs: the scheduler and the controllers are in this process, so their series are here too. Their
requests are function calls, and are not counted.
"""

from collections import Counter
from collections.abc import Iterator

from kubeling.apiserver.call import Call
from kubeling.apiserver.fairness.metrics import flow_control_series
from kubeling.apiserver.traffic import Labels, Traffic
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.encoding import prometheus
from kubeling.machinery.machine import architecture, operating_system
from kubeling.machinery.metrics import Histogram, Metric, single
from kubeling.machinery.objects import name_of
from kubeling.machinery.release import Release
from kubeling.machinery.resources import API_SERVICES
from kubeling.reconcile.metrics import of_queues
from kubeling.registry.rest.registry import Registry
from kubeling.transport.messages import HttpResponse

_BUT_DRY_RUN = tuple(name for name in Labels._fields if name != "dry_run")


async def serve_metrics(call: Call) -> HttpResponse:
    body = await prometheus.encode_in_turns(_metrics(call))
    return HttpResponse(200, body + prometheus.encode_process(), prometheus.MEDIA_TYPE)


async def serve_slis(call: Call) -> HttpResponse:
    """What the health checks have answered. A scrape runs none of them."""
    body = await prometheus.encode_in_turns(_health(call.traffic))
    body += prometheus.encode_process("process_start_time")
    return HttpResponse(200, body, prometheus.MEDIA_TYPE)


def _metrics(call: Call) -> Iterator[Metric]:
    yield from _answered(call.traffic)
    yield from _in_flight(call.traffic)
    yield from _stored(call.registry)
    yield _api_services(call.registry)
    yield _build(call.registry.release)
    yield from of_queues(queue for manager in call.managers for queue in manager.queues)
    for manager in call.managers:
        for collect in manager.collectors.values():
            yield from collect()


def _answered(traffic: Traffic) -> Iterator[Metric]:
    answered = traffic.answered.items()
    yield Metric(
        "counter",
        "apiserver_request_total",
        "Requests answered.",
        (*Labels._fields, "code"),
        {(*labels, str(code)): n for labels, each in answered for code, n in each.by_code.items()},
    )
    yield Metric(
        "histogram",
        "apiserver_request_duration_seconds",
        "How long a request took.",
        Labels._fields,
        {labels: each.seconds for labels, each in answered},
    )
    own_seconds: dict[tuple[str, ...], list[Histogram]] = {}
    for labels, each in answered:
        if any(each.own_seconds.counts):
            own_seconds.setdefault(_but_dry_run(labels), []).append(each.own_seconds)
    yield Metric(
        "histogram",
        "apiserver_request_sli_duration_seconds",
        "How long a request took, without its webhooks and its wait for a seat.",
        _BUT_DRY_RUN,
        {labels: Histogram.merged(some) for labels, some in own_seconds.items()},
    )
    terminations: Counter[tuple[str, ...]] = Counter()
    for (labels, code), count in traffic.terminations.items():
        terminations[*_but_dry_run(labels), str(code)] += count
    yield Metric(
        "counter",
        "apiserver_request_terminations_total",
        "Requests that the server gave up, for lack of room or of time.",
        (*_BUT_DRY_RUN, "code"),
        terminations,
    )
    yield Metric(
        "histogram",
        "apiserver_client_certificate_expiration_seconds",
        "How long the client certificate of a request had left.",
        (),
        single(traffic.certificate_seconds),
    )


def _in_flight(traffic: Traffic) -> Iterator[Metric]:
    yield from flow_control_series(traffic.flows)
    streams: Counter[tuple[str, ...]] = Counter()
    for labels, count in traffic.streams.items():
        streams[_but_dry_run(labels)] += count
    name = "apiserver_longrunning_requests"
    yield Metric("gauge", name, "Open watches and streams.", _BUT_DRY_RUN, streams)


def _but_dry_run(labels: Labels) -> tuple[str, ...]:
    return tuple(getattr(labels, name) for name in _BUT_DRY_RUN)


def _stored(registry: Registry) -> Iterator[Metric]:
    tables = (kind.table for kind in registry.kinds if "watch" in kind.verbs)
    by_name = {table: len(registry.store.cache.table(table)) for table in tables}
    yield Metric("gauge", "apiserver_storage_objects", "Objects stored.", ("resource",), by_name)
    by_group = {table.partition(".")[::2]: count for table, count in by_name.items()}
    labels = ("resource", "group")
    yield Metric("gauge", "apiserver_resource_objects", "Objects stored.", labels, by_group)


def _api_services(registry: Registry) -> Metric:
    services = registry.table(API_SERVICES).named("").values()
    down = {name_of(each): not condition_holds(each, "Available") for each in services}
    name = "aggregator_unavailable_apiservice"
    return Metric("gauge", name, "Whether an APIService is unavailable.", ("name",), down)


def _build(release: Release) -> Metric:
    facts = {
        "major": "1",
        "minor": str(release.minor),
        "git_version": release.git_version,
        "platform": f"{operating_system()}/{architecture()}",
    }
    values = {tuple(facts.values()): 1}
    return Metric("gauge", "kubernetes_build_info", "The version served.", tuple(facts), values)


def _health(traffic: Traffic) -> Iterator[Metric]:
    name, labels = "kubernetes_healthcheck", ("name", "type")
    yield Metric("gauge", name, "Whether a check passed last time.", labels, traffic.last_health)
    counts = {
        (check, probe, "success" if passed else "error"): count
        for (check, probe, passed), count in traffic.health_checks.items()
    }
    name = "kubernetes_healthchecks_total"
    yield Metric("counter", name, "The results of a check.", (*labels, "status"), counts)
