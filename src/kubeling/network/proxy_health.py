"""Port 10256, at which a load balancer asks whether to send this node any traffic at all.

`/livez` fails if a change to the rules has waited a minute to be written. `/healthz` also fails
once the node is being deleted, so that a balancer drains it while its connections still work.

Only one program on a machine can have the port. A node without it works as before, so it tells of
that once, and takes the port when it comes free.

Upstream: `ProxyHealthServer`, in pkg/proxy/healthcheck.
Differs: for "all addresses", a closed node takes only loopback and its bridge's. A firewall rule
could close the port instead, but would also close it for whichever program has it.
"""

import logging
import os
import socket
from functools import partial
from typing import NamedTuple

from kubeling.client.identity import PROXY
from kubeling.machinery.addresses import Address
from kubeling.machinery.objects import Object, canonical, is_terminating
from kubeling.machinery.resources import NODES
from kubeling.machinery.times import micro_timestamp
from kubeling.network.firewall.proxier import Proxier
from kubeling.network.health_checks import plain_reply
from kubeling.network.site import NetworkSite
from kubeling.reconcile.events import Event, EventSource
from kubeling.reconcile.manager import Manager
from kubeling.system import user_namespace
from kubeling.transport.messages import HttpRequest, HttpResponse
from kubeling.transport.server import HttpServer

_LOOPBACK = "127.0.0.1"
_RETRY_SECONDS = 1
_AUTOSCALERS_TAINT = "ToBeDeletedByClusterAutoscaler"
_log = logging.getLogger(__name__)


class _Place(NamedTuple):
    host: str
    port: int
    is_outside: bool = False
    """In the machine's network, for a rootless node that has one of its own."""


class ProxyHealth:
    def __init__(
        self, manager: Manager, site: NetworkSite, proxier: Proxier, at: tuple[Address, int]
    ) -> None:
        self._manager, self._node, self._proxier = manager, site.node, proxier
        self._nodes = manager.informer(NODES)
        self._servers: list[HttpServer] = []
        self._logged: set[_Place] = set()
        self._recorded: set[_Place] = set()
        manager.queue("proxy-health", self._listen).add_all(_places(site, *at))

    async def close(self) -> None:
        while self._servers:
            await self._servers.pop().close()

    async def _listen(self, place: _Place) -> float | None:
        open_ = partial(_open, place)
        try:
            listener = user_namespace.on_machine(open_) if place.is_outside else open_()
        except OSError as error:
            self._tell(place, error)
            return self._manager.clock.now() + _RETRY_SECONDS
        self._servers.append(server := HttpServer(self._answer, plain_reply))
        await server.listen(listener, None)
        return None

    def _tell(self, place: _Place, error: OSError) -> None:
        """The event has to wait for the Node, which may not be registered yet."""
        why = (
            f"cannot serve health checks on port {place.port} of {place.host}: "
            f"{os.strerror(error.errno or 0)}; free it, or give a KubeProxyConfiguration another "
            "healthzBindAddress"
        )
        if place not in self._logged:
            self._logged.add(place)
            _log.warning("%s", why)
        if place not in self._recorded and (node := self._nodes.get(("", self._node))):
            self._recorded.add(place)
            event = Event(node, "FailedToStartProxierHealthcheck", why, warning=True)
            self._manager.recorder.record(EventSource("kube-proxy", PROXY, self._node), event)

    async def _answer(self, http: HttpRequest) -> HttpResponse:
        if http.path not in ("/healthz", "/livez"):
            return plain_reply(404, "404 page not found\n")
        passes = is_healthy = self._proxier.keeps_up()
        now = micro_timestamp(self._manager.clock.now())
        written = micro_timestamp(self._proxier.synced_at)
        body: Object = {
            "currentTime": now,
            "healthy": is_healthy,
            "status": {"IPv4": {"lastUpdated": written, "healthy": is_healthy}},
        }
        if http.path == "/healthz":
            body["nodeEligible"] = _is_eligible(self._nodes.get(("", self._node)))
            passes = is_healthy and body["nodeEligible"]
        body["lastUpdated"] = now if passes else written
        headers = [("X-Content-Type-Options", "nosniff")]
        return HttpResponse(200 if passes else 503, canonical(body), headers=headers)


def _places(site: NetworkSite, address: Address, port: int) -> list[_Place]:
    is_rootless = user_namespace.entered() is not None
    if not address.is_unspecified:
        return [_Place(str(address), port, is_outside=is_rootless)]
    hosts = (_LOOPBACK, site.gateway) if site.closed else (str(address),)
    outside = [_Place(_LOOPBACK, port, is_outside=True)] if is_rootless else []
    return [*(_Place(host, port) for host in hosts), *outside]


def _open(place: _Place) -> socket.socket:
    family = socket.AF_INET6 if ":" in place.host else socket.AF_INET
    address = place.host, place.port
    return socket.create_server(address, family=family, dualstack_ipv6=place.host == "::")


def _is_eligible(node: Object | None) -> bool:
    if node is None or is_terminating(node):
        return False
    return all(taint["key"] != _AUTOSCALERS_TAINT for taint in node["spec"].get("taints", ()))
