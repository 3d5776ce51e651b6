"""The terms of pod affinity and anti-affinity, as hashable values that a tally can count.

Upstream: `AffinityTerm`, in pkg/scheduler/framework/types.go.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from kubeling.machinery.objects import EMPTY, Object
from kubeling.machinery.selectors import Selector, selector_from
from kubeling.scheduler.table.selections import PodSelection

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

Role = Literal["affinity", "anti-affinity", "preferred"]
"""The first two are required terms. A preferred one has a weight, which may be negative."""

_SIDES: list[tuple[str, Role, int]] = [
    ("podAffinity", "affinity", 1),
    ("podAntiAffinity", "anti-affinity", -1),
]


class Term(NamedTuple):
    role: Role
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None

    def covers(
        self, namespace: str, namespace_labels: Mapping[str, str], labels: Mapping[str, str]
    ) -> bool:
        """Whether the term selects a pod that has these labels, in this namespace."""
        chosen = self.namespace_selector
        by_labels = chosen is not None and chosen.matches(namespace_labels)
        return (by_labels or namespace in self.namespaces) and self.selector.matches(labels)

    @property
    def widest(self) -> PodSelection:
        """All pods that the term could select, whatever the labels of the namespaces."""
        namespaces = self.namespaces if self.namespace_selector is None else None
        return PodSelection(self.selector, namespaces)


def terms_of(affinity: Object, namespace: str) -> dict[Term, int]:
    """A pod's terms with their weights. Those of preferred anti-affinity are negative."""
    weights: Counter[Term] = Counter()
    for field, role, sign in _SIDES:
        side = affinity.get(field, EMPTY)
        for term in side.get(REQUIRED, ()):
            weights[_term(role, term, namespace)] += 1
        for each in side.get(PREFERRED, ()):
            weights[_term("preferred", each["podAffinityTerm"], namespace)] += sign * each["weight"]
    return dict(weights)


def _term(role: Role, term: Object, own_namespace: str) -> Term:
    chosen = selector_from(term["namespaceSelector"]) if "namespaceSelector" in term else None
    listed = term.get("namespaces") or ([own_namespace] if chosen is None else [])
    selector = selector_from(term.get("labelSelector"))
    return Term(role, term["topologyKey"], selector, frozenset(listed), chosen)
