"""Sets up the network of one node with real containers, and starts the pieces that keep it.

This takes two steps. `node_network` chooses the pod range and makes the bridge, which the container
runtime needs. `attach` then adds what follows the cluster's objects: routes, rules and DNS.

Upstream: `ProxyServer`, in cmd/kube-proxy/app/server.go, for the proxy's share of this.
"""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from ipaddress import IPv4Address, IPv4Network, ip_address
from pathlib import Path

from kubeling.machinery.addresses import Address, ipv4_networks, parse_address
from kubeling.machinery.setup_error import SetupError
from kubeling.network.dns.answering import Answerer
from kubeling.network.dns.server import DnsServer
from kubeling.network.dns.service import DnsServiceController
from kubeling.network.dns.upstream import UpstreamDns, name_servers
from kubeling.network.dns.zone import Zone
from kubeling.network.firewall.back_ends import open_back_end
from kubeling.network.firewall.entries import Kernel
from kubeling.network.firewall.entry_counts import EntryCounts
from kubeling.network.firewall.firewalld import Firewalld
from kubeling.network.firewall.proxier import Proxier
from kubeling.network.health_checks import HealthChecks
from kubeling.network.host.bridge import choose_subnet, create_bridge
from kubeling.network.host.forwarding import Forwarding
from kubeling.network.host.router import Router
from kubeling.network.host.survey import outward_address
from kubeling.network.loopback_ports import LoopbackPorts
from kubeling.network.plan.dns import Listeners
from kubeling.network.proxy_health import ProxyHealth
from kubeling.network.settings import PRIMARY
from kubeling.network.site import EVERYWHERE, NetworkSite
from kubeling.reconcile.manager import Manager
from kubeling.rules.ranges import Ranges
from kubeling.runtime.containerd.layout import Layout
from kubeling.system import user_namespace


@dataclass(frozen=True)
class NetworkOptions:
    ranges: Ranges
    subnet: IPv4Network | None
    """The Node's `spec.podCIDR`. The node that founds a cluster chooses one for itself."""
    taken: Sequence[IPv4Network]
    """The pod ranges of other Nodes."""
    address: str
    """The address of `--bind`, or the one from which a node that has joined reaches the API."""
    mode: str
    node_port_addresses: Sequence[str]
    health_address: tuple[Address, int]
    proxy: bool
    dns: bool
    domain: str
    resolv_conf: Path
    keeps_dns_service: bool
    """Whether this node writes the Service `kube-dns`. Only a control plane may."""


@dataclass(frozen=True)
class NodeNetwork:
    site: NetworkSite
    address: str
    """The Node's InternalIP."""
    _options: NetworkOptions
    _back_end: tuple[Kernel, EntryCounts]
    _forwarding: Forwarding
    _firewalld: Firewalld
    _stack: contextlib.AsyncExitStack

    def attach(self, manager: Manager) -> None:
        """The rules and routes are in place once the manager has started."""
        site, forwarding = self.site, self._forwarding
        listeners = self._attach_dns(manager) if self._options.dns else {}
        if self._options.keeps_dns_service:
            DnsServiceController(manager, site, listeners)
        # The router starts first, so that the first rules already cover the links that it finds.
        router = Router(manager, site, forwarding, lambda: proxier.wake())
        proxier: Proxier = Proxier(
            manager, site, self._back_end, listeners, forwarding, self._firewalld
        )
        self._stack.push_async_callback(proxier.close)
        self._stack.callback(router.close)
        if site.proxy:
            self._stack.push_async_callback(
                HealthChecks(manager, site.node, proxier.keeps_up).close
            )
            health = ProxyHealth(manager, site, proxier, self._options.health_address)
            self._stack.push_async_callback(health.close)
        if user_namespace.entered():
            self._stack.push_async_callback(LoopbackPorts(manager, site.node).close)

    def _attach_dns(self, manager: Manager) -> Listeners:
        options = self._options
        upstream = UpstreamDns(partial(name_servers, options.resolv_conf))
        zone = Zone(manager, options.ranges, options.domain)
        server = DnsServer(self.site.gateway, Answerer(zone, upstream.ask, manager.random))
        self._stack.push_async_callback(server.close)
        manager.before_start(server.start)
        return server.listeners


@contextlib.asynccontextmanager
async def node_network(
    layout: Layout, node: str, options: NetworkOptions
) -> AsyncIterator[NodeNetwork]:
    """Leaves the bridge, the rules and the routes, so that pods go on reaching each other."""
    subnet = await choose_subnet(layout, options.ranges, options.subnet, options.taken)
    site = NetworkSite(node, layout.bridge, subnet, options.ranges, options.proxy)
    address = await _node_address(options.address, site)
    site = _with_access(site, options, address)
    _check_name_servers(site, options.resolv_conf)
    layout.network.mkdir(mode=0o700, parents=True, exist_ok=True)
    back_end = await open_back_end(options.mode, site, layout)
    await create_bridge(layout, site)
    async with contextlib.AsyncExitStack() as stack:
        forwarding, firewalld = Forwarding(layout), Firewalld(layout)
        yield NodeNetwork(site, address, options, back_end, forwarding, firewalld, stack)


async def _node_address(given: str, site: NetworkSite) -> str:
    """The node's InternalIP: one that other machines reach, if they reach the API.

    A cluster on loopback has the bridge's, which stays the same when a laptop changes networks.
    """
    address = parse_address(given)
    if address and address.is_unspecified:
        return await outward_address(site.bridge) or site.gateway
    is_outward = isinstance(address, IPv4Address) and not address.is_loopback
    return given if is_outward else site.gateway


def _with_access(site: NetworkSite, options: NetworkOptions, internal_ip: str) -> NetworkSite:
    """Whoever keeps the API on loopback does not mean to serve the machine's neighbours either."""
    given = parse_address(options.address)
    closed = given is not None and given.is_loopback
    chosen = ipv4_networks(
        f"{internal_ip}/32" if each == PRIMARY else each for each in options.node_port_addresses
    )
    by_default = () if closed else EVERYWHERE
    return replace(site, closed=closed, node_port_ranges=tuple(chosen) or by_default)


def _check_name_servers(site: NetworkSite, resolv_conf: Path) -> None:
    """Refuses a Service range that hides the machine's name server, as in another cluster's pod."""
    for server, _ in name_servers(resolv_conf):
        for network in (each for each in site.virtual_ranges if ip_address(server) in each):
            raise SetupError(
                f"the range {network} holds the name server {server} of {resolv_conf}; give a new "
                "cluster another networking.serviceSubnet in a ClusterConfiguration with --config"
            )
