"""Says in each APIService whether its extension server answers.

While metrics-server is down, requests for its group should fail at once, and discovery should go on
without it. Both go by the `Available` condition that is kept here. The controller first looks for
a reason that needs no request: no Service, no such port, no ready endpoint. Otherwise it asks the
server for its discovery document, and keeps the resources that it lists.

A server can die without any object changing, so one that answers is asked again every 30 seconds.
A simulated pod is not asked. With `--pretend` it counts as a server that has no resources.

Upstream: AvailableConditionController, in
staging/src/k8s.io/kube-aggregator/pkg/controllers/status.
Differs: one probe serves both the condition and aggregated discovery. A server that fails it is
asked again after half the time for which it has been failing, up to five minutes.
"""

from collections import Counter
from collections.abc import Iterator

import msgspec

from kubeling.client.identity import API_SERVER
from kubeling.machinery.conditions import condition_holds, conditions_of, set_condition
from kubeling.machinery.metrics import Metric
from kubeling.machinery.objects import Object, labels_of, name_of, namespace_of, with_status
from kubeling.machinery.resources import API_SERVICES, ENDPOINT_SLICES, ENDPOINTS, SERVICES
from kubeling.machinery.schema.catalog import type_named
from kubeling.machinery.schema.decoding import DecodeError, decode
from kubeling.machinery.times import parse_timestamp
from kubeling.machinery.users import MASTERS, User
from kubeling.reconcile.manager import Manager
from kubeling.registry.aggregator import delegation
from kubeling.registry.aggregator.delegation import PRETENDED, api_version_of, is_delegated
from kubeling.registry.kinds.apiregistration.local import ALWAYS_AVAILABLE
from kubeling.registry.rest.outbound import ready_endpoints
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.simulated_servers import simulated_server
from kubeling.transport.client import Unreachable

_PROBER = User("system:kube-aggregator", (MASTERS,))
_PROBE_SECONDS = 5
_INTERVAL = 30
_LONGEST_PAUSE = 300


