"""The series of /metrics that tell of priority and fairness.

Upstream: staging/src/k8s.io/apiserver/pkg/util/flowcontrol/metrics.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from kubeling.apiserver.fairness.counts import FlowCounts
from kubeling.machinery.metrics import Metric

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
        is_counter = name.endswith("_total")
        yield Metric("counter" if is_counter else "gauge", _PREFIX + name, meaning, labels, values)
    yield _in_flight(counts)


def _by_schema(values: Mapping[tuple[str, str, bool], int]) -> Mapping[Any, int]:
    sums: Counter[tuple[str, str]] = Counter()
    for (level, schema, _), value in values.items():
        sums[level, schema] += value
    return sums


def _in_flight(counts: FlowCounts) -> Metric:
    counted = {
        label: sum(n for key, n in counts.executing.items() if key[2] == reads)
        for label, reads in (("readOnly", True), ("mutating", False))
    }
    name = "apiserver_current_inflight_requests"
    return Metric("gauge", name, "Requests being served.", ("request_kind",), counted)
