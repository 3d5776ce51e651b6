"""Chooses a node for one pod: filter, score, and draw among the best."""

from collections.abc import Sequence
from random import Random

import numpy as np

from kubeling.model.objects import Object, name_of
from kubeling.scheduler.nodes import Nodes
from kubeling.scheduler.plugin import Plugin


class Unschedulable(Exception):
    """Its text is the message of the pod's PodScheduled condition."""


def choose_node(pod: Object, nodes: Nodes, plugins: Sequence[Plugin], random: Random) -> str:
    if not len(nodes):
        raise Unschedulable("no nodes available to schedule pods")
    feasible = np.ones(len(nodes), np.bool_)
    reasons: list[str] = []
    for plugin in plugins:
        candidates = feasible  # a node gives the reasons of only the first plugin to refuse it
        for reason, refused in plugin.filter(pod, nodes):
            if count := np.count_nonzero(candidates & refused):
                reasons.append(f"{count} {reason}")
                feasible = feasible & ~refused
    if not feasible.any():
        raise Unschedulable(f"0/{len(nodes)} nodes are available: {', '.join(sorted(reasons))}.")
    total = np.zeros(len(nodes), np.int64)
    for plugin in plugins:
        if (scores := plugin.score(pod, nodes, feasible)) is not None:
            total += plugin.weight * scores
    best = np.flatnonzero(feasible & (total == total[feasible].max()))
    return name_of(nodes.objects[best[random.randrange(len(best))]])
