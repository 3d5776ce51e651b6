"""The plan in the language of nftables.

`nft` reads every chain and set of a table before it changes one. So an ordinary Service is no more
than members of shared maps, and a change costs the same however many Services there are.
"""

from collections.abc import Iterable, Iterator, Sequence

from kubeling.network.firewall.entries import (
    LOOPBACK,
    MASQUERADE_MARK,
    MULTICAST,
    Chain,
    Entry,
    Member,
    Roster,
    digest,
)
from kubeling.network.plan.rules import (
    Allowance,
    Direction,
    Endpoint,
    Forward,
    Group,
    Guard,
    Hairpin,
    Membership,
    NoTransit,
    Quarantine,
    Rule,
)
from kubeling.network.site import Site

_PORT = "meta l4proto . th dport"
_ADDRESSES = Roster("addresses", "type ipv4_addr . inet_proto . inet_service : verdict")
_PORTS = Roster("ports", "type inet_proto . inet_service : verdict")
_KEYS = {_ADDRESSES: f"ip daddr . {_PORT}", _PORTS: _PORT}
_HAIRPINS = Roster("hairpins", "type ipv4_addr . ipv4_addr")
_GUARDS = {each: Roster(f"{each.value}-guards", "type ipv4_addr : verdict") for each in Direction}
_OWN_END = {Direction.INGRESS: "ip daddr", Direction.EGRESS: "ip saddr"}
_FAR_END = {Direction.INGRESS: "ip saddr", Direction.EGRESS: "ip daddr"}
_KNOWN = "ct state established,related accept"


def skeleton(site: Site) -> Iterator[Entry]:
    yield from (_ADDRESSES, _PORTS, _HAIRPINS, *_GUARDS.values())
    yield from _translation(site)
    yield Chain("refuse", ("reject with tcp reset", "reject"))
    checks = {
        each: (
            f"{_OWN_END[each]} {site.subnet} jump {each.value}-quarantine",
            f"{_OWN_END[each]} vmap @{_GUARDS[each].name}",
        )
        for each in Direction
    }
    forward = (_KNOWN, "jump transit", *checks[Direction.EGRESS], *checks[Direction.INGRESS])
    yield Chain("forward", forward, "type filter hook forward priority -1")
    # The bridge routes loopback addresses for the sake of host ports, but not for pods to use.
    martians = (f"ip {end} {LOOPBACK} drop" for end in ("saddr", "daddr"))
    inward = (f'iifname != "{site.bridge}" accept', _KNOWN, *martians, *checks[Direction.EGRESS])
    yield Chain("input", inward, "type filter hook input priority -1")


def _translation(site: Site) -> Iterator[Chain]:
    lookups = (
        f"{_KEYS[_ADDRESSES]} vmap @{_ADDRESSES.name}",
        f"fib daddr type local {_PORT} vmap @{_PORTS.name}",
        *(f"ip daddr {each} goto refuse" for each in site.virtual_ranges if site.proxy),
    )
    arriving = (f"ip daddr {LOOPBACK} accept", *lookups)
    yield Chain("prerouting", arriving, "type nat hook prerouting priority -101")
    yield Chain("output", lookups, "type nat hook output priority -101")
    masquerading = (
        f"ct status dnat ip saddr . ip daddr @{_HAIRPINS.name}",
        f"ct status dnat meta mark & {MASQUERADE_MARK:#x} != 0",
        f"ip saddr {site.subnet} ip daddr != {site.ranges.pods} ip daddr != {MULTICAST}",
    )
    rules = tuple(f"{each} masquerade fully-random" for each in masquerading)
    yield Chain("postrouting", rules, "type nat hook postrouting priority 100")


def render(rule: Rule, site: Site) -> Iterator[Entry]:
    match rule:
        case Forward():
            yield from _forward(rule, site)
        case Hairpin(address):
            yield Member(_HAIRPINS, f"{address} . {address}")
        case Membership(group, address, port):
            yield _roster(group)
            yield Member(_roster(group), f"{address} . {port}" if port else address)
        case Guard(address, direction, allowances):
            name = f"{direction.value}-{address}"
            yield from (_roster(a.peer) for a in allowances if isinstance(a.peer, Group))
            yield Chain(name, (*(_allow(each, direction) for each in allowances), "drop"))
            yield Member(_GUARDS[direction], f"{address} : jump {name}")
        case Quarantine(direction, known):
            rules = (f"{_OWN_END[direction]} != {_any_of(known)} drop",) if known else ()
            yield Chain(f"{direction.value}-quarantine", rules)
        case NoTransit(links):
            ours = ("ct status dnat return", f"ip daddr {site.ranges.pods} return")
            yield Chain(
                "transit", (*ours, *(f'iifname "{n}" oifname != "{n}" drop' for n in links))
            )


