"""The address ranges of a cluster's network, on which all its components must agree.

As with kubeadm, the API has the first address of the Services' range, and DNS the tenth.
"""

from ipaddress import IPv4Network
from typing import NamedTuple


class Ranges(NamedTuple):
    pods: IPv4Network = IPv4Network("10.244.0.0/16")
    services: IPv4Network = IPv4Network("10.96.0.0/16")

    @property
    def api_address(self) -> str:
        return str(self.services[1])

    @property
    def dns_address(self) -> str:
        return str(self.services[10])

    @property
    def load_balancers(self) -> IPv4Network:
        return range_after(self.services)


def range_after(network: IPv4Network) -> IPv4Network:
    """The next range of the same size."""
    return IPv4Network((network[-1] + 1, network.prefixlen))
