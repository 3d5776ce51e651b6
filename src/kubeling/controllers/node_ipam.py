"""Gives a range of pod addresses to each node that registers without one.

The cluster's pod range is cut into equal parts, and each node's `spec.podCIDR` is one of them. A
node can then give its pods addresses without asking anybody. The Nodes themselves are the only
record of which parts are taken.

A range can be set only once, and two nodes must never have the same. A write whose reply is lost
may have been stored, so a range stays promised to its node from the first attempt on.

Upstream: `rangeAllocator`, in pkg/controller/nodeipam/ipam.
Differs: it always runs, and takes the lowest free range, not the next after the last one given. A
Node that no kubelet registered waits 10 seconds, in case its author gives it a range.
"""

from collections.abc import Hashable, Iterable

from kubeling.client.identity import controller_identity
from kubeling.machinery.objects import Object, is_terminating, name_of, text_at, with_spec
from kubeling.machinery.resources import NODES
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, Update
from kubeling.rules.pod_ranges import PodRanges

_RETRY_SECONDS = 60
_AUTHORS_SECONDS = 10
"""A range can be set only once, so whoever writes a Node without a kubelet has the first say."""


class NodeIpamController(Controller[str]):
    name = "node-ipam-controller"
    identity = controller_identity("node-controller")
    event_source = "cidrAllocator"

    def __init__(self, manager: Manager, ranges: PodRanges) -> None:
        super().__init__(manager)
        self._ranges = ranges
        self._promised: dict[str, int] = manager.remember(self.name, dict)
        """By node, the number of the range that it is being given."""
        self._nodes = self.watch(NODES, lambda node: [name_of(node)] if _lacks_one(node) else [])
        self._lowest_unused = 0
        self._nodes.on_change(self._on_node)

    def _on_node(self, _: Object | None, new: Object | None) -> None:
        if new is None:  # only a deletion frees a range
            self._lowest_unused = 0

    def plan(self, key: str, now: float) -> Plan:
        node = self._nodes.get(("", key))
        if node is None or not _lacks_one(node):
            self._promised.pop(key, None)
            return NOTHING_TO_DO
        due = parse_timestamp(node["metadata"]["creationTimestamp"]) + _AUTHORS_SECONDS
        if now < due and not text_at(node, "status", "nodeInfo", "kubeletVersion"):
            return Plan(recheck_at=due)
        number = self._promised.get(key)
        if number is None or self._nodes.count(self._by_range, number):
            number = self._first_free()
        if number is None:
            event = Event(node, "CIDRNotAvailable", f"Node {key} status is now: CIDRNotAvailable")
            return Plan([event], now + _RETRY_SECONDS)
        self._promised[key] = number
        cidr = self._ranges.numbered(number)
        return Plan([Update(NODES, with_spec(node, podCIDR=cidr, podCIDRs=[cidr]))])

    def _first_free(self) -> int | None:
        while self._nodes.count(self._by_range, self._lowest_unused):
            self._lowest_unused += 1
        promised = set(self._promised.values())
        numbers = range(self._lowest_unused, self._ranges.total)
        unused = (n for n in numbers if not self._nodes.count(self._by_range, n))
        return next((number for number in unused if number not in promised), None)

    def _by_range(self, node: Object) -> Iterable[Hashable]:
        return [n for cidr in node["spec"].get("podCIDRs", ()) for n in self._ranges.within(cidr)]


def _lacks_one(node: Object) -> bool:
    return "podCIDR" not in node["spec"] and not is_terminating(node)
