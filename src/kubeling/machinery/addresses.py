"""IP addresses and ranges, read as leniently as Kubernetes' older fields read them.

Python refuses `010.0.0.1`, and so does Go. But Go once accepted it, and stored objects may hold
such addresses, so Kubernetes keeps the old parser.

Upstream: `ParseIPSloppy` and `ParseCIDRSloppy`, in the library k8s.io/utils/net.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


@lru_cache(maxsize=1024)
def parse_address(text: str) -> Address | None:
    """None if it is no address. Leading zeros are decimal, and `::ffff:1.2.3.4` is IPv4."""
    try:
        address = ip_address(re.sub(r"(?<![^.])0+(?=[0-9]+(\.|$))", "", text))
    except ValueError:
        return None
    if isinstance(address, IPv4Address):
        return address
    return None if address.scope_id else (address.ipv4_mapped or address)


@lru_cache(maxsize=256)
def parse_network(text: str) -> Network | None:
    """None if it is no CIDR. Bits beyond the prefix are ignored."""
    host, _, length = text.partition("/")
    address = parse_address(host)
    if address is None or not re.fullmatch("[0-9]{1,3}", length):
        return None
    bits = int(length)
    if address.version == 4 and ":" in host:  # the length counts the mapping's 96 bits
        address, bits = (address, bits - 96) if bits >= 96 else (IPv6Address(0xFFFF << 32), bits)
    return ip_network((address, bits), strict=False) if bits <= address.max_prefixlen else None


def family_of(address: Address | Network) -> str:
    """`IPv4` or `IPv6`, as a Service's `ipFamilies` spells them."""
    return f"IPv{address.version}"


def ipv4_addresses(texts: Iterable[str]) -> list[str]:
    """The IPv4 addresses among the texts, each in its usual spelling."""
    return [str(each) for each in map(parse_address, texts) if isinstance(each, IPv4Address)]


def ipv4_networks(texts: Iterable[str]) -> list[IPv4Network]:
    return [each for each in map(parse_network, texts) if isinstance(each, IPv4Network)]
