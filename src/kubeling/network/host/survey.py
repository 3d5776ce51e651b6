"""Reads the machine's links and routes."""

import json
import socket
from collections.abc import Collection, Iterable
from ipaddress import IPv4Interface, IPv4Network
from typing import NamedTuple

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.host import run

_CATCH_ALL_PREFIX = 8


class Link(NamedTuple):
    name: str
    mtu: int
    addresses: tuple[IPv4Interface, ...]


class HostRoute(NamedTuple):
    destination: IPv4Network
    link: str
    via: str
    source: str
    is_added: bool
    """By a program, rather than by the kernel along with an address."""

    def __str__(self) -> str:
        return f"this machine's route to {self.destination}{self.link and f' on {self.link}'}"


async def host_links() -> list[Link]:
    """The links that are up and have an IPv4 address."""
    listed = json.loads(await run("ip", "-json", "-4", "address", "show", "up") or "[]")
    return [
        Link(
            each["ifname"],
            each["mtu"],
            tuple(IPv4Interface((a["local"], a["prefixlen"])) for a in each["addr_info"]),
        )
        for each in listed
        if each.get("addr_info")
    ]


async def host_routes() -> list[HostRoute]:
    listed = json.loads(await run("ip", "-json", "-4", "route", "show", "table", "all") or "[]")
    return [
        HostRoute(
            IPv4Network(each["dst"].replace("default", "0.0.0.0/0")),
            each.get("dev", ""),
            each.get("gateway", ""),
            each.get("prefsrc", ""),
            each.get("protocol") != "kernel",
        )
        for each in listed
    ]


def clash_with(network: IPv4Network, routes: Iterable[HostRoute]) -> HostRoute | None:
    """A route that overlaps the range, if any. One as wide as a VPN's catch-all does not count."""
    narrow = (each for each in routes if each.destination.prefixlen > _CATCH_ALL_PREFIX)
    return next((each for each in narrow if each.destination.overlaps(network)), None)


def address_toward(host: str) -> str:
    """The address from which this machine would talk to that one. No packet is sent."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((host, 1))
        except OSError as error:
            raise SetupError(f"this machine has no IPv4 route to {host} ({error})") from None
        return str(probe.getsockname()[0])


async def outward_address(bridge: str, spare: Collection[str] = ()) -> str | None:
    """The address that other machines most likely know: on the default route's link, if any.

    The `spare` links count only with that route.
    """
    outward = [route.link for route in await host_routes() if not route.destination.prefixlen]
    links = [link for link in await host_links() if link.name != "lo"]
    links = [link for link in links if not link.name.startswith(bridge)]
    links = [link for link in links if link.name in outward or link.name not in spare]
    links.sort(key=lambda link: link.name not in outward)
    return str(links[0].addresses[0].ip) if links else None
