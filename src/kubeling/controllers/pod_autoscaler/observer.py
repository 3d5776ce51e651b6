"""Fetches what no informer holds: the scale of an autoscaler's target, and its metrics.

The scale gives the selector by which the target's pods are found. Two autoscalers that select the
same pod would fight, so neither then acts.

Upstream: `computeReplicasForMetrics`, in pkg/controller/podautoscaler/horizontal.go.
"""

from kubeling.client.informer import by_namespace
from kubeling.client.protocol import Client
from kubeling.controllers.pod_autoscaler.decision import MetricFindings, Obstacle, by_bounds
from kubeling.controllers.pod_autoscaler.readings import CUSTOM_GROUP, MetricsApis
from kubeling.controllers.pod_autoscaler.replicas import Workload
from kubeling.controllers.pod_autoscaler.sources import Proposer
from kubeling.machinery.errors import ApiError, NotFound
from kubeling.machinery.objects import (
    Key,
    Object,
    count_at,
    key_of,
    labels_of,
    namespace_of,
    text_at,
)
from kubeling.machinery.resources import API_SERVICES, AUTOSCALERS, PODS, Resource
from kubeling.machinery.selectors import parse_label_selector
from kubeling.reconcile.manager import Manager


class MetricsObserver:
    def __init__(self, manager: Manager, client: Client) -> None:
        self._client, self._clock = client, manager.clock
        self._pods = manager.informer(PODS)
        self._autoscalers = manager.informer(AUTOSCALERS)
        self._api_services = manager.informer(API_SERVICES)
        self._kinds: dict[tuple[str, str], Resource] = {}
        self._selectors: dict[Key, str] = manager.remember("autoscalers/selectors", dict)

    def forget(self, key: Key) -> None:
        self._selectors.pop(key, None)

    async def observe(self, autoscaler: Object) -> MetricFindings | ApiError:
        """What there is to decide from, or the error if the target's scale cannot be read."""
        spec, key = autoscaler["spec"], key_of(autoscaler)
        target = spec["scaleTargetRef"]
        try:
            resource = await self._resolve(target)
            scale = await self._client.get(resource, (key[0], target["name"]), "scale")
        except ApiError as error:
            self.forget(key)
            if not error.details:  # it is not the object that is missing, but its kind
                self._kinds.clear()
            return error
        wanted, existing = (count_at(scale, side, "replicas") for side in ("spec", "status"))
        if by_bounds(spec, wanted):
            return MetricFindings(resource, scale)
        selector = self._selectors[key] = text_at(scale, "status", "selector")
        if isinstance(pods := self._pods_of(autoscaler, selector), Obstacle):
            return MetricFindings(resource, scale, pods)
        apis = MetricsApis(self._client, key[0], self._custom_version())
        workload, now = Workload(wanted, existing, pods), self._clock.now()
        proposer = Proposer(apis, self._resolve, workload, selector, now)
        proposals = [await proposer.propose(each) for each in spec["metrics"]]
        return MetricFindings(resource, scale, proposals)

    async def _resolve(self, reference: Object) -> Resource:
        group, kind = text_at(reference, "apiVersion").rpartition("/")[0], reference["kind"]
        if (group, kind) not in self._kinds:
            served = await self._client.resources()
            self._kinds = {(r.group, r.kind): r for r in reversed(served)}  # the first prevails
        if resource := self._kinds.get((group, kind)):
            return resource
        raise NotFound(f'no matches for kind "{kind}" in group "{group}"')

    def _custom_version(self) -> str | None:
        """The version of the custom metrics API to ask in, if an adapter serves one."""
        for version in ("v1beta2", "v1beta1"):
            if self._api_services.get(("", f"{version}.{CUSTOM_GROUP}")):
                return version
        return None

    def _pods_of(self, autoscaler: Object, text: str) -> list[Object] | Obstacle:
        try:
            selector = parse_label_selector(text)
        except ValueError as error:
            self.forget(key_of(autoscaler))
            why = "couldn't convert selector into a corresponding internal selector object"
            return Obstacle("InvalidSelector", "InvalidSelector", f"{why}: {error}")
        if not selector:
            remark = "the HPA target's scale is missing a selector"
            return Obstacle("SelectorRequired", "InvalidSelector", "selector is required", remark)
        namespace = namespace_of(autoscaler)
        candidates = self._pods.labelled(namespace, dict(selector.equal))
        pods = [pod for pod in candidates if selector.matches(labels_of(pod))]
        if len(rivals := self._autoscalers_of(namespace, pods)) > 1:
            why = f"pods by selector {text} are controlled by multiple HPAs: [{' '.join(rivals)}]"
            return Obstacle("AmbiguousSelector", "AmbiguousSelector", why)
        return pods

    def _autoscalers_of(self, namespace: str, pods: list[Object]) -> list[str]:
        label_sets = {id(labels): labels for labels in map(labels_of, pods)}.values()
        return [
            "/".join(key)
            for key in map(key_of, self._autoscalers.find(by_namespace, namespace))
            if (text := self._selectors.get(key))
            and any(map(parse_label_selector(text).matches, label_sets))
        ]
