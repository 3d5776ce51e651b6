"""NodeAffinity: holds a pod to the nodes that it asks for by their labels or names.

A pod with `nodeSelector: {disk: ssd}` must get a node with that label. Node affinity says the same
with operators and alternatives, and may also merely prefer nodes, with weights that add up to the
score. A profile's `addedAffinity` applies to all of its pods, on top of their own.

A node must match one of the terms, and all requirements within that term. An empty term matches no
node, although an empty label selector matches everything.

Upstream: `NodeAffinity`, in pkg/scheduler/framework/plugins/nodeaffinity.
Differs: the nodes that match a selector are one column, which is kept until a node changes.
"""

from collections.abc import Iterable

import numpy as np

from kubeling.machinery.objects import EMPTY, Object, canonical, dig
from kubeling.machinery.selectors import Selector, selector_from
from kubeling.scheduler.cluster_events import Cause
from kubeling.scheduler.framework import Plugin, PodInfo, Rejection, Unresolvable, scaled
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.nodes import Nodes
from kubeling.scheduler.table.terms import PREFERRED, REQUIRED
from kubeling.scheduler.table.view import TableView


class NodeAffinity(Plugin):
    events_to_register = (Cause.NODE_LABELS,)

    def pre_filter(self, pod: PodInfo) -> Mask | None:
        """A pod that names its nodes, as that of a DaemonSet does, is tried on those alone."""
        terms = _node_affinity_of(pod.spec).get(REQUIRED, EMPTY).get("nodeSelectorTerms")
        if not terms:
            return None
        names: set[str] = set()
        for term in terms:
            fields = term.get("matchFields", ())
            lists = [set(each["values"]) for each in fields if each["operator"] == "In"]
            if not lists:
                return None
            names |= set.intersection(*lists)
        if not names:
            raise Unresolvable("pod affinity terms conflict")
        return self.nodes.named(names)

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        if enforced := self.args.added.get(REQUIRED):
            reason = "node(s) didn't match scheduler-enforced node affinity"
            yield Rejection(reason, ~selected_by(self.nodes, enforced))
        if (wanted := wanted_by(self.nodes, pod.spec)) is not None:
            yield Rejection("node(s) didn't match Pod's node affinity/selector", ~wanted)

    def score(self, pod: PodInfo, rows: Rows) -> Column | None:
        terms = [
            *self.args.added.get(PREFERRED, ()),
            *_node_affinity_of(pod.spec).get(PREFERRED, ()),
        ]
        if not terms:
            return None

        def points() -> Column:
            each = [t["weight"] * _matching(self.nodes, t["preference"]) for t in terms]
            return np.add.reduce(each, dtype=np.int64)  # type: ignore[no-any-return]

        return scaled(self.nodes.derive(("preferred", canonical(terms)), points)[rows])


def wanted_by(nodes: Nodes, pod_spec: Object) -> Mask | None:
    """The nodes that a pod's `nodeSelector` and required affinity allow. None if it has neither."""
    labels, required = (
        pod_spec.get("nodeSelector", EMPTY),
        _node_affinity_of(pod_spec).get(REQUIRED),
    )
    if not labels and required is None:
        return None

    def wanted() -> Mask:
        labelled = nodes.matching(Selector(tuple(labels.items())))
        return labelled if required is None else labelled & selected_by(nodes, required)

    return nodes.derive(("wanted", canonical((labels, required))), wanted)


def selected_by(nodes: Nodes, node_selector: Object) -> Mask:
    """The nodes that match any term of a NodeSelector."""
    mask = np.zeros_like(nodes.present)
    for term in node_selector["nodeSelectorTerms"] or ():
        mask |= _matching(nodes, term)
    return mask


def _matching(nodes: Nodes, term: Object) -> Mask:
    """An empty term matches no node."""
    mask = nodes.matching(selector_from(term)) & any(term.values())
    for each in term.get("matchFields", ()):
        named = nodes.named(each["values"])
        mask &= named if each["operator"] == "In" else ~named
    return mask


def _node_affinity_of(pod_spec: Object) -> Object:
    affinity: Object = dig(pod_spec, "affinity", "nodeAffinity", default=EMPTY)
    return affinity
