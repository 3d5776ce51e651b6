"""Adds simulated nodes to a running cluster, in the way that an autoscaler would.

It only creates Nodes that ask to be simulated, and the kubelet does the rest. So they are kept by a
restart and a fork as any other object is.

Upstream: none; the kwok provider of cluster-autoscaler creates Nodes from templates too.
"""

import itertools
import re
from collections.abc import Iterable

from kubeling.assembly.assembly import Assembly
from kubeling.assembly.node_groups import (
    MOST_NODES,
    NodeGroup,
    capacity_of,
    labels_for,
    simulated_nodes,
    taints_of,
)
from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.resources import NODES
from kubeling.machinery.setup_error import SetupError
from kubeling.rules.simulated_nodes import SIMULATED

_NUMBERED = re.compile(r"node-([0-9]{1,9})")


async def add_nodes(assembly: Assembly, *asked: int | NodeGroup | Iterable[NodeGroup]) -> list[str]:
    """Returns their names. All groups are checked before the first Node is created."""
    groups = [group for each in asked for group in simulated_nodes(each).groups]
    known = {*map(name_of, assembly.registry.table(NODES).scan()), *assembly.kubelet.machines}
    count = sum(group.count for group in groups)
    if len(known) + count > MOST_NODES:
        raise SetupError(f"cannot add {count} nodes to {len(known)}; the most is {MOST_NODES}")
    names = _next_names(assembly, known, count)
    shapes = (group for group in groups for _ in range(group.count))
    for name, group in zip(names, shapes, strict=True):
        await assembly.client.create(NODES, _node(name, group, assembly))
    return names


def _next_names(assembly: Assembly, known: Iterable[str], count: int) -> list[str]:
    """No name is used again, or the new node would inherit the pods of a deleted one."""
    given: set[str] = assembly.manager.remember("added-nodes", set)
    numbered = filter(None, map(_NUMBERED.fullmatch, itertools.chain(known, given)))
    first = max((int(found[1]) for found in numbered), default=0) + 1
    names = [f"node-{number}" for number in range(first, first + count)]
    given.update(names[-1:])
    return names


def _node(name: str, group: NodeGroup, assembly: Assembly) -> Object:
    capacity, settings = capacity_of(group), assembly.cluster_state.configuration.kubelet
    if settings and settings.max_pods:
        capacity["pods"] = str(settings.max_pods)
    meta = {"name": name, "labels": labels_for(group), "annotations": {SIMULATED: "true"}}
    return {
        "metadata": meta,
        "spec": {"taints": taints_of(group)},
        "status": {"capacity": capacity},
    }
