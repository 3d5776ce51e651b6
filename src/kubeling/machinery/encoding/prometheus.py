"""Writes metrics in the text format that Prometheus scrapes.

Upstream: `Handler`, in staging/src/k8s.io/component-base/metrics/legacyregistry.
Differs: a counter whose name does not end in `_total` is untyped, or the library would rename it.
"""

import asyncio
from collections.abc import Iterable
from functools import cache
from itertools import accumulate

import prometheus_client
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from kubeling.machinery.metrics import Bounds, Histogram, Metric

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Listed(Collector):
    def __init__(self, families: Iterable[Family]) -> None:
        self._families = families

    def collect(self) -> Iterable[Family]:
        return self._families


async def encode_in_turns(metrics: Iterable[Metric]) -> bytes:
    """Gives way after each metric, since there are thousands of lines. It leaves out empty ones."""
    pieces = []
    for metric in [each for each in metrics if each.values]:
        pieces.append(prometheus_client.generate_latest(_Listed([_family(metric)])))
        await asyncio.sleep(0)
    return b"".join(pieces)


def encode_process(prefix: str = "process_") -> bytes:
    """The CPU time, memory, open files and start of this process. Only Linux tells of them."""
    families = prometheus_client.ProcessCollector(registry=None).collect()
    wanted = (family for family in families if family.name.startswith(prefix))
    return prometheus_client.generate_latest(_Listed(wanted))


def _family(metric: Metric) -> Family:
    stem = metric.name.removesuffix("_total") if metric.type == "counter" else metric.name
    is_misnamed = metric.type == "counter" and stem == metric.name
    family = Family(stem, metric.help, "unknown" if is_misnamed else metric.type)
    for key, value in metric.values.items():
        labels = dict(zip(metric.labels, key if isinstance(key, tuple) else (key,), strict=True))
        if isinstance(value, Histogram):
            for bound, count in zip(_spelt(value.bounds), accumulate(value.counts), strict=True):
                family.add_sample(f"{stem}_bucket", labels | {"le": bound}, count)
            family.add_sample(f"{stem}_sum", labels, value.total)
            family.add_sample(f"{stem}_count", labels, sum(value.counts))
        else:
            family.add_sample(metric.name, labels, value, metric.time)
    return family


@cache
def _spelt(bounds: Bounds) -> list[str]:
    """As Go does. Rules ask for `le="1"`, which `le="1.0"` would not match."""
    return [*(floatToGoString(bound).removesuffix(".0") for bound in bounds), "+Inf"]  # type: ignore[no-untyped-call]
