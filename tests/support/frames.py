"""Ethernet frames written byte by byte, as a container with `NET_RAW` can."""

import json
import socket
import struct
from ipaddress import ip_address

EVERYONE = b"\xff" * 6
IPV4, ARP, VLAN, IPV6 = (each.to_bytes(2, "big") for each in (0x0800, 0x0806, 0x8100, 0x86DD))


def mac_of(namespace, link="eth0"):
    [found] = json.loads(namespace.run("ip", "-json", "link", "show", link))
    return bytes.fromhex(found["address"].replace(":", ""))


def datagram(source, destination, port, payload):
    """UDP in IPv4, with its type in front. It follows the two hardware addresses of a frame."""
    udp = struct.pack("!HHHH", 4000, port, 8 + len(payload), 0) + payload
    start = struct.pack("!BBHIBB", 0x45, 0, 20 + len(udp), 0, 64, socket.IPPROTO_UDP)
    ends = ip_address(source).packed + ip_address(destination).packed
    checksum = -int.from_bytes(start + ends, "big") % 0xFFFF
    return IPV4 + start + checksum.to_bytes(2, "big") + ends + udp


def announcement(mac, address):
    """ARP, which says that the address is at this hardware address."""
    packed = ip_address(address).packed
    return ARP + struct.pack("!H2sBBH", 1, IPV4, 6, 4, 1) + mac + packed + bytes(6) + packed


def raw_socket(namespace, link="eth0"):
    """It sends whole frames, and hears all that pass the link."""
    with namespace.entered():
        raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        raw.bind((link, 0x0003))
    raw.settimeout(20)
    return raw


def heard_before(listener, last):
    """All that a socket receives until something comes that holds `last`.

    A link keeps the order of frames, so there is no need to wait for what was sent before that.
    """
    listener.settimeout(20)
    heard = []
    while last not in (data := listener.recv(2000)):
        heard.append(data)
    return heard
