"""The plan in the language of nftables.

The first packet of a connection to a Service is looked up in a map, by address, protocol and port.
That leads to a chain which draws a number and looks the endpoint up in a second map. The kernel's
connection tracking then treats all later packets alike, and translates the replies back.

`nft` reads every chain and set of a table before it changes one. So an ordinary Service is no more
than members of shared maps, and a change costs the same however many Services there are.

Upstream: pkg/proxy/nftables/proxier.go.
Differs: kube-proxy gives each port of a Service a chain of its own.
"""

from collections.abc import Iterable, Iterator, Sequence

from kubeling.network.firewall.entries import Chain, Entry, Member, MemberSet, digest
from kubeling.network.host.tunnel import TUNNEL_PORT
from kubeling.network.plan import rules as plan
from kubeling.network.plan.rules import Direction
from kubeling.network.site import LOOPBACK, MASQUERADE_MARK, MULTICAST, NetworkSite
from kubeling.runtime.containerd.layout import BRIDGE_PREFIX

_PORT = "meta l4proto . th dport"
_ADDRESSES = MemberSet("addresses", "type ipv4_addr . inet_proto . inet_service : verdict")
_HOST_PORTS = MemberSet("host-ports", "type inet_proto . inet_service : verdict")
_NODE_PORTS = MemberSet("node-ports", "type inet_proto . inet_service : verdict")
_KEYS = {_ADDRESSES: f"ip daddr . {_PORT}", _HOST_PORTS: _PORT, _NODE_PORTS: _PORT}
_PRIVATE_PORTS = MemberSet("private-ports", "type inet_proto . inet_service")
_HAIRPINS = MemberSet("hairpins", "type ipv4_addr . ipv4_addr")
_ISOLATED = {d: MemberSet(f"{d.value}-guards", "type ipv4_addr : verdict") for d in Direction}
_OWN_END = {Direction.INGRESS: "ip daddr", Direction.EGRESS: "ip saddr"}
_FAR_END = {Direction.INGRESS: "ip saddr", Direction.EGRESS: "ip daddr"}
_KNOWN = "ct state established,related accept"
_LOCAL = "fib daddr type local"


def skeleton(site: NetworkSite) -> Iterator[Entry]:
    """The base chains and the empty maps, which are there whatever the plan says."""
    yield from (*_KEYS, _PRIVATE_PORTS, _HAIRPINS, *_ISOLATED.values())
    yield from _translation(site)
    yield Chain("outsiders", tuple(_outsiders(site)))
    yield Chain("refuse", ("reject with tcp reset", "reject"))
    checks = {
        each: (
            f"{_OWN_END[each]} {site.subnet} jump {each.value}-quarantine",
            f"{_OWN_END[each]} vmap @{_ISOLATED[each].name}",
        )
        for each in Direction
    }
    first = ("jump outsiders", _KNOWN)
    # A pod that could reach a node's tunnel could wrap a packet with any source that it likes.
    wrapped = f"udp dport {TUNNEL_PORT} drop"
    forward = (
        *first,
        f"ip saddr {site.subnet} ip daddr != {site.ranges.pods} {wrapped}",
        "jump transit",
        *checks[Direction.EGRESS],
        *checks[Direction.INGRESS],
    )
    yield Chain("forward", forward, "type filter hook forward priority -1")
    # The bridge routes loopback addresses for the sake of host ports, but not for pods to use.
    martians = (f"ip {end} {LOOPBACK} drop" for end in ("saddr", "daddr"))
    inward = (
        *first,
        f"ip saddr {site.ranges.pods} {wrapped}",
        f'iifname != "{site.bridge}" accept',
        *martians,
        *checks[Direction.EGRESS],
    )
    yield Chain("input", inward, "type filter hook input priority -1")


def _insiders(site: NetworkSite) -> tuple[str, ...]:
    """Tests for a packet of this machine or of its pods, also those of another cluster on it.

    They go by the link, since a sender chooses its source address.
    """
    any_bridge = f'iifname "{BRIDGE_PREFIX}*" meta iifkind "bridge"'
    return f'iifname "{site.bridge}"', 'iifname "lo"', any_bridge