def _forward(rule: Forward, site: Site) -> Iterator[Entry]:
    door = _ADDRESSES if rule.frontend.address else _PORTS
    key = " . ".join(str(part) for part in rule.frontend if part)
    if rule.refuse or not rule.reachable:
        yield Member(door, f"{key} : {'goto refuse' if rule.refuse else 'drop'}")
    elif rule.outside is None and rule.sources is None and rule.affinity is None:
        yield from _shared_choice(door, key, rule.endpoints, site)
    else:
        name = f"forward-{digest(rule.frontend)}"
        yield from _own_chains(name, rule, site)
        yield Member(door, f"{key} : goto {name}")


def _shared_choice(
    door: Roster, key: str, endpoints: Sequence[Endpoint], site: Site
) -> Iterator[Entry]:
    """Frontends with equally many endpoints share a chain, and a map from a number to each.

    The two come and go together, since nft 1.0 misreads the type of a map that is already there.
    """
    name = f"{door.name}-one-of-{len(endpoints)}"
    drawn = f"{_KEYS[door]} . numgen random mod {len(endpoints)}"
    targets = Roster(f"{name}-targets", f"typeof {drawn} : ip daddr . th dport")
    choose = f"meta l4proto {{ tcp, udp, sctp }} dnat ip to {drawn} map @{targets.name}"
    yield from (targets, Chain(name, (_mark(site), choose)), Member(door, f"{key} : goto {name}"))
    for number, (address, port) in enumerate(endpoints):
        yield Member(targets, f"{key} . {number} : {address} . {port}")


def _own_chains(name: str, rule: Forward, site: Site) -> Iterator[Entry]:
    rules = []
    if rule.sources is not None:
        rules.append(f"ip saddr != {_any_of(rule.sources)} drop" if rule.sources else "drop")
    if rule.outside is not None:
        rules.append(f"ip saddr != {site.subnet} fib saddr type != local goto {name}-outside")
        yield Chain(f"{name}-outside", (*_choice(rule, rule.outside), "drop"))
    yield Chain(name, (*rules, _mark(site), *_choice(rule, rule.endpoints), "drop"))
    if rule.affinity:
        kind = f"type ipv4_addr; flags dynamic,timeout; timeout {rule.affinity.seconds}s"
        yield from (Roster(_clients(rule, endpoint), kind) for endpoint in rule.reachable)


def _mark(site: Site) -> str:
    return f"ip saddr != {site.subnet} meta mark set meta mark | {MASQUERADE_MARK:#x}"


def _choice(rule: Forward, endpoints: Sequence[Endpoint]) -> Iterator[str]:
    def send(endpoint: Endpoint) -> str:
        noting = f"update @{_clients(rule, endpoint)} {{ ip saddr }} " if rule.affinity else ""
        return f"meta l4proto {rule.frontend.protocol} {noting}dnat to {endpoint}"

    for endpoint in endpoints if rule.affinity else ():
        yield f"ip saddr @{_clients(rule, endpoint)} {send(endpoint)}"
    for passed, endpoint in enumerate(endpoints):
        yield f"numgen random mod {len(endpoints) - passed} == 0 {send(endpoint)}"


def _clients(rule: Forward, endpoint: Endpoint) -> str:
    return f"clients-{digest((rule.affinity, endpoint))}"


def _roster(group: Group) -> Roster:
    kind = "type ipv4_addr . inet_service" if group.port_name else "type ipv4_addr"
    return Roster(f"peers-{digest(group)}", kind)


def _allow(allowance: Allowance, direction: Direction) -> str:
    peer, protocol, ports = allowance
    tests = [f"meta l4proto {protocol}"] if protocol else []
    if ports:
        tests.append(f"th dport {'-'.join(map(str, dict.fromkeys(ports)))}")
    if isinstance(peer, Group):
        peer = f"{'. th dport ' if peer.port_name else ''}@{_roster(peer).name}"
    return " ".join([*tests, _FAR_END[direction], peer, "return"])


def _any_of(values: Iterable[str]) -> str:
    return f"{{ {', '.join(values)} }}"
