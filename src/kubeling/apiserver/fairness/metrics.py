"""The series of /metrics that tell of priority and fairness.

Upstream: staging/src/k8s.io/apiserver/pkg/util/flowcontrol/metrics.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from kubeling.apiserver.fairness.counts import FlowCounts

_PREFIX = "apiserver_flowcontrol_"
_LABELS = ("priority_level", "flow_schema")


def flow_control_series(counts: FlowCounts) -> Iterator[Metric]:
    executing = _by_schema(counts.executing)
    limits = {(level,): seats for level, seats in counts.nominal_seats.items()}
    for name, meaning, values, labels in (
        ("dispatched_requests_total", "Requests begun.", _by_schema(counts.dispatched), _LABELS),
        ("rejected_requests_total", "Requests given 429.", counts.rejected, (*_LABELS, "reason")),
        ("current_inqueue_requests", "Requests that wait for a seat.", counts.queued, _LABELS),
        ("current_executing_requests", "Requests being served.", executing, _LABELS),
        ("current_executing_seats", "Seats of the requests being served.", executing, _LABELS),
        ("nominal_limit_seats", "A level's share of the seats.", limits, _LABELS[:1]),
        ("current_limit_seats", "The seats that a level may use.", limits, _LABELS[:1]),
    ):
        family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        series = family(_PREFIX + name, meaning, labels=labels)
        for key, value in values.items():
            series.add_metric(key, value)
        yield series
    yield _in_flight(counts)


def _by_schema(values: Mapping[tuple[str, str, bool], int]) -> Mapping[Any, int]:
    sums: Counter[tuple[str, str]] = Counter()
    for (level, schema, _), value in values.items():
        sums[level, schema] += value
    return sums


def _in_flight(counts: FlowCounts) -> Metric:
    series = GaugeMetricFamily(
        "apiserver_current_inflight_requests", "Requests being served.", labels=["request_kind"]
    )
    for label, reads in (("readOnly", True), ("mutating", False)):
        series.add_metric([label], sum(n for key, n in counts.executing.items() if key[2] == reads))
    return series
