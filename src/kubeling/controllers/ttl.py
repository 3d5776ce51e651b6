"""Tells kubelets how long they may cache Secrets and ConfigMaps: longer in a larger cluster.

A kubelet that asks the API server again for each mounted Secret is no load, but 5,000 of them are.
So each Node has an annotation with a number of seconds, from 0 in a cluster of up to 100 nodes to
300 in one of over 2,000. This has nothing to do with a Job's time to live, which is
`ttl_after_finished.py`.

A change of that number is a write to every Node. So the bands of cluster sizes overlap, and a
cluster at a boundary does not swing to and fro.

Upstream: `Controller`, in pkg/controller/ttl.
Differs: when the band changes, every Node is annotated at once. Kubernetes waits for each Node's
next update. Kubeling's own kubelet does not read the annotation.
"""

from typing import NamedTuple

from kubeling.machinery.objects import Object, annotations_of, name_of, with_annotations
from kubeling.machinery.resources import NODES
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, Update

_ANNOTATION = "node.alpha.kubernetes.io/ttl"
_GATHERING_SECONDS = 5


class _Band(NamedTuple):
    """The sizes of cluster between which the annotation keeps its value."""

    fewest_nodes: int
    most_nodes: float
    seconds: str


_BANDS = (
    _Band(0, 100, "0"),
    _Band(90, 500, "15"),
    _Band(450, 1000, "30"),
    _Band(900, 2000, "60"),
    _Band(1800, float("inf"), "300"),
)


class TtlController(Controller[str]):
    name = "ttl-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._memory = manager.remember(self.name, lambda: {"band": _BANDS[0]})
        self._nodes = manager.informer(NODES)
        manager.before_start(self._start)

    async def _start(self) -> None:
        self._nodes.on_change(self._on_node)

    def plan(self, key: str, now: float) -> Plan:
        node, wanted = self._nodes.get(("", key)), self._memory["band"].seconds
        if node is None or annotations_of(node).get(_ANNOTATION) == wanted:
            return NOTHING_TO_DO
        return Plan([Update(NODES, with_annotations(node, {_ANNOTATION: wanted}))])

    def _on_node(self, _: Object | None, new: Object | None) -> None:
        nodes = [new] if new else []
        band, count = self._memory["band"], len(self._nodes.all())
        if not band.fewest_nodes <= count <= band.most_nodes:
            band = self._memory["band"] = next(b for b in _BANDS if count <= b.most_nodes)
            nodes = sorted(self._nodes.all(), key=name_of)
        for node in nodes:
            if annotations_of(node).get(_ANNOTATION) != band.seconds:
                self.queue.add_after_burst(name_of(node), _GATHERING_SECONDS)
