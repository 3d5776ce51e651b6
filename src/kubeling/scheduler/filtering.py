"""Runs the filters, and words their objections as Kubernetes does."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from kubeling.scheduler.plugin import Applicant, Objection, Plugin
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.view import Supposition, TableView


@dataclass
class FilterResult:
    feasible: Mask
    objections: list[tuple[str, Objection]] = field(default_factory=list)
    """With the name of the plugin. A node has those of only the first plugin to refuse it."""

    def sustain(self, plugin: str, objection: Objection, among: Mask | None = None) -> None:
        refused = objection.nodes & (self.feasible if among is None else among)
        if np.count_nonzero(refused):
            self.objections.append((plugin, objection._replace(nodes=refused)))
            self.feasible = self.feasible & ~refused

    def reasons(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for _, (reason, nodes, _) in self.objections:
            counts[reason] += int(np.count_nonzero(nodes))
        return counts

    def plugins(self) -> list[str]:
        return [plugin for plugin, _ in self.objections]

    def hopeless(self) -> Mask:
        """The nodes on which no eviction would help."""
        mask = np.zeros_like(self.feasible)
        for _, (_, nodes, lasting) in self.objections:
            mask |= nodes & lasting
        return mask


def run_filters(
    pod: Applicant,
    plugins: Iterable[Plugin],
    view: TableView,
    nominees: Supposition | None,
    among: Mask,
) -> FilterResult:
    """The pod must fit both with the nominated pods and without them, since they may never come."""
    verdict = FilterResult(among)
    if nominees is None:
        _judge(pod, plugins, view, verdict)
        return verdict
    _judge(pod, plugins, TableView(view.table, *view.suppositions, nominees), verdict)
    expecting = np.zeros_like(among)
    expecting[nominees.rows] = True
    again = FilterResult(verdict.feasible & expecting)
    _judge(pod, plugins, view, again)
    feasible = verdict.feasible & (again.feasible | ~expecting)
    return FilterResult(feasible, verdict.objections + again.objections)


def _judge(
    pod: Applicant, plugins: Iterable[Plugin], view: TableView, verdict: FilterResult
) -> None:
    for plugin in plugins:
        among = verdict.feasible
        for objection in plugin.filter(pod, view, among):
            pod.minded_by.add(plugin)
            verdict.sustain(plugin.name, objection, among if plugin.gives_every_reason else None)
        if verdict.feasible is not among and not np.count_nonzero(verdict.feasible):
            return


def unavailable(node_count: int, reasons: Mapping[str, int] | str) -> str:
    if not isinstance(reasons, str):
        reasons = ", ".join(sorted(f"{n} {why}" for why, n in reasons.items() if n and why))
    return f"0/{node_count} nodes are available:" + (f" {reasons}." if reasons else "")
