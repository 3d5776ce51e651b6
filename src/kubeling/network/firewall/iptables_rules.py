"""The plan in the language of iptables, where `@` stands for the prefix of our chains' names.

iptables has no maps, so the first packet of a connection is tested against each frontend in turn.
Of three endpoints, the first is taken with a chance of 1/3, the second with 1/2 and the last
always, which gives each a third.

The `nat` table cannot stop a packet. One that it leaves as it was is stopped in `filter`.

Upstream: pkg/proxy/iptables/proxier.go.
"""

from collections.abc import Iterable, Iterator, Sequence

from kubeling.network.firewall.entries import Chain, Entry, Member, MemberSet, digest
from kubeling.network.firewall.iptables import hook
from kubeling.network.host.tunnel import TUNNEL_PORT
from kubeling.network.plan import rules as plan
from kubeling.network.plan.rules import Direction
from kubeling.network.site import LOOPBACK, MASQUERADE_MARK, MULTICAST, NetworkSite
from kubeling.runtime.containerd.layout import BRIDGE_PREFIX

_ADDRESSES, _HAIRPINS = MemberSet("@ADDRESSES", "nat"), MemberSet("@HAIRPINS", "nat")
_HOST_PORTS, _NODE_PORTS = MemberSet("@HOST-PORTS", "nat"), MemberSet("@NODE-PORTS", "nat")
_DEAD_ENDS = MemberSet("@DEAD-ENDS", "filter")
_PRIVATE_PORTS = MemberSet("@PRIVATE-PORTS", "filter")
_ISOLATED = {each: MemberSet(f"@{each.name}", "filter") for each in Direction}
_OWN_END = {Direction.INGRESS: "-d", Direction.EGRESS: "-s"}
_FAR_END = {Direction.INGRESS: "-s", Direction.EGRESS: "-d"}
_LOCAL, _TRANSLATED = "-m addrtype --dst-type LOCAL", "-m conntrack --ctstate DNAT"
_KNOWN = "-m conntrack --ctstate ESTABLISHED,RELATED -j RETURN"
_MASQUERADE = "-j MASQUERADE --random-fully"
_MARKED = f"{MASQUERADE_MARK:#x}/{MASQUERADE_MARK:#x}"
_ALLOWED = "0x800"  # a mark that is set and cleared within an isolated pod's chain
_ALLOW, _FORGET = (f"-j MARK --set-xmark {value}/{_ALLOWED}" for value in (_ALLOWED, 0))


def skeleton(site: NetworkSite) -> Iterator[Entry]:
    """The base chains and the jumps to them, which are there whatever the plan says."""
    yield from (_ADDRESSES, _HOST_PORTS, _NODE_PORTS, _HAIRPINS)
    yield from (_DEAD_ENDS, _PRIVATE_PORTS, *_ISOLATED.values())
    yield from _translation(site)
    yield Chain("@OUTSIDERS", tuple(_outsiders(site)), "filter")
    yield Chain("@REFUSE", ("-p tcp -j REJECT --reject-with tcp-reset", "-j REJECT"), "filter")
    unclaimed = (f"-d {each} -j @REFUSE" for each in site.virtual_ranges if site.proxy)
    stopping = (f"{_TRANSLATED} -j RETURN", f"-j {_DEAD_ENDS.name}", *unclaimed)
    yield Chain("@STOP", stopping, "filter")
    checks = {
        each: (
            f"{_OWN_END[each]} {site.subnet} -j @NEW-{each.name}",
            f"{_OWN_END[each]} {site.subnet} -j {_ISOLATED[each].name}",
        )
        for each in Direction
    }
    yield from hook("filter", "OUTPUT", (_KNOWN, "-j @STOP"))
    first = ("-j @OUTSIDERS", _KNOWN, "-j @STOP")
    # A pod that could reach a node's tunnel could wrap a packet with any source that it likes.
    wrapped = f"-p udp --dport {TUNNEL_PORT} -j DROP"
    forward = (
        *first,
        f"-s {site.subnet} ! -d {site.ranges.pods} {wrapped}",
        "-j @TRANSIT",
        *checks[Direction.EGRESS],
        *checks[Direction.INGRESS],
    )
    yield from hook("filter", "FORWARD", forward)
    # The bridge routes loopback addresses for the sake of host ports, but not for pods to use.
    martians = (f"{end} {LOOPBACK} -j DROP" for end in ("-s", "-d"))
    inward = (
        *first,
        f"-s {site.ranges.pods} {wrapped}",
        f"! -i {site.bridge} -j RETURN",
        *martians,
        *checks[Direction.EGRESS],
    )
    yield from hook("filter", "INPUT", inward)


