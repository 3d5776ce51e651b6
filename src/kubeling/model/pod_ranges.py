"""The numbered ranges from which nodes give their pods addresses. The first is 10.244.0.0/24."""

from ipaddress import IPv4Address, IPv4Network

from kubeling.model.addresses import parse_network

_SPACE, _FIRST, _SIZE = IPv4Network("10.128.0.0/9"), IPv4Address("10.244.0.0"), 256
_OFFSET = (int(_FIRST) - int(_SPACE[0])) // _SIZE

POD_RANGE_COUNT = _SPACE.num_addresses // _SIZE


def pod_range(number: int) -> str:
    return f"{_SPACE[(_OFFSET + number) % POD_RANGE_COUNT * _SIZE]}/24"


def pod_ranges_within(cidr: str) -> list[int]:
    """The numbers of those that it overlaps."""
    network = parse_network(cidr)
    if not isinstance(network, IPv4Network):
        return []
    low, high = max(network[0], _SPACE[0]), min(network[-1], _SPACE[-1])
    first, last = ((int(end) - int(_SPACE[0])) // _SIZE for end in (low, high))
    return [(block - _OFFSET) % POD_RANGE_COUNT for block in range(first, last + 1)]
