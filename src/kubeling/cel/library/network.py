"""URLs, IP addresses and CIDRs, as in `cidr('10.0.0.0/8').containsIP(self.address)`.

Addresses are read strictly here, unlike in the API's older fields: no leading zeros, no zone, and
no IPv4 address mapped into IPv6.

Upstream: `URLs`, `IP` and `CIDR`, in staging/src/k8s.io/apiserver/pkg/cel/library.
"""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from urllib.parse import parse_qs

from kubeling.cel.library.declaring import Bound, declare, first, opaque, scan, scan_twice, succeeds
from kubeling.machinery.addresses import Address
from kubeling.machinery.urls import Url, parse_request_url

_BROADCAST = IPv4Address("255.255.255.255")


@dataclass(frozen=True, slots=True)
class Cidr:
    address: Address
    length: int

    def masked(self) -> "Cidr":
        spare = self.address.max_prefixlen - self.length
        return Cidr(type(self.address)(int(self.address) >> spare << spare), self.length)

    def contains_address(self, other: Address) -> bool:
        alike = other.version == self.address.version
        return alike and Cidr(other, self.length).masked() == self.masked()

    def contains(self, other: "Cidr") -> bool:
        return self.length <= other.length and self.contains_address(other.address)

    def __str__(self) -> str:
        return f"{self.address}/{self.length}"


def _url(text: str) -> Url:
    try:
        return parse_request_url(text)
    except ValueError as error:
        raise ValueError(f"URL parse error during conversion from string: {error}") from None


def _address(text: str) -> Address:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        why = f'ParseAddr("{text}"): unable to parse IP'
        raise ValueError(
            f'IP Address "{text}" parse error during conversion from string: {why}'
        ) from None
    if isinstance(address, IPv6Address) and address.scope_id:
        raise ValueError(f'IP address "{text}" with zone value is not allowed')
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        raise ValueError(f'IPv4-mapped IPv6 address "{text}" is not allowed')
    return address


def _cidr(text: str) -> Cidr:
    host, _, length = text.rpartition("/")
    if re.fullmatch("0|[1-9][0-9]{0,2}", length) and succeeds(_address)(host):
        cidr = Cidr(_address(host), int(length))
        if cidr.length <= cidr.address.max_prefixlen:
            return cidr
    raise ValueError(f'network address parse error during conversion from string: "{text}"')


def _is_link_local_multicast(address: Address) -> bool:
    start = address.packed
    if address.version == 4:
        return start[:3] == b"\xe0\0\0"  # 224.0.0.0/24
    return start[0] == 255 and start[1] & 15 == 2  # ffX2::/16


def _is_global_unicast(ip: Address) -> bool:
    special = ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local
    return not special and ip != _BROADCAST


def _declare_containment(signature: str, run: Callable[..., bool], base: int) -> None:
    def estimate(_: Bound, other: Bound) -> tuple[int, None]:
        return base + ("string" in signature) * scan(other.size), None

    declare(signature, run, estimate=estimate)


opaque("URL", "kubernetes.URL", Url)
declare("url(string) URL", _url, cost=scan, size=first)
declare("isURL(string) bool", succeeds(_url))
declare("URL.getScheme() string", lambda url: url.scheme)
declare("URL.getHost() string", lambda url: url.host)
declare("URL.getHostname() string", lambda url: url.hostname)
declare("URL.getPort() string", lambda url: url.port)
declare("URL.getEscapedPath() string", lambda url: url.escaped_path)
declare("URL.getQuery() map<string,list<string>>", lambda url: parse_qs(url.query, True))

opaque("IP", "net.IP", IPv4Address)
opaque("IP", "net.IP", IPv6Address)
declare("ip(string) IP", _address, cost=scan)
declare("isIP(string) bool", succeeds(_address), cost=scan)
declare("ip.isCanonical(string) bool", lambda text: str(_address(text)) == text, cost=scan_twice)
declare("string(IP) string", str)
declare("IP.family() int", lambda address: address.version)
declare("IP.isUnspecified() bool", lambda address: address.is_unspecified)
declare("IP.isLoopback() bool", lambda address: address.is_loopback)
declare("IP.isLinkLocalUnicast() bool", lambda address: address.is_link_local)
declare("IP.isLinkLocalMulticast() bool", _is_link_local_multicast)
declare("IP.isGlobalUnicast() bool", _is_global_unicast)

opaque("CIDR", "net.CIDR", Cidr)
declare("cidr(string) CIDR", _cidr, cost=scan)
declare("isCIDR(string) bool", succeeds(_cidr), cost=scan)
declare("string(CIDR) string", str)
declare("CIDR.ip() IP", lambda cidr: cidr.address)
declare("CIDR.prefixLength() int", lambda cidr: cidr.length)
declare("CIDR.masked() CIDR", Cidr.masked)
_declare_containment("CIDR.containsIP(IP) bool", Cidr.contains_address, 4)
_declare_containment(
    "CIDR.containsIP(string) bool", lambda c, t: c.contains_address(_address(t)), 4
)
_declare_containment("CIDR.containsCIDR(CIDR) bool", Cidr.contains, 7)
_declare_containment("CIDR.containsCIDR(string) bool", lambda c, t: c.contains(_cidr(t)), 7)
