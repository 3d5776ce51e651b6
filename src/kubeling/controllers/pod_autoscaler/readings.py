"""Asks the three metrics APIs: resource, custom and external.

Any add-on may serve them, and nothing validates its replies, so one that is malformed counts as a
missing metric.

Upstream: `MetricsClient`, in pkg/controller/podautoscaler/metrics.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from kubeling.client.protocol import Client
from kubeling.machinery.errors import ApiError, NotFound, no_such_path
from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.resources import POD_METRICS, Resource
from kubeling.machinery.selectors import selector_from
from kubeling.machinery.times import parse_duration, parse_timestamp

T = TypeVar("T")

CUSTOM_GROUP = "custom.metrics.k8s.io"
_EXTERNAL = "external.metrics.k8s.io/v1beta1"


class NoMetric(Exception):
    """Says why a metric proposes nothing."""


class Sample(NamedTuple):
    milli: int
    since: float = 0
    """The start of the time over which it was measured."""


class MetricsApis(NamedTuple):
    client: Client
    namespace: str
    custom_version: str | None

    async def of_resource(self, name: str, container: str, pods: str) -> dict[str, Sample]:
        def samples(items: list[Object]) -> dict[str, Sample]:
            found = ((name_of(item), _pod_sample(item, name, container)) for item in items)
            return {pod: sample for pod, sample in found if sample}

        return await self._ask("resource", POD_METRICS, "", "", samples, labelSelector=pods)

    async def of_pods(self, metric: Object, pods: str) -> dict[str, Sample]:
        def samples(items: list[Object]) -> dict[str, Sample]:
            return {item["describedObject"]["name"]: Sample(_total([item])) for item in items}

        query = {"labelSelector": pods, "metricLabelSelector": _selector_of(metric)}
        resource = self._custom("pods")
        return await self._ask("custom", resource, "*", metric["name"], samples, **query)

    async def of_object(self, metric: Object, resource: Resource, name: str) -> int:
        # A namespace can only be the autoscaler's own, and has a path of its own.
        if resource.qualified == "namespaces":
            plural, name, tail = "metrics", metric["name"], ""
        else:
            plural, tail = resource.qualified, metric["name"]
        query = {"metricLabelSelector": _selector_of(metric)}
        return await self._ask("custom", self._custom(plural), name, tail, _total, **query)

    async def external(self, metric: Object) -> int:
        resource = Resource(_EXTERNAL, "ExternalMetricValue", metric["name"].lower())
        selector = _selector_of(metric)
        return await self._ask("external", resource, "", "", _total, labelSelector=selector)

    def _custom(self, plural: str) -> Resource:
        if not self.custom_version:
            raise _unfetched("custom", f"no custom metrics API ({CUSTOM_GROUP}) registered")
        return Resource(f"{CUSTOM_GROUP}/{self.custom_version}", "MetricValue", plural)

    async def _ask(
        self,
        api: str,
        resource: Resource,
        name: str,
        tail: str,
        read: Callable[[list[Object]], T],
        **query: str,
    ) -> T:
        try:
            reply = await self.client.query(resource, (self.namespace, name), tail, query)
            if not reply["items"]:
                raise NoMetric(f"no metrics returned from {api} metrics API")
            return read(reply["items"])
        except ApiError as error:
            unserved = isinstance(error, NotFound) and not error.details
            why = f"{no_such_path()} (get {resource.qualified})" if unserved else str(error)
            raise _unfetched(api, why) from None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise _unfetched(api, f"its reply is malformed: {error!r}") from None


def _unfetched(api: str, why: str) -> NoMetric:
    return NoMetric(f"unable to fetch metrics from {api} metrics API: {why}")


def _selector_of(metric: Object) -> str:
    try:
        return str(selector_from(metric.get("selector", {})))
    except (ValueError, KeyError) as error:
        raise NoMetric(f"the metric's selector is not valid: {error}") from None


def _total(items: list[Object]) -> int:
    return sum(parse_quantity(str(item["value"])).milli for item in items)


def _pod_sample(item: Object, resource: str, container: str) -> Sample | None:
    parts = [each for each in item["containers"] or () if container in ("", each["name"])]
    if not parts or any(resource not in each["usage"] for each in parts):
        return None
    used = sum(parse_quantity(str(each["usage"][resource])).milli for each in parts)
    return Sample(used, parse_timestamp(item["timestamp"]) - parse_duration(item["window"]))