def _outsiders(site: NetworkSite) -> Iterator[str]:
    """Stops what other machines must not send. It sees destinations after their translation."""
    yield from (f"{each} return" for each in _insiders(site))
    yield f"ip saddr {site.subnet} drop"
    yield "ct direction reply return"
    if site.node_port_ranges:
        yield "ct status dnat return"
    yield from (f"ip daddr {each} drop" for each in site.closed_ranges)
    yield from (f"ip daddr {each} return" for each in site.node_port_ranges)
    yield f"ct state new {_PORT} @{_PRIVATE_PORTS.name} {_LOCAL} goto refuse"


def _translation(site: NetworkSite) -> Iterator[Chain]:
    """What is closed to a sender is left untranslated, and so is the machine's own affair."""
    without_node_ports = (
        f"{_KEYS[_ADDRESSES]} vmap @{_ADDRESSES.name}",
        f"{_LOCAL} {_PORT} vmap @{_HOST_PORTS.name}",
        *(f"ip daddr {each} goto refuse" for each in site.virtual_ranges if site.proxy),
    )
    yield Chain("services", (*without_node_ports, f"{_LOCAL} {_PORT} vmap @{_NODE_PORTS.name}"))
    arriving = (
        f"ip daddr {LOOPBACK} accept",
        *(f"{each} goto services" for each in _insiders(site)),
        *(f"ip daddr {each} {_LOCAL} goto services" for each in site.node_port_ranges),
        *(() if site.closed else without_node_ports),
    )
    yield Chain("prerouting", arriving, "type nat hook prerouting priority -101")
    yield Chain("output", ("goto services",), "type nat hook output priority -101")
    masquerading = (
        f"ct status dnat ip saddr . ip daddr @{_HAIRPINS.name}",
        f"ct status dnat meta mark & {MASQUERADE_MARK:#x} != 0",
        f"ip saddr {site.subnet} ip daddr != {site.ranges.pods} ip daddr != {MULTICAST}",
    )
    rules = tuple(f"{each} masquerade fully-random" for each in masquerading)
    yield Chain("postrouting", rules, "type nat hook postrouting priority 100")


def render(rule: plan.Rule, site: NetworkSite) -> Iterator[Entry]:
    """The entries that carry out one rule."""
    match rule:
        case plan.Forward():
            yield from _forward(rule, site)
        case plan.Hairpin(address):
            yield Member(_HAIRPINS, f"{address} . {address}")
        case plan.PrivatePort(protocol, port):
            yield Member(_PRIVATE_PORTS, f"{protocol} . {port}")
        case plan.Membership(group, address, port):
            yield _peer_set(group)
            yield Member(_peer_set(group), f"{address} . {port}" if port else address)
        case plan.Isolation(address, direction, allowances):
            name = f"{direction.value}-{address}"
            yield from (_peer_set(a.peer) for a in allowances if isinstance(a.peer, plan.PeerGroup))
            yield Chain(name, (*(_allow(each, direction) for each in allowances), "drop"))
            yield Member(_ISOLATED[direction], f"{address} : jump {name}")
        case plan.Quarantine(direction, known):
            rules = (f"{_OWN_END[direction]} != {_any_of(known)} drop",) if known else ()
            yield Chain(f"{direction.value}-quarantine", rules)
        case plan.NoTransit(links):
            yield Chain("transit", tuple(_transit(links, site)))


def _transit(links: Iterable[str], site: NetworkSite) -> Iterator[str]:
    yield from ("ct status dnat return", f'oifname "{BRIDGE_PREFIX}*" return')
    if not site.closed:
        yield f"ip daddr {site.ranges.pods} return"
    for link in links:
        # If the link is a bridge, what crosses between its ports may be shown to these rules too.
        yield f'iifname "{link}" oifname "{link}" meta iifkind "bridge" return'
        yield f'iifname "{link}" drop'


