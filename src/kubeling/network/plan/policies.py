"""What NetworkPolicies allow a pod, and in which of their groups of peers it is.

A pod is open until a policy selects it. From then on it is isolated in that direction, and has only
what some policy allows. A peer such as "pods with app=web" becomes a group, and each pod says for
itself which groups it is in. So a new pod adds its own memberships, and changes no other's rules.

Upstream: none; a network add-on such as Calico enforces NetworkPolicy there.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network

from kubeling.machinery.addresses import ipv4_networks
from kubeling.machinery.objects import Object, labels_of, namespace_of
from kubeling.machinery.selectors import EVERYTHING, Selector, selector_from
from kubeling.network.plan.rules import Allowance, Direction, Isolation, Membership, PeerGroup
from kubeling.rules.pods import container_ports

_ANYWHERE = "0.0.0.0/0"
_PEERS = {Direction.INGRESS: "from", Direction.EGRESS: "to"}


def isolating(policies: Iterable[Object], pod: Object, direction: Direction) -> list[Object]:
    """Of the policies of a pod's namespace, those that isolate it in this direction."""
    return [
        policy
        for policy in policies
        if direction.value.title() in policy["spec"].get("policyTypes", ())
        and selector_from(policy["spec"].get("podSelector", {})).matches(labels_of(pod))
    ]


def plan_isolation(pod: Object, address: str, policies: Sequence[Object]) -> Iterator[Isolation]:
    for direction in Direction:
        if selecting := isolating(policies, pod, direction):
            itself = Allowance(f"{address}/32")
            allowed = (a for each in selecting for a in _allowances(each, direction, pod))
            yield Isolation(address, direction, tuple(dict.fromkeys([itself, *allowed])))


def groups_of(policy: Object) -> list[PeerGroup]:
    """The groups of peers that a policy's rules name."""
    found = (
        peer
        for direction in Direction
        for rule in policy["spec"].get(direction.value, ())
        for port in rule.get("ports") or [None]
        for peer in _peers(policy, direction, rule, port)
    )
    return list(dict.fromkeys(peer for peer in found if isinstance(peer, PeerGroup)))


def plan_memberships(
    pod: Object, address: str, namespace_labels: Mapping[str, str], groups: Iterable[PeerGroup]
) -> Iterator[Membership]:
    for group in groups:
        if (
            covers_namespace(group, namespace_of(pod), namespace_labels)
            and group.pods.matches(labels_of(pod))
            and (group.within is None or any(lies_in(address, each) for each in group.within))
        ):
            for port in _numbers(pod, *group.port_name) if group.port_name else [0]:
                yield Membership(group, address, port)


def covers_namespace(group: PeerGroup, name: str, labels: Mapping[str, str]) -> bool:
    wanted = group.namespace
    return wanted.matches(labels) if isinstance(wanted, Selector) else wanted == name


def lies_in(address: str, network: str) -> bool:
    return IPv4Address(address) in IPv4Network(network)


def _allowances(policy: Object, direction: Direction, pod: Object) -> Iterator[Allowance]:
    for rule in policy["spec"].get(direction.value, ()):
        for port in rule.get("ports") or [None]:
            protocol = port["protocol"].lower() if port else ""
            for peer in _peers(policy, direction, rule, port):
                yield from (Allowance(peer, protocol, s) for s in _spans(port, direction, pod))


def _spans(port: Object | None, direction: Direction, pod: Object) -> list[tuple[int, int] | None]:
    """The port ranges that a rule's port stands for, where None means all.

    A name is that of a port of whichever pod takes the connection.
    """
    if port is None or "port" not in port:
        return [None]
    if isinstance(number := port["port"], int):
        return [(number, port.get("endPort", number))]
    if direction is Direction.EGRESS:
        return [None]  # the members of the group have the numbers
    return [(each, each) for each in _numbers(pod, port["protocol"], number)]


def _peers(
    policy: Object, direction: Direction, rule: Object, port: Object | None
) -> Iterator[PeerGroup | str]:
    named = port and direction is Direction.EGRESS and isinstance(port.get("port"), str)
    port_name = (port["protocol"], port["port"]) if port and named else None
    for peer in rule.get(_PEERS[direction]) or [{"ipBlock": {"cidr": _ANYWHERE}}]:
        if "ipBlock" not in peer:
            spaces = peer.get("namespaceSelector")
            namespace = namespace_of(policy) if spaces is None else selector_from(spaces)
            pods = selector_from(peer.get("podSelector", {}))
            yield PeerGroup(direction, namespace, pods, port_name)
        elif port_name:
            yield PeerGroup(direction, EVERYTHING, EVERYTHING, port_name, _block(peer["ipBlock"]))
        else:
            yield from _block(peer["ipBlock"])


def _block(block: Object) -> tuple[str, ...]:
    """The ranges that are left of an `ipBlock` without its exceptions."""
    left = ipv4_networks([block["cidr"]])
    for hole in ipv4_networks(block.get("except", ())):
        left = [piece for each in left for piece in _without(each, hole)]
    return tuple(map(str, sorted(left)))


def _without(network: IPv4Network, hole: IPv4Network) -> Iterable[IPv4Network]:
    if hole.subnet_of(network):
        return network.address_exclude(hole)
    return [] if network.subnet_of(hole) else [network]


def _numbers(pod: Object, protocol: str, name: str) -> list[int]:
    named = (port for port in container_ports(pod) if port.get("name") == name)
    return [port["containerPort"] for port in named if port["protocol"] == protocol]
