"""Keeps a pod from sending under any address but its own.

NetworkPolicy knows pods by their addresses, and a container with `NET_RAW`, which is the default,
writes every byte of its frames. The CNI bridge plugin does not check their source address, so each
pod's link gets a filter here, on the machine's end.

The filter belongs to the link rather than to the firewall. So it is the same for both back ends, it
sees ARP and IPv6, which their rules do not, it holds while Kubeling is not running or the rules are
flushed, and it goes with the pod.

Upstream: none; this is the job of the cluster's network plugin.
"""

import json
import logging
from collections.abc import Iterator
from ipaddress import IPv4Address
from typing import NamedTuple

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.cri import Cri
from kubeling.runtime.containerd.host import feed
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.runs import SANDBOX_READY, owner
from kubeling.runtime.state import PodRef
from kubeling.transport.rpc import RpcError

# Where things are in an Ethernet frame. The kernel has taken a VLAN tag out of the frame by the
# time that a filter sees it, and tells of it at a place of its own.
_SOURCE_MAC, _ETHER_TYPE, _IP_SOURCE, _ARP_SENDER, _HAS_VLAN_TAG = 6, 12, 26, 22, 0xFFFFF030
_IPV4, _ARP = b"\x08\x00", b"\x08\x06"
# Classic BPF, from linux/filter.h and linux/pkt_cls.h.
_LOAD_TWO_BYTES, _LOAD_FOUR_BYTES, _JUMP_IF_EQUAL, _RETURN = 0x28, 0x20, 0x15, 0x06
_PASS, _DROP = 0, 2

_log = logging.getLogger(__name__)

_Pattern = dict[int, bytes]
"""The bytes that a frame must have, by where they start."""


class PodLink(NamedTuple):
    name: str
    """That of the machine's end, which is a port of the bridge."""
    mac: bytes
    address: IPv4Address


class _Instruction(NamedTuple):
    code: int
    value: int
    skip_if_unequal: int = 0

    def __str__(self) -> str:
        return f"{self.code} 0 {self.skip_if_unequal} {self.value}"


class SourceFilters:
    def __init__(self, layout: Layout, cri: Cri) -> None:
        self._layout, self._cri = layout, cri

    async def adopt(self) -> None:
        """Filters the pods that already run. One that is ending must not keep the node down."""
        for sandbox in (await self._cri.call("ListPodSandbox")).items:
            if sandbox.state == SANDBOX_READY:
                pod = owner(sandbox)
                try:
                    await self.ensure(pod, sandbox.id)
                except (RpcError, SetupError, OSError) as error:
                    _log.warning("%s/%s may forge its address: %s", pod.namespace, pod.name, error)

    async def ensure(self, pod: PodRef, sandbox_id: str) -> None:
        """Filters the pod's link, once. It precedes each start, so no container runs unchecked."""
        done = self._layout.pod(pod.uid) / f"filtered-{sandbox_id}"
        if not done.exists():
            if link := await self._link_of(sandbox_id):
                await _attach_filter(link)
            done.touch()

    async def _link_of(self, sandbox_id: str) -> PodLink | None:
        """As the plugins made it, whatever the pod has done since. None on the host's network."""
        reply = await self._cri.call("PodSandboxStatus", pod_sandbox_id=sandbox_id, verbose=True)
        if not reply.status.network.ip:
            return None
        try:
            links = json.loads(reply.info["info"])["cniResult"]["Interfaces"]
            [name] = links.keys() - {self._layout.bridge, "eth0", "lo"}
            mac = bytes.fromhex(links["eth0"]["Mac"].replace(":", ""))
        except (ValueError, LookupError, TypeError):
            raise SetupError("containerd does not tell which link is the pod's") from None
        return PodLink(name, mac, IPv4Address(reply.status.network.ip))


async def _attach_filter(link: PodLink) -> None:
    program = list(_program(_allowed_frames(link)))
    bytecode = ",".join(map(str, [len(program), *program]))
    place = f"dev {link.name} ingress protocol all priority 1 handle 1"
    commands = [
        f"qdisc replace dev {link.name} clsact",
        f'filter replace {place} bpf direct-action bytecode "{bytecode}"',
    ]
    try:
        await feed(commands, "tc", "-batch", "-")
    except SetupError as error:
        needs = "a pod's link needs the kernel's modules sch_ingress and cls_bpf"
        raise SetupError(f"{error} ({needs})") from None


def _allowed_frames(link: PodLink) -> list[_Pattern]:
    """IPv4 and ARP in the pod's own name. IPv6 and tagged frames would get round any policy."""
    own = {_HAS_VLAN_TAG: bytes(4), _SOURCE_MAC: link.mac}
    return [
        own | {_ETHER_TYPE: _IPV4, _IP_SOURCE: link.address.packed},
        own | {_ETHER_TYPE: _ARP, _ARP_SENDER: link.mac + link.address.packed},
    ]


def _program(patterns: list[_Pattern]) -> Iterator[_Instruction]:
    """Passes a frame that fits one of the patterns. At a difference, it skips to the next."""
    for pattern in patterns:
        pieces = [
            (start + offset, wanted[offset : offset + 4])
            for start, wanted in pattern.items()
            for offset in range(0, len(wanted), 4)
        ]
        for done, (start, piece) in enumerate(pieces, start=1):
            rest_of_pattern = 2 * (len(pieces) - done) + 1
            yield _Instruction(_LOAD_FOUR_BYTES if len(piece) == 4 else _LOAD_TWO_BYTES, start)
            yield _Instruction(_JUMP_IF_EQUAL, int.from_bytes(piece, "big"), rest_of_pattern)
        yield _Instruction(_RETURN, _PASS)
    yield _Instruction(_RETURN, _DROP)