def _insiders(site: NetworkSite) -> tuple[str, ...]:
    """Tests for a packet of this machine or of its pods, also those of another cluster on it.

    They go by the link, since a sender chooses its source address.
    """
    any_bridge = f"-i {BRIDGE_PREFIX}+ -m physdev --physdev-is-in"
    return f"-i {site.bridge}", "-i lo", any_bridge


def _outsiders(site: NetworkSite) -> Iterator[str]:
    """Stops what other machines must not send. It sees destinations after their translation."""
    yield from (f"{each} -j RETURN" for each in _insiders(site))
    yield f"-s {site.subnet} -j DROP"
    yield "-m conntrack --ctdir REPLY -j RETURN"
    if site.node_port_ranges:
        yield f"{_TRANSLATED} -j RETURN"
    yield from (f"-d {each} -j DROP" for each in site.closed_ranges)
    yield from (f"-d {each} -j RETURN" for each in site.node_port_ranges)
    yield f"-m conntrack --ctstate NEW {_LOCAL} -j {_PRIVATE_PORTS.name}"


def _translation(site: NetworkSite) -> Iterator[Entry]:
    """What is closed to a sender is left untranslated, and so is the machine's own affair."""
    without_node_ports = (f"-j {_ADDRESSES.name}", f"{_LOCAL} -j {_HOST_PORTS.name}")
    lookups = (*without_node_ports, f"{_LOCAL} -j {_NODE_PORTS.name}")
    yield from hook("nat", "OUTPUT", lookups, name="@SERVICES")
    arriving = (
        f"-d {LOOPBACK} -j RETURN",
        *(f"{each} -g @SERVICES" for each in _insiders(site)),
        *(f"-d {each} {_LOCAL} -g @SERVICES" for each in site.node_port_ranges),
        *(() if site.closed else without_node_ports),
    )
    yield from hook("nat", "PREROUTING", arriving)
    masquerading = (
        f"{_TRANSLATED} -j {_HAIRPINS.name}",
        f"{_TRANSLATED} -m mark --mark {_MARKED} {_MASQUERADE}",
        f"-d {MULTICAST} -j RETURN",
        f"-s {site.subnet} ! -d {site.ranges.pods} {_MASQUERADE}",
    )
    yield from hook("nat", "POSTROUTING", masquerading)


def render(rule: plan.Rule, site: NetworkSite) -> Iterator[Entry]:
    """The entries that carry out one rule."""
    match rule:
        case plan.Forward():
            yield from _forward(rule, site)
        case plan.Hairpin(address):
            yield Member(_HAIRPINS, f"-s {address} -d {address} {_MASQUERADE}")
        case plan.PrivatePort(protocol, port):
            yield Member(_PRIVATE_PORTS, f"-p {protocol} --dport {port} -j @REFUSE")
        case plan.Membership(group, address, port):
            at = f" -p {group.port_name[0].lower()} --dport {port}" if group.port_name else ""
            yield _peer_set(group)
            yield Member(_peer_set(group), f"{_FAR_END[group.direction]} {address}{at} {_ALLOW}")
        case plan.Isolation(address, direction, allowances):
            name = f"@G{digest(rule.subject)}"
            tests = (_allow(each, direction) for each in allowances)
            verdict = f"-m mark ! --mark {_ALLOWED}/{_ALLOWED} -j DROP"
            yield from (_peer_set(a.peer) for a in allowances if isinstance(a.peer, plan.PeerGroup))
            yield Chain(name, (_FORGET, *tests, verdict, _FORGET), "filter")
            yield Member(_ISOLATED[direction], f"{_OWN_END[direction]} {address} -j {name}")
        case plan.Quarantine(direction, known):
            passes = (f"{_OWN_END[direction]} {each} -j RETURN" for each in known or ())
            yield Chain(f"@NEW-{direction.name}", (*passes, "-j DROP") if known else (), "filter")
        case plan.NoTransit(links):
            yield Chain("@TRANSIT", tuple(_transit(links, site)), "filter")


