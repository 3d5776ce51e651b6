"""InterPodAffinity: places a pod near some pods and away from others.

A web server wants a zone that has a cache, and no node that has another web server. Each term
selects pods, and its `topologyKey` says what counts as near. Required terms filter, and preferred
terms score.

Anti-affinity works both ways: a pod without any terms is still kept from a node whose pods refuse
it. And replicas that require each other could never start, so the first of them may go to any node
that has the topology's labels.

Upstream: `InterPodAffinity`, in pkg/scheduler/framework/plugins/interpodaffinity.
Differs: the pods that match a term, and those that have it, are columns that are kept current.
Upstream goes through the placed pods for each new one.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from kubeling.machinery.objects import EMPTY, Object, labels_of, name_of
from kubeling.machinery.resources import NAMESPACES
from kubeling.machinery.selectors import Selector
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import MAX_SCORE, Plugin, PodInfo, Rejection
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.selections import PodSelection
from kubeling.scheduler.table.shapes import PodShape, shape_of
from kubeling.scheduler.table.terms import Term
from kubeling.scheduler.table.view import TableView

_AFFINITY = "node(s) didn't match pod affinity rules"
_ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
_EXISTING_ANTI_AFFINITY = "node(s) didn't satisfy existing pods anti-affinity rules"


class InterPodAffinity(Plugin):
    events_to_register = (
        *(Cause.POD_PLACED, Cause.POD_CHANGED, Cause.POD_LEFT),
        *(Cause.NODE_LABELS, Cause.NODE_REMOVED, NAMESPACES),
    )

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        if not event.shapes:
            return True
        own = shape_of(pod)
        if event.cause is Cause.POD_PLACED:
            placed = event.shapes[0]
            return any(t.role == "affinity" and self._covers(t, placed) for t in own.terms)
        return any(
            term.role != "preferred" and self._covers(term, subject)
            for other in event.shapes
            for holder, subject in ((own, other), (other, own))
            for term in holder.terms
        )

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        shape = pod.shape
        if required := [term for term in shape.terms if term.role == "affinity"]:
            yield Rejection(_AFFINITY, ~self._meets_affinity(pod, required, view))
        for term in shape.terms:
            if term.role == "anti-affinity":
                avoided = view.count_in_domain(self._selection(pod, term), term.topology_key)
                yield Rejection(_ANTI_AFFINITY, avoided > 0, unresolvable=False)
        for term in view.terms_near(shape):
            if term.role == "anti-affinity" and self._covers(term, shape):
                holders = view.count_in_domain(term, term.topology_key)
                yield Rejection(_EXISTING_ANTI_AFFINITY, holders > 0, unresolvable=False)

    def score(self, pod: PodInfo, rows: Rows) -> Column | None:
        if not (parts := list(self._weighted_counts(pod))):
            return np.zeros(len(rows), np.int64) if pod.shape.terms else None
        points = np.add.reduce(parts)[rows]
        points -= points.min()
        scores: Column = (MAX_SCORE * (points / (points.max() or 1))).astype(np.int64)
        return scores

    def _weighted_counts(self, pod: PodInfo) -> Iterator[Column]:
        """Yields a column of points for each term that scores: the pod's own, then the others'."""
        view, shape = TableView(self.table), pod.shape
        preferences = {t: weight for t, weight in shape.terms.items() if t.role == "preferred"}
        if not preferences and self.args.ignore_preferred_terms_of_existing_pods:
            return
        for term, weight in preferences.items():
            yield weight * view.count_in_domain(self._selection(pod, term), term.topology_key)
        for term in view.terms_near(shape):
            if term.role != "anti-affinity" and self._covers(term, shape):
                factor = self.args.hard_pod_affinity_weight if term.role == "affinity" else 1
                yield factor * view.count_in_domain(term, term.topology_key)

    def _meets_affinity(self, pod: PodInfo, required: list[Term], view: TableView) -> Mask:
        """The nodes that are near a pod that matches all of the required terms at once."""
        matching = _common([self._selection(pod, term) for term in required])
        keys = [term.topology_key for term in required]
        met: Mask = np.all([view.count_in_domain(matching, key) > 0 for key in keys], axis=0)
        if matching.has(pod.shape.namespace, pod.shape.labels):
            # Pods that want only each other would never start, so the first may go anywhere.
            labelled = [self.nodes.has_label(key) for key in keys]
            is_first = view.count_anywhere(matching, np.any(labelled, axis=0)) == 0
            met |= is_first & np.all(labelled, axis=0)
        return met

    def _selection(self, pod: PodInfo, term: Term) -> PodSelection:
        """The pods that a term selects, with its `namespaceSelector` resolved to names."""
        if not (chosen := term.namespace_selector):
            return term.widest

        def resolved() -> PodSelection:
            spaces = self.informers[NAMESPACES].all()
            names = (name_of(space) for space in spaces if chosen.matches(labels_of(space)))
            return PodSelection(term.selector, term.namespaces.union(names))

        return pod.once(term, resolved)

    def _covers(self, term: Term, shape: PodShape) -> bool:
        space = self.informers[NAMESPACES].get(("", shape.namespace))
        return term.covers(shape.namespace, labels_of(space) if space else EMPTY, shape.labels)


def _common(selections: list[PodSelection]) -> PodSelection:
    """The pods that are in all of these selections."""
    selectors = [each.selector for each in selections]
    scopes = [each.namespaces for each in selections if each.namespaces is not None]
    selector = Selector(
        tuple(pair for each in selectors for pair in each.equal),
        tuple(requirement for each in selectors for requirement in each.requirements),
    )
    return PodSelection(selector, frozenset.intersection(*scopes) if scopes else None)
