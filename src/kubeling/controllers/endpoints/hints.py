"""Hints, which tell a node's proxy which endpoints to prefer.

Traffic between zones is slower and often costs money. `trafficDistribution` simply marks each
endpoint for its own zone or node. `topology-mode: Auto` expects traffic from each zone in
proportion to its CPU, and lends endpoints to zones that have too few. If an endpoint would still
get over 20% more than its share, no hints are given at all.

Upstream: `TopologyCache`, in staging/src/k8s.io/endpointslice/topologycache.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Object, annotations_of, dig, labels_of
from kubeling.machinery.quantity import parse_quantity

ZONE_LABEL = "topology.kubernetes.io/zone"

_MODE_ANNOTATIONS = (
    "service.kubernetes.io/topology-aware-hints",
    "service.kubernetes.io/topology-mode",
)
_CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_MOST_OVERLOAD = 1.2


class Unbalanced(Exception):
    """Says why no hints are given."""


def preference_hints(service: Object, endpoint: Object) -> Object:
    """The endpoint's hints that `trafficDistribution` asks for."""
    preference, hints = service["spec"].get("trafficDistribution"), {}
    if preference and endpoint["conditions"]["ready"] and not wants_balance(service):
        if "zone" in endpoint:
            hints["forZones"] = [{"name": endpoint["zone"]}]
        if "nodeName" in endpoint and preference == "PreferSameNode":
            hints["forNodes"] = [{"name": endpoint["nodeName"]}]
    return hints


def wants_balance(service: Object) -> bool:
    """Whether the Service has `topology-mode: Auto`, in its present or its older spelling."""
    modes = (annotations_of(service).get(name) for name in _MODE_ANNOTATIONS)
    return next((mode for mode in modes if mode is not None), None) in ("Auto", "auto")


def weight_of(node: Object | None) -> tuple[str, int] | None:
    """The zone and the CPU of a node that traffic is expected from."""
    if node is None or not condition_holds(node, "Ready"):
        return None
    if any(label in labels_of(node) for label in _CONTROL_PLANE_LABELS):
        return None
    cpu = parse_quantity(dig(node, "status", "allocatable", "cpu", default="0"))
    return labels_of(node).get(ZONE_LABEL, ""), cpu.nanos


def zone_shares(nodes: Iterable[Object]) -> dict[str, float]:
    """Each zone's part of all CPU. Empty unless it is known for all nodes, in several zones."""
    cpu: Counter[str] = Counter()
    for zone, amount in filter(None, map(weight_of, nodes)):
        if not zone or not amount:
            return {}
        cpu[zone] += amount
    return {zone: cpu[zone] / cpu.total() for zone in sorted(cpu)} if len(cpu) > 1 else {}


def balanced(endpoints: Sequence[Object], shares: Mapping[str, float]) -> list[Object]:
    """Gives each zone its share of the ready endpoints: its own first, then borrowed ones."""
    ready = [endpoint for endpoint in endpoints if endpoint["conditions"]["ready"]]
    targets = _targets(len(ready), shares)
    if not all("zone" in endpoint for endpoint in ready):
        raise Unbalanced("One or more endpoints do not have a zone specified")
    loans = _loans(Counter(endpoint["zone"] for endpoint in ready), targets)

    def hinted(endpoint: Object) -> Object:
        borrowers = loans.get(endpoint["zone"])
        zone = borrowers.pop() if borrowers else endpoint["zone"]
        return endpoint | {"hints": {"forZones": [{"name": zone}]}}

    return [hinted(each) if each["conditions"]["ready"] else each for each in endpoints]


def _targets(count: int, shares: Mapping[str, float]) -> dict[str, float]:
    if not shares:
        raise Unbalanced(
            "Insufficient Node information: allocatable CPU or zone not specified on one or more "
            "nodes"
        )
    figures = f"({count} endpoints, {len(shares)} zones)"
    if count < len(shares):
        raise Unbalanced(f"Insufficient number of endpoints {figures}")
    least = {zone: math.ceil(share * count / _MOST_OVERLOAD) for zone, share in shares.items()}
    if sum(least.values()) > count:
        raise Unbalanced(
            "Unable to allocate minimum required endpoints to each zone without exceeding "
            f"overload threshold {figures}"
        )
    return {zone: max(share * count, least[zone]) for zone, share in shares.items()}


def _loans(present: Counter[str], targets: Mapping[str, float]) -> dict[str, list[str]]:
    """For each zone that has too many endpoints, the zones that get one of them."""
    surplus = {zone: present[zone] - target for zone, target in targets.items()}
    loans: dict[str, list[str]] = {}
    while True:
        lender = max(surplus, key=surplus.__getitem__)
        borrower = min(surplus, key=surplus.__getitem__)
        smaller, larger = sorted((surplus[lender], -surplus[borrower]))
        if smaller < 0.5 or larger < 1:
            return loans
        loans.setdefault(lender, []).append(borrower)
        surplus[lender] -= 1
        surplus[borrower] += 1
