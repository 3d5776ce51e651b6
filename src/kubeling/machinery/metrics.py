"""Counts and durations, kept as plain numbers until somebody asks for `/metrics`.

Most clusters are never scraped, and Prometheus' library takes a lock for each count and long to
import. So whoever counts keeps integers and a `Histogram`, and names them as a `Metric` only for a
scrape. `encoding/prometheus.py` then writes them out.

The trap is a label whose values a client chooses, such as a path or the name of a pod that is gone.
Each value is memory here and a series in Prometheus, for ever. So a label names only what the
cluster has a limited number of.

Upstream: staging/src/k8s.io/component-base/metrics.
Differs: there is no registry for the whole process, since one process may hold many clusters.
"""

import contextlib
import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

Bounds = tuple[float, ...]
"""The upper ends of a histogram's buckets, in rising order. One more bucket takes the rest."""

USUAL_BOUNDS: Bounds = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


def exponential_bounds(first: float, factor: float, count: int) -> Bounds:
    """Multiplies step by step, as Go does. A bound is a label, so its last digit matters."""
    bounds = [first]
    while len(bounds) < count:
        bounds.append(bounds[-1] * factor)
    return tuple(bounds)


class Histogram:
    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    @staticmethod
    def merged(histograms: "Sequence[Histogram]") -> "Histogram":
        """All that these have observed. They must have the same bounds."""
        merged = Histogram(histograms[0].bounds)
        merged.counts = list(map(sum, zip(*(each.counts for each in histograms), strict=True)))
        merged.total = sum(each.total for each in histograms)
        return merged

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Observes the real seconds that the block takes, even if it fails."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self.observe(time.perf_counter() - began)


class Histograms(dict[Any, Histogram]):
    """By the values of their labels. Each is made when it is first asked for."""

    __slots__ = ("_bounds",)

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds

    def __missing__(self, labels: Any) -> Histogram:
        histogram = self[labels] = Histogram(self._bounds)
        return histogram


Values = Mapping[Any, float | Histogram]
"""By a tuple with the value of each label, or by the value itself if there is one label."""


class Metric(NamedTuple):
    type: Literal["counter", "gauge", "histogram"]
    name: str
    help: str
    labels: tuple[str, ...]
    values: Values
    time: float | None = None
    """When the values were measured, for a reader that does not go by the time of its scrape."""


def single(value: float | Histogram) -> Values:
    """The values of a metric without labels."""
    return {(): value}
