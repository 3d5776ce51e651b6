"""Keeps the machine's routes in line with the cluster's Nodes and ServiceCIDRs.

Each of our routes has the pods' gateway as its source. That tells it from the machine's own, and
makes the kernel remove it along with the bridge.
"""

import contextlib
import logging
import socket
from asyncio import get_running_loop
from collections.abc import Callable, Iterator
from ipaddress import IPv4Network

from kubeling.machinery.addresses import ipv4_networks
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import NODES, SERVICE_CIDRS
from kubeling.machinery.setup_error import SetupError
from kubeling.network.host.forwarding import Forwarding
from kubeling.network.host.routes import PeerNode, Route, is_routable, peer_of, plan_peers
from kubeling.network.host.survey import HostRoute, Link, clash_with, host_links, host_routes
from kubeling.network.host.tunnel import open_tunnel, tunnel_name
from kubeling.network.site import NetworkSite
from kubeling.reconcile.manager import Manager
from kubeling.runtime.containerd.host import feed

_ADDRESS_AND_ROUTE_CHANGES = 0x10 | 0x40
_log = logging.getLogger(__name__)


class Router:
    def __init__(
        self,
        manager: Manager,
        site: NetworkSite,
        forwarding: Forwarding,
        requested: Callable[[], None],
    ) -> None:
        """`requested` is called whenever more links may be waiting to forward."""
        self._site, self._forwarding, self._requested = site, forwarding, requested
        self._tunnel = tunnel_name(site.bridge)
        self._queue = manager.queue("network-routes", self._sync)
        self._nodes, self._ranges = manager.informer(NODES), manager.informer(SERVICE_CIDRS)
        self._nodes.on_change(self._node_changed)
        self._ranges.on_change(lambda *_: self._queue.add("routes"))
        self._refused: set[IPv4Network] = set()
        self._netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
        self._netlink.bind((0, _ADDRESS_AND_ROUTE_CHANGES))
        get_running_loop().add_reader(self._netlink, self._machine_changed)
        manager.before_start(self._prepare)

    def close(self) -> None:
        get_running_loop().remove_reader(self._netlink)
        self._netlink.close()

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if peer_of(old) != peer_of(new):
            self._queue.add("routes")

    def _machine_changed(self) -> None:
        with contextlib.suppress(OSError):  # none is left, or some were lost, which is the same
            while self._netlink.recv(1):
                pass
        self._queue.add("routes")

    async def _prepare(self) -> None:
        """A Node that cannot be routed to must not keep this one from starting."""
        with contextlib.suppress(SetupError):
            await self._sync()
        self._queue.add("routes")

    async def _sync(self, _: str = "") -> None:
        site = self._site
        found = await host_routes()
        every_link = await host_links()
        links = [each for each in every_link if each.name not in ("lo", site.bridge, self._tunnel)]
        self._forwarding.request(link.name for link in links)
        self._requested()
        ours = [each for each in found if each.source == site.gateway and each.is_added]
        others = [each for each in found if each.link != site.bridge and each not in ours]
        peers = {peer.pods: peer for peer in self._peers(links)}
        planned = [*self._service_routes(), *plan_peers(peers.values(), links, self._tunnel)]
        wanted = [route for route in planned if self._is_free(route.destination, others)]
        present = [Route(each.destination, each.link, each.via) for each in ours]
        try:
            if tunnelled := [peers[r.destination] for r in wanted if r.link == self._tunnel]:
                await open_tunnel(site, tunnelled, every_link)
        finally:  # the other routes do not need it
            if commands := list(self._commands(present, wanted)):
                await feed(commands, "ip", "-force", "-batch", "-")

    def _peers(self, links: list[Link]) -> list[PeerNode]:
        peers = filter(None, map(peer_of, self._nodes.all()))
        return sorted(peer for peer in peers if is_routable(peer, self._site, links))

    def _service_routes(self) -> list[Route]:
        """Without one, a machine that has no default route would not even try to connect."""
        added = (text for each in self._ranges.all() for text in each["spec"]["cidrs"])
        ranges = dict.fromkeys([*self._site.virtual_ranges, *ipv4_networks(added)])
        apart = (each for each in ranges if not each.overlaps(self._site.ranges.pods))
        return [Route(each, self._site.bridge) for each in apart]

    def _is_free(self, destination: IPv4Network, others: list[HostRoute]) -> bool:
        if (clash := clash_with(destination, others)) and destination not in self._refused:
            self._refused.add(destination)
            _log.warning("%s gets no route, since it clashes with %s", destination, clash)
        return not clash

    def _commands(self, present: list[Route], wanted: list[Route]) -> Iterator[str]:
        source = f"src {self._site.gateway}"
        for gone in sorted({r.destination for r in present} - {r.destination for r in wanted}):
            yield f"route delete {gone} {source}"
        for destination, link, via in sorted(set(wanted) - set(present)):
            yield f"route replace {destination} dev {link} {via and f'via {via} onlink'} {source}"
