"""PodTopologySpread: spreads the pods of a workload evenly over zones, nodes or other domains.

A domain is the set of nodes that agree on a label. Say that zones a, b and c hold 2, 2 and 1
replicas, and `maxSkew` is 1. The next may go only to c, since a or b would be 2 ahead of the
emptiest zone. A `DoNotSchedule` constraint filters in this way. `ScheduleAnyway` only scores, and
by default pods of a Service or a workload are spread so, over nodes and zones.

A zone that the pod could never use would stay the emptiest, and block all others. So by default
only the nodes that match the pod's node affinity count. With fewer domains than `minDomains`, the
emptiest counts as holding none, so pods stay pending until a new domain appears.

The plugin is here, and `constraints` works out which constraints a pod has.

Upstream: `PodTopologySpread`, in pkg/scheduler/framework/plugins/podtopologyspread.
Differs: the matching pods on each node are a column that is kept current, where upstream counts
them anew for each pod.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from kubeling.machinery.objects import Object, canonical
from kubeling.machinery.resources import SERVICES
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import MAX_SCORE, Plugin, PodInfo, Rejection
from kubeling.scheduler.plugins.node_affinity import wanted_by
from kubeling.scheduler.plugins.pod_topology_spread.constraints import (
    OWNERS,
    Constraint,
    constraints_of,
)
from kubeling.scheduler.plugins.taint_toleration import closed_by_taints
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.view import TableView

_SKEWED = "node(s) didn't match pod topology spread constraints"
_HOSTNAME = "kubernetes.io/hostname"


class PodTopologySpread(Plugin):
    events_to_register = (
        *(Cause.POD_PLACED, Cause.POD_CHANGED, Cause.POD_LEFT),
        *(Cause.NODE_LABELS, Cause.NODE_SPEC, Cause.NODE_REMOVED),
        *(SERVICES, *OWNERS),
    )

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        if not isinstance(event.cause, Cause):
            return "topologySpreadConstraints" not in pod["spec"]
        return not event.shapes or any(
            constraint.peers.has(shape.namespace, shape.labels)
            for constraint in self._constraints(pod, "DoNotSchedule")
            for shape in event.shapes
        )

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        constraints = pod.once(self, partial(self._constraints, pod.pod, "DoNotSchedule"))
        keys = tuple(each.key for each in constraints)
        for constraint in constraints:
            unlabelled = ~self.nodes.has_label(constraint.key)
            yield Rejection(f"{_SKEWED} (missing required label)", unlabelled)
            adds_itself = constraint.peers.selector.matches(pod.shape.labels)
            skew = self._skew(constraint, self._eligible(pod, constraint, keys), view)
            yield Rejection(_SKEWED, skew > constraint.max_skew - adds_itself, unresolvable=False)

    def score(self, pod: PodInfo, rows: Rows) -> Column | None:
        soft = partial(self._constraints, pod.pod, "ScheduleAnyway")
        if not (constraints := pod.once((self, "soft"), soft)):
            return None
        # Under the built-in defaults, nodes without a zone are still spread over by name.
        lenient = "topologySpreadConstraints" not in pod.spec and self.args.is_built_in
        keys = () if lenient else tuple(each.key for each in constraints)
        if all(map(self.nodes.on_every_node, keys)):
            return self._scores(pod, constraints, keys, rows)
        scores, scored = np.zeros(len(rows), np.int64), self._labelled(keys)[rows]
        if scored.any():
            scores[scored] = self._scores(pod, constraints, keys, rows[scored])
        return scores

    def _scores(
        self, pod: PodInfo, constraints: list[Constraint], keys: tuple[str, ...], rows: Rows
    ) -> Column:
        parts = [self._crowding(pod, each, keys, rows) for each in constraints]
        if not (parts := [part for part in parts if part is not None]):
            return np.full(len(rows), MAX_SCORE)
        crowding: Column = (sum(parts[1:], parts[0]) + 0.5).astype(np.int64)
        most, least = int(crowding.max()), int(crowding.min())
        if most == least:
            return np.full(len(rows), MAX_SCORE)
        # MAX_SCORE * (most + least - crowding) // most, in place, since it runs for most pods.
        np.subtract(most + least, crowding, out=crowding)
        crowding *= MAX_SCORE
        crowding //= most
        return crowding

    def _skew(self, constraint: Constraint, eligible: tuple[Mask, Rows], view: TableView) -> Column:
        """How far each node's domain is ahead of the emptiest one."""
        nodes, domains = eligible
        facet = self.nodes.label(constraint.key)
        sums = facet.sums(self._peers(constraint), nodes)
        counts = sums[facet.codes]
        delta = view.delta(constraint.peers)
        after = counts if delta is None else counts + delta * nodes
        if len(domains) < constraint.min_domains:  # the missing domains count as empty
            return after
        least: int = sums[domains].min()
        if delta is None:
            return counts - least
        # A what-if may make a node's own domain the emptiest, or end its being so.
        second = np.partition(sums[domains], 1)[1] if len(domains) > 1 else after.max()
        skew: Column = after - np.minimum(after, np.where(counts == least, second, least))
        return skew

    def _crowding(
        self, pod: PodInfo, constraint: Constraint, keys: tuple[str, ...], rows: Rows
    ) -> Any:
        """For each row, a float that grows with the matching pods in its domain.

        None if no node has the label.
        """
        facet = self.nodes.label(constraint.key)
        if len(facet) == 1:
            return None
        peers = self._peers(constraint)
        # Among many domains, each holds few pods, so that one pod must weigh more.
        if constraint.key == _HOSTNAME:
            crowding = peers[rows] * math.log(len(rows) + 2)
            crowding += constraint.max_skew - 1
            if not self.nodes.on_every_node(_HOSTNAME):
                crowding *= self.nodes.has_label(_HOSTNAME)[rows]
            return crowding
        codes = facet.codes[rows]
        sums = facet.sums(peers, self._eligible(pod, constraint, keys)[0])
        weight = math.log(np.count_nonzero(np.bincount(codes)) + 2)
        by_domain = sums * weight + (constraint.max_skew - 1)
        by_domain[0] = 0
        return by_domain[codes]

    def _peers(self, constraint: Constraint) -> Column:
        """For each node, how many of its pods the constraint's selector matches."""
        if not constraint.peers.selector:  # here, an empty selector counts nobody
            return np.zeros(len(self.nodes), np.int64)
        return self.table.tallies.column(constraint.peers)

    def _eligible(
        self, pod: PodInfo, constraint: Constraint, keys: tuple[str, ...]
    ) -> tuple[Mask, Rows]:
        """The nodes whose pods count, and the codes of their domains."""
        spec = pod.spec
        affinity = constraint.honours_affinity and (spec.get("nodeSelector"), spec.get("affinity"))
        tolerations = constraint.honours_taints and spec.get("tolerations")

        def eligible() -> tuple[Mask, Rows]:
            nodes = self._labelled((constraint.key, *keys))
            if constraint.honours_affinity and (wanted := wanted_by(self.nodes, spec)) is not None:
                nodes = nodes & wanted
            if (
                constraint.honours_taints
                and (tainted := closed_by_taints(self.nodes, spec)) is not None
            ):
                nodes = nodes & ~tainted
            return nodes, np.flatnonzero(np.bincount(facet.codes[nodes]))

        facet = self.nodes.label(constraint.key)
        return self.nodes.derive((facet, keys, canonical((affinity, tolerations))), eligible)

    def _labelled(self, keys: tuple[str, ...]) -> Mask:
        def labelled() -> Mask:
            mask: Mask = np.all([self.nodes.has_label(key) for key in keys], axis=0)
            return mask

        return self.nodes.derive(("labelled", keys), labelled)

    def _constraints(self, pod: Object, action: str) -> list[Constraint]:
        return constraints_of(pod, action, self.args.defaults, self.informers)
