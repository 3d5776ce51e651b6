"""Which route leads to the pods of another node, as decided from its Node object."""

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from kubeling.machinery.addresses import ipv4_addresses, ipv4_networks
from kubeling.machinery.objects import Object, dig
from kubeling.network.host.survey import Link
from kubeling.network.site import NetworkSite


class Route(NamedTuple):
    destination: IPv4Network
    link: str
    via: str = ""


class PeerNode(NamedTuple):
    """Another node: the range of its pods, and its InternalIP."""

    pods: IPv4Network
    address: IPv4Address


def peer_of(node: Object | None) -> PeerNode | None:
    ranges = ipv4_networks(dig(node, "spec", "podCIDRs", default=()))
    listed = dig(node, "status", "addresses", default=())
    addresses = ipv4_addresses(each["address"] for each in listed if each["type"] == "InternalIP")
    return PeerNode(ranges[0], IPv4Address(addresses[0])) if ranges and addresses else None


def is_routable(peer: PeerNode, site: NetworkSite, links: Iterable[Link]) -> bool:
    """Whether to believe a Node. None may draw traffic from outside the range of the pods."""
    pods, address = peer
    is_ours = any(address == each.ip for link in links for each in link.addresses)
    is_special = address.is_loopback or address.is_multicast or address.is_unspecified
    return (
        pods.subnet_of(site.ranges.pods)
        and not pods.overlaps(site.subnet)
        and not (is_ours or is_special or address in site.ranges.pods)
    )


def plan_peers(peers: Iterable[PeerNode], links: Sequence[Link], tunnel: str) -> Iterator[Route]:
    """Routes to each peer directly if it shares a link, and otherwise through the tunnel.

    The far end of the tunnel has the zero address of the peer's range.
    """
    for pods, address in peers:
        shared = (x.name for x in links if any(address in each.network for each in x.addresses))
        link = next(shared, None)
        yield Route(pods, link, str(address)) if link else Route(pods, tunnel, str(pods[0]))
