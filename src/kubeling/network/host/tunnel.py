"""VXLAN to the nodes that share no link with this one.

Each end's hardware address follows from its pod range, so the nodes need tell each other nothing.
"""

from collections.abc import Sequence
from ipaddress import IPv4Network

from kubeling.network.host.bridge import remove_link
from kubeling.network.host.forwarding import set_link_option
from kubeling.network.host.routes import PeerNode
from kubeling.network.host.survey import Link
from kubeling.network.site import NetworkSite
from kubeling.runtime.containerd.host import feed, run

TUNNEL_PORT = 8472

_OVERHEAD, _USUAL_MTU = 50, 1500
_LOOSE = 2


def tunnel_name(bridge: str) -> str:
    return f"{bridge}vx"


async def open_tunnel(site: NetworkSite, peers: Sequence[PeerNode], links: Sequence[Link]) -> None:
    name = tunnel_name(site.bridge)
    if all(link.name != name for link in links):
        await _create(name, site, min(_USUAL_MTU, *(link.mtu for link in links)) - _OVERHEAD)
    neighbours = (f"neigh replace {p[0]} lladdr {_mac(p)} dev {name}" for p, _ in peers)
    await feed(neighbours, "ip", "-batch", "-")
    ends = (f"fdb replace {_mac(pods)} dev {name} dst {address}" for pods, address in peers)
    await feed(ends, "bridge", "-batch", "-")


async def _create(name: str, site: NetworkSite, mtu: int) -> None:
    await remove_link(name)  # one that is half made
    link = f"{name} address {_mac(site.subnet)} mtu {mtu}"
    network = int(site.ranges.pods[0]) >> 8  # differs between clusters that share a machine
    kind = f"vxlan id {network} dstport {TUNNEL_PORT} nolearning"
    await run(*f"ip link add {link} type {kind}".split())
    set_link_option(name, "forwarding", 1)
    set_link_option(name, "rp_filter", _LOOSE)  # a node's own address may come through it
    await feed(
        [f"address add {site.subnet[0]} dev {name}", f"link set {name} up"], "ip", "-batch", "-"
    )


def _mac(pods: IPv4Network) -> str:
    return (b"\x02\x6b" + pods[0].packed).hex(":")
