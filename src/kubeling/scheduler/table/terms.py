"""The terms of pod affinity and anti-affinity, as values that can be counted."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from kubeling.machinery.objects import EMPTY, Object
from kubeling.machinery.selectors import Selector, selector_from
from kubeling.scheduler.table.selections import PodSelection

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

Role = Literal["needs", "shuns", "prefers"]


class Term(NamedTuple):
    role: Role
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None

    def covers(
        self, namespace: str, namespace_labels: Mapping[str, str], labels: Mapping[str, str]
    ) -> bool:
        chosen = self.namespace_selector
        by_labels = chosen is not None and chosen.matches(namespace_labels)
        return (by_labels or namespace in self.namespaces) and self.selector.matches(labels)

    @property
    def widest(self) -> PodSelection:
        """All that it could cover, whatever the labels of the namespaces."""
        return PodSelection(
            self.selector, self.namespaces if self.namespace_selector is None else None
        )


def terms_of(affinity: Object, namespace: str) -> dict[Term, int]:
    """With their weights. Preferred anti-affinity is a preference of negative weight."""
    weights: Counter[Term] = Counter()
    sides: list[tuple[str, Role, int]] = [
        ("podAffinity", "needs", 1),
        ("podAntiAffinity", "shuns", -1),
    ]
    for field, role, sign in sides:
        side = affinity.get(field, EMPTY)
        for term in side.get(REQUIRED, ()):
            weights[_term(role, term, namespace)] += 1
        for each in side.get(PREFERRED, ()):
            weights[_term("prefers", each["podAffinityTerm"], namespace)] += sign * each["weight"]
    return dict(weights)


def _term(role: Role, term: Object, own_namespace: str) -> Term:
    chosen = selector_from(term["namespaceSelector"]) if "namespaceSelector" in term else None
    listed = term.get("namespaces") or ([own_namespace] if chosen is None else [])
    selector = selector_from(term.get("labelSelector"))
    return Term(role, term["topologyKey"], selector, frozenset(listed), chosen)
