"""Each node answers its own pods' DNS queries, in what policies take for the usual DNS pod."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kubeling.machinery.objects import Object
from kubeling.network.plan.policies import lies_in, plan_memberships
from kubeling.network.plan.rules import (
    Allowance,
    Direction,
    Endpoint,
    Forward,
    Frontend,
    Guard,
    PeerGroup,
    Rank,
)
from kubeling.network.site import NetworkSite

NAMESPACE, LABELS, PORT = "kube-system", {"k8s-app": "kube-dns"}, 53
PORT_NAMES = {"udp": "dns", "tcp": "dns-tcp"}

Listeners = Mapping[str, Endpoint]
"""Where the node's server is, by protocol."""

_PORTS = [{"name": n, "protocol": p.upper(), "containerPort": PORT} for p, n in PORT_NAMES.items()]
_STAND_IN: Object = {
    "metadata": {"namespace": NAMESPACE, "labels": LABELS},
    "spec": {"containers": [{"ports": _PORTS}]},
}


def plan_dns(site: NetworkSite, listeners: Listeners) -> Iterator[Forward]:
    for protocol, endpoint in listeners.items():
        frontend = Frontend(site.ranges.dns_address, protocol, PORT)
        yield Forward(frontend, (endpoint,), rank=Rank.BUILT_IN)


def with_dns(
    guard: Guard, site: NetworkSite, listeners: Listeners, system_labels: Mapping[str, str]
) -> Guard:
    """Adds the server's true ports, if the guard would let the pod reach the usual DNS pod."""

    def is_dns(peer: PeerGroup | str) -> bool:
        if isinstance(peer, PeerGroup):
            return any(plan_memberships(_STAND_IN, site.gateway, system_labels, [peer]))
        return lies_in(site.gateway, peer) or lies_in(site.ranges.dns_address, peer)

    def allows(allowance: Allowance, protocol: str) -> bool:
        first, last = allowance.ports or (PORT, PORT)
        fits = allowance.protocol in ("", protocol) and first <= PORT <= last
        return fits and is_dns(allowance.peer)

    more = tuple(
        Allowance(f"{address}/32", protocol, (port, port))
        for protocol, (address, port) in listeners.items()
        if guard.direction is Direction.EGRESS
        and any(allows(each, protocol) for each in guard.allowances)
    )
    return replace(guard, allowances=guard.allowances + more)