class AvailabilityController:
    def __init__(self, registry: Registry, manager: Manager) -> None:
        self._registry = registry
        self._client = manager.client.acting_as(API_SERVER)
        self._queue = manager.queue("apiservice-availability", self._check)
        self._services = manager.informer(API_SERVICES)
        self._services.on_change(self._api_service_changed)
        self._backed_by: dict[str, tuple[str, str]] = {}
        """The key of the Service behind each APIService."""
        for resource in (SERVICES, ENDPOINTS, ENDPOINT_SLICES):
            manager.informer(resource).on_change(self._backend_changed)
        self._outages: dict[str, Counter[str]] = {}
        """By APIService, how often it has become unavailable for each reason."""
        manager.collectors["aggregator"] = self._metrics

    def _metrics(self) -> Iterator[Metric]:
        outages = self._outages.items()
        counts = {(name, why): count for name, each in outages for why, count in each.items()}
        name = "aggregator_unavailable_apiservice_total"
        yield Metric("counter", name, "Outages of an APIService.", ("name", "reason"), counts)

    def _api_service_changed(self, old: Object | None, new: Object | None) -> None:
        if old and not (new and is_delegated(new)):
            self._backed_by.pop(name_of(old), None)
            self._outages.pop(name_of(old), None)
            self._registry.extension_resources.pop(api_version_of(old["spec"]), None)
        if new and is_delegated(new):
            reference = new["spec"]["service"]
            self._backed_by[name_of(new)] = reference["namespace"], reference["name"]
        if new and (is_delegated(new) or old or not condition_holds(new, "Available")):
            self._queue.add(name_of(new))

    def _backend_changed(self, old: Object | None, new: Object | None) -> None:
        if self._backed_by and (obj := new or old):
            service = labels_of(obj).get("kubernetes.io/service-name", name_of(obj))
            for name, backend in self._backed_by.items():
                if backend == (namespace_of(obj), service):
                    self._queue.add(name)

    async def _check(self, name: str) -> float | None:
        service = self._services.get(("", name))
        if service is None:
            return None
        known: Object | None = ALWAYS_AVAILABLE
        if is_delegated(service):
            known = self._obstacle(service["spec"]) or self._if_simulated(service)
        condition = known or await self._probe(service)
        conditions = set_condition(conditions_of(service), condition, self._registry.timestamp())
        if conditions != conditions_of(service):
            changed = with_status(service, conditions=conditions)
            await self._client.update(API_SERVICES, changed, "status")
            if condition["status"] != "True" and condition_holds(service, "Available"):
                self._outages.setdefault(name, Counter())[condition["reason"]] += 1
        if known:
            return None  # only a change to an object can alter that
        now = self._registry.clock.now()
        if condition["status"] == "True":
            return now + _INTERVAL
        since = next(c["lastTransitionTime"] for c in conditions if c["type"] == "Available")
        failing_for = now - parse_timestamp(since)
        return now + min(max(1, failing_for / 2), _LONGEST_PAUSE)

    def _obstacle(self, spec: Object) -> Object | None:
        """The condition to report if the Service cannot lead to a server at all."""
        reference = spec["service"]
        namespace, name, number = reference["namespace"], reference["name"], reference["port"]
        where = f'service/{name} in "{namespace}"'
        service = self._registry.table(SERVICES).get((namespace, name))
        if service is None:
            return _unavailable("ServiceNotFound", f"{where} is not present")
        if service["spec"]["type"] == "ExternalName":
            return None
        ports = {port["port"]: port.get("name", "") for port in service["spec"].get("ports", ())}
        if number not in ports:
            return _unavailable("ServicePortError", f"{where} is not listening on port {number}")
        if not ready_endpoints(self._registry, namespace, name, ports[number]):
            why = f'endpointslices for {where} have no addresses with port name "{ports[number]}"'
            return _unavailable("MissingEndpoints", why)
        return None

    def _if_simulated(self, service: Object) -> Object | None:
        """The condition to report if the Service leads to a simulated pod."""
        registry, api_version = self._registry, api_version_of(service["spec"])
        if not (server := simulated_server(registry, service["spec"]["service"])):
            return None
        if not registry.pretence.is_wanted:
            why = f"failing or missing response: {server.silence}"
            return _unavailable("FailedDiscoveryCheck", why)
        is_ours = any(kind.resource.api_version == api_version for kind in registry.kinds)
        outcome = "Kubeling serves its resources" if is_ours else "it has no resources"
        registry.pretence.record(f"APIService {name_of(service)}: available, and {outcome}")
        message = f"its pod is simulated, and {outcome}"
        return ALWAYS_AVAILABLE | {"reason": PRETENDED, "message": message}

    async def _probe(self, service: Object) -> Object:
        """Asks the server for its discovery, and returns the condition to report."""
        registry, api_version = self._registry, api_version_of(service["spec"])
        headers = [*delegation.identity_headers(_PROBER), ("Accept", "application/json")]
        try:
            target = delegation.extension_target(registry, service, f"/apis/{api_version}")
            status, body = await registry.http.fetch("GET", target, headers, seconds=_PROBE_SECONDS)
            if not 200 <= status < 300:
                raise Unreachable(f"bad status from {target.url}: {status}")
        except Unreachable as error:
            return _unavailable("FailedDiscoveryCheck", f"failing or missing response: {error}")
        try:
            listed = decode(type_named("meta.v1.APIResourceList"), msgspec.json.decode(body))[0]
            registry.extension_resources[api_version] = listed["resources"] or []
        except (DecodeError, ValueError, RecursionError):
            registry.extension_resources.pop(api_version, None)  # discovery calls it stale
        return ALWAYS_AVAILABLE | {"reason": "Passed", "message": "all checks passed"}


def _unavailable(reason: str, message: str) -> Object:
    return {"type": "Available", "status": "False", "reason": reason, "message": message}
