"""What is fixed about a node's place in the network for as long as it runs."""

from dataclasses import dataclass
from ipaddress import IPv4Network

from kubeling.rules.ranges import Ranges

EVERYWHERE = (IPv4Network("0.0.0.0/0"),)
LOOPBACK, MULTICAST = "127.0.0.0/8", "224.0.0.0/4"
MASQUERADE_MARK = 0x1000
"""Counts only on a connection whose destination has been changed, so others may use it too."""


@dataclass(frozen=True)
class NetworkSite:
    node: str
    bridge: str
    subnet: IPv4Network
    """The addresses of this node's pods."""
    ranges: Ranges
    proxy: bool = True
    """Whether this node forwards Services, or leaves that to a real kube-proxy."""
    closed: bool = False
    """Whether other machines are kept from the pods, the Services and the bridge's address."""
    node_port_ranges: tuple[IPv4Network, ...] = EVERYWHERE
    """Other machines reach node ports at those addresses of this one that lie in these ranges.

    On a closed node the same goes for host ports, and these addresses are the only way in.
    """

    @property
    def gateway(self) -> str:
        """The bridge's own address, through which the pods reach everything else."""
        return str(self.subnet[1])

    @property
    def virtual_ranges(self) -> tuple[IPv4Network, ...]:
        """Addresses that no link has, and that only rules give a meaning."""
        return self.ranges.services, self.ranges.load_balancers

    @property
    def closed_ranges(self) -> tuple[IPv4Network, ...]:
        """Addresses to which no other machine may connect."""
        return (self.subnet, *self.virtual_ranges) if self.closed else ()
