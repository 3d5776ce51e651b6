"""Tells outside load balancers whether this node has endpoints of a Service.

With `externalTrafficPolicy: Local`, a node without a local endpoint drops outside clients. So a
balancer asks each node at the Service's `healthCheckNodePort`, and avoids those that answer 503.

Upstream: `ServiceHealthServer`, in pkg/proxy/healthcheck.
"""

import socket
from collections.abc import Callable
from functools import partial

from kubeling.machinery.objects import Key, Object, canonical, key_of
from kubeling.machinery.resources import ENDPOINT_SLICES, SERVICES
from kubeling.network.slices import by_service, ready_endpoints
from kubeling.reconcile.manager import Manager
from kubeling.transport.messages import HttpRequest, HttpResponse
from kubeling.transport.server import HttpServer


def _by_port(service: Object) -> list[int]:
    port = service["spec"].get("healthCheckNodePort")
    return [port] if port else []


class HealthChecks:
    def __init__(self, manager: Manager, node: str, keeps_up: Callable[[], bool]) -> None:
        self._node, self._keeps_up = node, keeps_up
        self._servers: dict[int, HttpServer] = {}
        self._queue = manager.queue("service-health-checks", self._sync)
        self._services, self._slices = manager.informer(SERVICES), manager.informer(ENDPOINT_SLICES)
        self._services.on_change(self._service_changed)

    async def close(self) -> None:
        while self._servers:
            await self._servers.popitem()[1].close()

    def _service_changed(self, *both: Object | None) -> None:
        for port in (port for each in both if each for port in _by_port(each)):
            self._queue.add(port)

    async def _sync(self, port: int) -> None:
        wanted = bool(self._services.find(_by_port, port))
        if wanted and port not in self._servers:
            listener = socket.create_server(("", port))
            self._servers[port] = HttpServer(partial(self._answer, port), plain_reply)
            await self._servers[port].listen(listener, None)
        elif not wanted and port in self._servers:
            await self._servers.pop(port).close()

    async def _answer(self, port: int, _: HttpRequest) -> HttpResponse:
        key: Key = next(map(key_of, self._services.find(_by_port, port)), ("", ""))
        slices = self._slices.find(by_service, key)
        ready = (endpoint for each in slices for endpoint in ready_endpoints(each))
        local = {each["addresses"][0] for each in ready if each.get("nodeName") == self._node}
        is_healthy = self._keeps_up()
        body = {
            "service": {"namespace": key[0], "name": key[1]},
            "localEndpoints": len(local),
            "serviceProxyHealthy": is_healthy,
        }
        weight = ("X-Load-Balancing-Endpoint-Weight", str(len(local)))
        return HttpResponse(200 if local and is_healthy else 503, canonical(body), headers=[weight])


def plain_reply(status: int, reason: str) -> HttpResponse:
    return HttpResponse(status, reason.encode(), "text/plain")
