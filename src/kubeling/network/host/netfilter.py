"""Asks netfilter over netlink for its count of transactions, and to forget stale UDP flows.

Connection tracking sends all packets of a flow where the first one went. UDP has no end, so a
client that keeps its port would stay with a pod that has gone. The `conntrack` program could clear
those, but a machine need not have it. The numbers are those of Linux's headers `netlink.h`,
`nfnetlink_conntrack.h` and `nf_tables.h`.

Upstream: `CleanStaleEntries`, in pkg/proxy/conntrack.
"""

import contextlib
import errno
import socket
import struct
from collections.abc import Collection, Iterator, Mapping

from kubeling.network.plan.rules import ANY_LOCAL, Endpoint, Frontend

_NETLINK_NETFILTER = 12
_GET_FLOWS, _DELETE_FLOW, _GET_GENERATION = 0x0101, 0x0102, 0x0A10
_REQUEST, _ACKNOWLEDGE, _DUMP = 0x1, 0x4, 0x300
_ERROR, _DONE, _NESTED = 2, 3, 0x8000
_HEADER, _ATTRIBUTE = struct.Struct("=IHHII"), struct.Struct("=HH")
_ORIGINAL, _REPLY, _ZONE, _FILTER = 1, 2, 18, 25
_ADDRESSES, _PROTOCOL, _BY_PROTOCOL = 1, 2, 1 << 3
_SOURCE, _DESTINATION = (1, 2), (2, 3)  # the attributes of an end's address, and of its port

_Attributes = dict[int, bytes]


def generation() -> int:
    """Goes up by one with each transaction of nftables, whoever makes it."""
    with contextlib.suppress(OSError), _connect() as link:
        return int.from_bytes(next(_ask(link, _GET_GENERATION, _ACKNOWLEDGE))[1], "big")
    return 0


def clear_stale_flows(kept: Mapping[Frontend, Collection[Endpoint]]) -> None:
    """Has the kernel forget the UDP flows to these frontends that lead to no endpoint kept."""
    udp = _nest(_ORIGINAL, _nest(_PROTOCOL, _pack(1, bytes([socket.IPPROTO_UDP]))))
    only_udp = udp + _nest(_FILTER, _pack(1, struct.pack("=I", _BY_PROTOCOL)))
    with _connect() as link:
        flows = _ask(link, _GET_FLOWS, _DUMP, only_udp)
        for flow in [each for each in flows if _is_stale(each, kept)]:
            zone = _pack(_ZONE, flow[_ZONE]) if _ZONE in flow else b""
            identity = _nest(_ORIGINAL, flow[_ORIGINAL]) + zone
            with contextlib.suppress(FileNotFoundError):  # it has ended meanwhile
                list(_ask(link, _DELETE_FLOW, _ACKNOWLEDGE, identity))


def _is_stale(flow: _Attributes, kept: Mapping[Frontend, Collection[Endpoint]]) -> bool:
    if (asked := _udp_end(flow[_ORIGINAL], _DESTINATION)) is None:
        return False
    endpoints = kept.get(Frontend(asked.address, "udp", asked.port))
    on_any = kept.get(Frontend(ANY_LOCAL, "udp", asked.port))
    if endpoints is None and on_any is not None and _is_local(asked.address):
        endpoints = on_any
    return endpoints is not None and _udp_end(flow[_REPLY], _SOURCE) not in endpoints


def _udp_end(direction: bytes, end: tuple[int, int]) -> Endpoint | None:
    parts = _unpack(direction)
    addresses, ports = _unpack(parts[_ADDRESSES]), _unpack(parts[_PROTOCOL])
    if ports[1][0] != socket.IPPROTO_UDP:  # kernels before 5.8 ignore the filter
        return None
    return Endpoint(socket.inet_ntoa(addresses[end[0]]), int.from_bytes(ports[end[1]], "big"))


def _is_local(address: str) -> bool:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True


def _connect() -> socket.socket:
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
    link.settimeout(10)
    return link


def _ask(link: socket.socket, kind: int, flags: int, body: bytes = b"") -> Iterator[_Attributes]:
    body = bytes([socket.AF_INET, 0, 0, 0]) + body
    link.send(_HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags, 0, 0) + body)
    while True:
        data, start = link.recv(1 << 16), 0
        while start < len(data):
            length, answer, *_ = _HEADER.unpack_from(data, start)
            payload = data[start + _HEADER.size : start + length]
            if answer in (_ERROR, _DONE):
                if code := -struct.unpack_from("=i", payload)[0]:
                    raise OSError(code, f"netfilter answered {errno.errorcode.get(code, code)}")
                return
            yield _unpack(payload[4:])
            start += _aligned(length)


def _unpack(data: bytes) -> _Attributes:
    attributes, start = {}, 0
    while start < len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, start)
        attributes[kind & ~_NESTED] = data[start + _ATTRIBUTE.size : start + length]
        start += _aligned(length)
    return attributes


def _pack(kind: int, value: bytes) -> bytes:
    header = _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind)
    return header + value.ljust(_aligned(len(value)), b"\0")


def _nest(kind: int, attributes: bytes) -> bytes:
    return _pack(kind | _NESTED, attributes)


def _aligned(length: int) -> int:
    return (length + 3) & ~3
