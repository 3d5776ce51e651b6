"""Runs the filter plugins, and words their rejections as Kubernetes does.

The plugins run in order, and a node is blamed on the first that rejects it. Counting the nodes by
reason gives "0/5 nodes are available: 2 Insufficient cpu, 3 node(s) were unschedulable."

Upstream: `RunFilterPluginsWithNominatedPods`, in pkg/scheduler/framework/runtime/framework.go, and
`FitError`, in pkg/scheduler/framework/types.go.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from kubeling.scheduler.framework import Plugin, PodInfo, Rejection
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.view import TableView, WhatIf


@dataclass
class FilterResult:
    """The nodes that are still feasible, and why the others are not."""

    feasible: Mask
    rejections: list[tuple[str, Rejection]] = field(default_factory=list)
    """Each with its plugin's name. A node is only in those of the first plugin to reject it."""

    def reject(self, plugin: str, rejection: Rejection, among: Mask | None = None) -> None:
        """Rules nodes out. Only those `among` are counted: by default, those still feasible."""
        rejected = rejection.nodes & (self.feasible if among is None else among)
        if np.count_nonzero(rejected):
            self.rejections.append((plugin, rejection._replace(nodes=rejected)))
            self.feasible = self.feasible & ~rejected

    def reasons(self) -> Counter[str]:
        """How many nodes were rejected for each reason."""
        counts: Counter[str] = Counter()
        for _, (reason, nodes, _) in self.rejections:
            counts[reason] += int(np.count_nonzero(nodes))
        return counts

    def plugins(self) -> list[str]:
        return [plugin for plugin, _ in self.rejections]

    def unresolvable(self) -> Mask:
        """The nodes on which no eviction would help."""
        mask = np.zeros_like(self.feasible)
        for _, rejection in self.rejections:
            mask |= rejection.nodes & rejection.unresolvable
        return mask


def run_filters(
    pod: PodInfo, plugins: Iterable[Plugin], view: TableView, nominees: WhatIf | None, among: Mask
) -> FilterResult:
    """Filters twice where pods are nominated: with them, and without them.

    They will take room, so the pod must fit beside them. But they may never come, so it must not
    rely on one of them to satisfy its affinity.
    """
    result = FilterResult(among)
    if nominees is None:
        _run_plugins(pod, plugins, view, result)
        return result
    _run_plugins(pod, plugins, TableView(view.table, *view.what_ifs, nominees), result)
    with_nominees = np.zeros_like(among)
    with_nominees[nominees.rows] = True
    again = FilterResult(result.feasible & with_nominees)
    _run_plugins(pod, plugins, view, again)
    feasible = result.feasible & (again.feasible | ~with_nominees)
    return FilterResult(feasible, result.rejections + again.rejections)


def _run_plugins(
    pod: PodInfo, plugins: Iterable[Plugin], view: TableView, result: FilterResult
) -> None:
    for plugin in plugins:
        among = result.feasible
        for rejection in plugin.filter(pod, view, among):
            pod.relevant_plugins.add(plugin)
            result.reject(plugin.name, rejection, among if plugin.gives_every_reason else None)
        if result.feasible is not among and not np.count_nonzero(result.feasible):
            return


def unavailable(node_count: int, reasons: Mapping[str, int] | str) -> str:
    """The message for a pod that fits nowhere, from one reason or from counts by reason."""
    if not isinstance(reasons, str):
        reasons = ", ".join(sorted(f"{n} {why}" for why, n in reasons.items() if n and why))
    return f"0/{node_count} nodes are available:" + (f" {reasons}." if reasons else "")