def _forward(rule: plan.Forward, site: NetworkSite) -> Iterator[Entry]:
    ports = _NODE_PORTS if rule.is_node_port else _HOST_PORTS
    lookup = _ADDRESSES if rule.frontend.address else ports
    key = " . ".join(str(part) for part in rule.frontend if part)
    if rule.refuse or not rule.reachable:
        yield Member(lookup, f"{key} : {'goto refuse' if rule.refuse else 'drop'}")
    elif rule.outside is None and rule.sources is None and rule.affinity is None:
        yield from _shared_choice(lookup, key, rule.endpoints, site)
    else:
        name = f"forward-{digest(rule.frontend)}"
        yield from _own_chains(name, rule, site)
        yield Member(lookup, f"{key} : goto {name}")


def _shared_choice(
    lookup: MemberSet, key: str, endpoints: Sequence[plan.Endpoint], site: NetworkSite
) -> Iterator[Entry]:
    """Frontends with equally many endpoints share a chain, and a map from a number to each.

    The two come and go together, since nft 1.0 misreads the type of a map that is already there.
    """
    name = f"{lookup.name}-one-of-{len(endpoints)}"
    drawn = f"{_KEYS[lookup]} . numgen random mod {len(endpoints)}"
    targets = MemberSet(f"{name}-targets", f"typeof {drawn} : ip daddr . th dport")
    choose = f"meta l4proto {{ tcp, udp, sctp }} dnat ip to {drawn} map @{targets.name}"
    yield from (targets, Chain(name, (_mark(site), choose)), Member(lookup, f"{key} : goto {name}"))
    for number, (address, port) in enumerate(endpoints):
        yield Member(targets, f"{key} . {number} : {address} . {port}")


def _own_chains(name: str, rule: plan.Forward, site: NetworkSite) -> Iterator[Entry]:
    rules = []
    if rule.sources is not None:
        rules.append(f"ip saddr != {_any_of(rule.sources)} drop" if rule.sources else "drop")
    if rule.outside is not None:
        rules.append(f"ip saddr != {site.subnet} fib saddr type != local goto {name}-outside")
        yield Chain(f"{name}-outside", (*_choice(rule, rule.outside), "drop"))
    yield Chain(name, (*rules, _mark(site), *_choice(rule, rule.endpoints), "drop"))
    if rule.affinity:
        kind = f"type ipv4_addr; flags dynamic,timeout; timeout {rule.affinity.seconds}s"
        yield from (MemberSet(_clients(rule, endpoint), kind) for endpoint in rule.reachable)


def _mark(site: NetworkSite) -> str:
    return f"ip saddr != {site.subnet} meta mark set meta mark | {MASQUERADE_MARK:#x}"


def _choice(rule: plan.Forward, endpoints: Sequence[plan.Endpoint]) -> Iterator[str]:
    """Rules that pick an endpoint: a client's last one, or else each with the same chance."""

    def send(endpoint: plan.Endpoint) -> str:
        noting = f"update @{_clients(rule, endpoint)} {{ ip saddr }} " if rule.affinity else ""
        return f"meta l4proto {rule.frontend.protocol} {noting}dnat to {endpoint}"

    for endpoint in endpoints if rule.affinity else ():
        yield f"ip saddr @{_clients(rule, endpoint)} {send(endpoint)}"
    for passed, endpoint in enumerate(endpoints):
        yield f"numgen random mod {len(endpoints) - passed} == 0 {send(endpoint)}"


def _clients(rule: plan.Forward, endpoint: plan.Endpoint) -> str:
    return f"clients-{digest((rule.affinity, endpoint))}"


def _peer_set(group: plan.PeerGroup) -> MemberSet:
    kind = "type ipv4_addr . inet_service" if group.port_name else "type ipv4_addr"
    return MemberSet(f"peers-{digest(group)}", kind)


def _allow(allowance: plan.Allowance, direction: Direction) -> str:
    peer, protocol, ports = allowance
    tests = [f"meta l4proto {protocol}"] if protocol else []
    if ports:
        tests.append(f"th dport {'-'.join(map(str, dict.fromkeys(ports)))}")
    if isinstance(peer, plan.PeerGroup):
        peer = f"{'. th dport ' if peer.port_name else ''}@{_peer_set(peer).name}"
    return " ".join([*tests, _FAR_END[direction], peer, "return"])


def _any_of(values: Iterable[str]) -> str:
    return f"{{ {', '.join(values)} }}"
