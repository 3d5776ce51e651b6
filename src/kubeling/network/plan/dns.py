"""The rules that lead a pod's DNS queries to the server in its own node's process.

Users' policies allow DNS by selecting the CoreDNS pods of `kube-system`, and there are none here.
So a policy is matched against a stand-in for such a pod. If it allows that, it allows our server.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kubeling.machinery.objects import Object
from kubeling.network.plan import rules
from kubeling.network.plan.policies import lies_in, plan_memberships
from kubeling.network.site import NetworkSite

NAMESPACE, LABELS, PORT = "kube-system", {"k8s-app": "kube-dns"}, 53
PORT_NAMES = {"udp": "dns", "tcp": "dns-tcp"}

Listeners = Mapping[str, rules.Endpoint]
"""Where the node's server is, by protocol."""

_PORTS = [{"name": n, "protocol": p.upper(), "containerPort": PORT} for p, n in PORT_NAMES.items()]
_STAND_IN: Object = {
    "metadata": {"namespace": NAMESPACE, "labels": LABELS},
    "spec": {"containers": [{"ports": _PORTS}]},
}


def plan_dns(site: NetworkSite, listeners: Listeners) -> Iterator[rules.Forward]:
    for protocol, endpoint in listeners.items():
        frontend = rules.Frontend(site.ranges.dns_address, protocol, PORT)
        yield rules.Forward(frontend, (endpoint,), rank=rules.Rank.BUILT_IN)


def with_dns(
    isolation: rules.Isolation, site: NetworkSite, listeners: Listeners, labels: Mapping[str, str]
) -> rules.Isolation:
    """Adds the server's true ports, if the pod may reach the usual DNS pod.

    `labels` are those of the namespace `kube-system`.
    """

    def is_dns(peer: rules.PeerGroup | str) -> bool:
        if isinstance(peer, rules.PeerGroup):
            return any(plan_memberships(_STAND_IN, site.gateway, labels, [peer]))
        return lies_in(site.gateway, peer) or lies_in(site.ranges.dns_address, peer)

    def allows(allowance: rules.Allowance, protocol: str) -> bool:
        first, last = allowance.ports or (PORT, PORT)
        fits = allowance.protocol in ("", protocol) and first <= PORT <= last
        return fits and is_dns(allowance.peer)

    more = tuple(
        rules.Allowance(f"{address}/32", protocol, (port, port))
        for protocol, (address, port) in listeners.items()
        if isolation.direction is rules.Direction.EGRESS
        and any(allows(each, protocol) for each in isolation.allowances)
    )
    return replace(isolation, allowances=isolation.allowances + more)
