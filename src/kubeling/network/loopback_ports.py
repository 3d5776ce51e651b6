"""Opens a rootless node's node ports and host ports on the machine's 127.0.0.1.

Such a node has a network of its own, to which the machine has no route. So for each port, Kubeling
listens outside and passes the traffic to the same port inside, where the usual rules take it on.

Upstream: none; rootless set-ups such as Usernetes publish a fixed list of ports.
"""

import contextlib
import errno
import socket
from collections.abc import Iterable
from functools import partial

from kubeling.client.identity import PROXY
from kubeling.machinery.addresses import ipv4_addresses
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import PODS, SERVICES
from kubeling.reconcile.events import Event, EventSource
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import container_ports, is_finished, node_of
from kubeling.system.user_namespace import on_machine
from kubeling.transport.relay import DatagramRelay, StreamRelay

_Port = tuple[str, int]
"""A protocol and a number."""

_LOOPBACK = "127.0.0.1"
_RETRY_SECONDS = 5


def _by_node_port(service: Object) -> list[_Port]:
    spec = service["spec"]
    ports = [(each["protocol"], each.get("nodePort")) for each in spec.get("ports", ())]
    return [each for each in (*ports, ("TCP", spec.get("healthCheckNodePort"))) if each[1]]


def _by_host_port(pod: Object) -> list[_Port]:
    ports = container_ports(pod) if node_of(pod) and not is_finished(pod) else ()
    return [(each["protocol"], each["hostPort"]) for each in ports if each.get("hostPort")]


class LoopbackPorts:
    def __init__(self, manager: Manager, node: str) -> None:
        self._relays: dict[_Port, StreamRelay | DatagramRelay] = {}
        self._queue = manager.queue("loopback-ports", self._sync)
        self._manager, self._source = manager, EventSource("kube-proxy", PROXY, node)
        self._services, self._pods = manager.informer(SERVICES), manager.informer(PODS)
        self._services.on_change(lambda *both: self._wake(map(_by_node_port, filter(None, both))))
        self._pods.on_change(lambda *both: self._wake(map(_by_host_port, filter(None, both))))

    async def close(self) -> None:
        while self._relays:
            await self._relays.popitem()[1].close()

    def _wake(self, ports_of_each: Iterable[list[_Port]]) -> None:
        for ports in ports_of_each:
            for port in ports:
                self._queue.add(port)

    async def _sync(self, port: _Port) -> float | None:
        users = [*self._services.find(_by_node_port, port), *self._pods.find(_by_host_port, port)]
        target = (_address_inside(users[0], port), port[1]) if users else None
        if port in self._relays and self._relays[port].target != target:
            await self._relays.pop(port).close()
        if target and port not in self._relays:
            try:
                self._relays[port] = await _open(port[0], target)
            except OSError as error:
                why = f"cannot listen on {_LOOPBACK}:{port[1]}/{port[0]}: {error.strerror}"
                event = Event(users[0], "FailedToOpenPort", why, warning=True)
                self._manager.recorder.record(self._source, event)
                return self._manager.clock.now() + _RETRY_SECONDS
        return None


def _address_inside(user: Object, port: _Port) -> str:
    """The node's rules know a host port that has a `hostIP` at that address alone."""
    ports = container_ports(user) if "containers" in user["spec"] else ()
    chosen = (p.get("hostIP", "") for p in ports if (p["protocol"], p.get("hostPort")) == port)
    return next((each for each in ipv4_addresses(chosen) if each != "0.0.0.0"), _LOOPBACK)


async def _open(protocol: str, target: tuple[str, int]) -> StreamRelay | DatagramRelay:
    address = _LOOPBACK, target[1]
    relay: StreamRelay | DatagramRelay
    if protocol == "TCP":
        relay = StreamRelay(on_machine(partial(socket.create_server, address)), target)
    elif protocol == "UDP":
        relay = DatagramRelay(on_machine(partial(_bound_for_datagrams, address)), target)
    else:
        raise OSError(errno.EPROTONOSUPPORT, "only TCP and UDP can be passed on")
    await relay.start()
    return relay


def _bound_for_datagrams(address: tuple[str, int]) -> socket.socket:
    with contextlib.ExitStack() as on_failure:
        listener = on_failure.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        listener.bind(address)
        on_failure.pop_all()
    return listener
