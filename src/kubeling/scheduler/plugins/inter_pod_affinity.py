"""Places pods beside some pods and away from others, by their terms and by those of the others."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from kubeling.machinery.objects import EMPTY, Object, labels_of, name_of
from kubeling.machinery.resources import NAMESPACES
from kubeling.machinery.selectors import Selector
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.plugin import MAX_SCORE, Applicant, Objection, Plugin
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.selections import PodSelection
from kubeling.scheduler.table.shapes import PodShape, shape_of
from kubeling.scheduler.table.terms import Term
from kubeling.scheduler.table.view import TableView

_LONELY = "node(s) didn't match pod affinity rules"
_CROWDED = "node(s) didn't match pod anti-affinity rules"
_UNWELCOME = "node(s) didn't satisfy existing pods anti-affinity rules"


class InterPodAffinity(Plugin):
    wakes_on = (
        *(Cause.POD_PLACED, Cause.POD_CHANGED, Cause.POD_LEFT),
        *(Cause.NODE_LABELS, Cause.NODE_REMOVED, NAMESPACES),
    )

    def may_help(self, pod: Object, change: ClusterEvent) -> bool:
        if not change.shapes:
            return True
        own = shape_of(pod)
        if change.cause is Cause.POD_PLACED:
            return any(t.role == "needs" and self._covers(t, change.shapes[0]) for t in own.terms)
        return any(
            term.role != "prefers" and self._covers(term, subject)
            for other in change.shapes
            for holder, subject in ((own, other), (other, own))
            for term in holder.terms
        )

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        shape = pod.shape
        if needs := [term for term in shape.terms if term.role == "needs"]:
            yield Objection(_LONELY, ~self._has_company(pod, needs, view))
        for term in shape.terms:
            if term.role == "shuns":
                shunned = view.count_in_domain(self._selection(pod, term), term.topology_key)
                yield Objection(_CROWDED, shunned > 0, lasting=False)
        for term in view.terms_near(shape):
            if term.role == "shuns" and self._covers(term, shape):
                holders = view.count_in_domain(term, term.topology_key)
                yield Objection(_UNWELCOME, holders > 0, lasting=False)

    def score(self, pod: Applicant, rows: Rows) -> Column | None:
        if not (parts := list(self._attractions(pod))):
            return np.zeros(len(rows), np.int64) if pod.shape.terms else None
        points = np.add.reduce(parts)[rows]
        points -= points.min()
        scores: Column = (MAX_SCORE * (points / (points.max() or 1))).astype(np.int64)
        return scores

    def _attractions(self, pod: Applicant) -> Iterator[Column]:
        view, shape = TableView(self.table), pod.shape
        preferences = {t: weight for t, weight in shape.terms.items() if t.role == "prefers"}
        if not preferences and self.args.ignore_preferred_terms_of_existing_pods:
            return
        for term, weight in preferences.items():
            yield weight * view.count_in_domain(self._selection(pod, term), term.topology_key)
        for term in view.terms_near(shape):
            if term.role != "shuns" and self._covers(term, shape):
                factor = self.args.hard_pod_affinity_weight if term.role == "needs" else 1
                yield factor * view.count_in_domain(term, term.topology_key)

    def _has_company(self, pod: Applicant, needs: list[Term], view: TableView) -> Mask:
        """Only a pod that meets all the terms is company."""
        company = _common([self._selection(pod, term) for term in needs])
        keys = [term.topology_key for term in needs]
        met: Mask = np.all([view.count_in_domain(company, key) > 0 for key in keys], axis=0)
        if company.has(pod.shape.namespace, pod.shape.labels):
            # Pods that want only each other would never start, so the first may go anywhere.
            labelled = [self.nodes.has_label(key) for key in keys]
            is_first = view.count_anywhere(company, np.any(labelled, axis=0)) == 0
            met |= is_first & np.all(labelled, axis=0)
        return met

    def _selection(self, pod: Applicant, term: Term) -> PodSelection:
        if not (chosen := term.namespace_selector):
            return term.widest

        def resolved() -> PodSelection:
            spaces = self.world.informers[NAMESPACES].all()
            names = (name_of(space) for space in spaces if chosen.matches(labels_of(space)))
            return PodSelection(term.selector, term.namespaces.union(names))

        return pod.once(term, resolved)

    def _covers(self, term: Term, shape: PodShape) -> bool:
        space = self.world.informers[NAMESPACES].get(("", shape.namespace))
        labels: Mapping[str, str] = labels_of(space) if space else EMPTY
        return term.covers(shape.namespace, labels, shape.labels)


def _common(selections: list[PodSelection]) -> PodSelection:
    selectors = [each.selector for each in selections]
    scopes = [each.namespaces for each in selections if each.namespaces is not None]
    selector = Selector(
        tuple(pair for each in selectors for pair in each.equal),
        tuple(requirement for each in selectors for requirement in each.requirements),
    )
    return PodSelection(selector, frozenset.intersection(*scopes) if scopes else None)
