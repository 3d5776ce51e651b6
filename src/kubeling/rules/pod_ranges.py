"""The numbered ranges from which nodes give their pods addresses: one /24 for each node.

Upstream: `CidrSet`, in pkg/controller/nodeipam/ipam/cidrset.
"""

from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from kubeling.machinery.addresses import parse_network

_SIZE = 256


class PodRanges(NamedTuple):
    """All /24s of `space`, numbered from `first` on and wrapping round.

    By default they go on beyond 10.244.0.0/16, which holds too few for a large simulation.
    """

    space: IPv4Network = IPv4Network("10.128.0.0/9")
    first: IPv4Address = IPv4Address("10.244.0.0")

    @property
    def total(self) -> int:
        return self.space.num_addresses // _SIZE

    def numbered(self, number: int) -> str:
        block = (self._block(self.first) + number) % self.total
        return f"{self.space[block * _SIZE]}/24"

    def within(self, cidr: str) -> list[int]:
        """The numbers of the ranges that this one overlaps."""
        network = parse_network(cidr)
        if not isinstance(network, IPv4Network):
            return []
        low, high = max(network[0], self.space[0]), min(network[-1], self.space[-1])
        blocks = range(self._block(low), self._block(high) + 1)
        return [(block - self._block(self.first)) % self.total for block in blocks]

    def _block(self, address: IPv4Address) -> int:
        return (int(address) - int(self.space[0])) // _SIZE