def _transit(links: Iterable[str], site: NetworkSite) -> Iterator[str]:
    yield from (f"{_TRANSLATED} -j RETURN", f"-o {BRIDGE_PREFIX}+ -j RETURN")
    if not site.closed:
        yield f"-d {site.ranges.pods} -j RETURN"
    # If a link is a bridge, what crosses between its ports may be shown to these rules too.
    yield "-m physdev --physdev-is-bridged -j RETURN"
    yield from (f"-i {link} -j DROP" for link in links)


def _forward(rule: plan.Forward, site: NetworkSite) -> Iterator[Entry]:
    at = _matching(rule.frontend)
    name = f"@F{digest(rule.frontend)}"
    if not rule.endpoints or rule.outside == () or rule.sources is not None:
        local = "" if rule.frontend.address else f" {_LOCAL}"
        yield Member(_DEAD_ENDS, f"{at}{local} -j {'@REFUSE' if rule.refuse else 'DROP'}")
    ports = _NODE_PORTS if rule.is_node_port else _HOST_PORTS
    lookup = _ADDRESSES if rule.frontend.address else ports
    for source in [""] if rule.sources is None else [f"-s {each} " for each in rule.sources]:
        yield Member(lookup, f"{source}{at} -j {name}")
    rules = [f"! -s {site.subnet} -j MARK --set-xmark {_MARKED}", *_choice(rule, rule.endpoints)]
    if rule.outside is not None:
        outside = f"@O{digest(rule.frontend)}"
        rules = [f"! -s {site.subnet} -m addrtype ! --src-type LOCAL -g {outside}", *rules]
        yield Chain(outside, tuple(_choice(rule, rule.outside)), "nat")
    yield Chain(name, tuple(rules), "nat")


def _matching(frontend: plan.Frontend) -> str:
    address, protocol, port = frontend
    return f"{address and f'-d {address} '}-p {protocol} --dport {port}"


def _choice(rule: plan.Forward, endpoints: Sequence[plan.Endpoint]) -> Iterator[str]:
    def send(endpoint: plan.Endpoint, chance: str, memory: str) -> str:
        clients = f"-m recent --name @C{digest((rule.affinity, endpoint))} {memory} "
        test = f"-p {rule.frontend.protocol} {chance}{clients if rule.affinity else ''}"
        return f"{test}-j DNAT --to-destination {endpoint}"

    if rule.affinity:
        recently = f"--update --seconds {rule.affinity.seconds} --reap"
        yield from (send(endpoint, "", recently) for endpoint in endpoints)
    for passed, endpoint in enumerate(endpoints):
        left = len(endpoints) - passed
        chance = f"-m statistic --mode random --probability {1 / left:.10f} " if left > 1 else ""
        yield send(endpoint, chance, "--set")


def _peer_set(group: plan.PeerGroup) -> MemberSet:
    return MemberSet(f"@P{digest(group)}", "filter")


def _allow(allowance: plan.Allowance, direction: Direction) -> str:
    peer, protocol, ports = allowance
    tests = [f"-p {protocol}"] if protocol else []
    if ports:
        tests.append(f"--dport {ports[0]}:{ports[1]}")
    if isinstance(peer, plan.PeerGroup):
        return " ".join([*tests, f"-j {_peer_set(peer).name}"])
    return " ".join([*tests, _FAR_END[direction], peer, _ALLOW])
