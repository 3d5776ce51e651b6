"""What is fixed about a node's place in the network for as long as it runs."""

from dataclasses import dataclass
from ipaddress import IPv4Network

from kubeling.model.ranges import Ranges


@dataclass(frozen=True)
class Site:
    node: str
    bridge: str
    subnet: IPv4Network
    """The addresses of this node's pods."""
    ranges: Ranges
    proxy: bool = True
    """Whether Services are ours to forward."""

    @property
    def gateway(self) -> str:
        return str(self.subnet[1])

    @property
    def virtual_ranges(self) -> tuple[IPv4Network, ...]:
        """Addresses that no link has, and that only rules give a meaning."""
        return self.ranges.services, self.ranges.load_balancers
