"""NodeMetrics and PodMetrics: what nodes and pods use, for `kubectl top` and the autoscaler.

No APIService stands for metrics.k8s.io, so a metrics server can be installed, and then takes its
place.

Upstream: none; the add-on metrics-server does this job.
Differs: nothing is kept. The nodes are asked at the time of each request.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, reduce

from kubeling.clock.turns import in_turns
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object, filled, key_of, name_of
from kubeling.machinery.quantity import Quantity
from kubeling.machinery.resources import NODE_METRICS, NODES, POD_METRICS, PODS
from kubeling.machinery.times import timestamp
from kubeling.registry.rest.columns import NAME, Column, value_at
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import DerivedKind
from kubeling.rules.pods import add_amounts, amounts, node_of
from kubeling.rules.usage import Statistics, Usage

_WINDOW = "15s"
_AT_ONCE, _NODES_AT_ONCE = 250, 50


async def _statistics(registry: Registry, nodes: Iterable[str]) -> dict[str, Statistics]:
    """A node that does not answer is left out, and does not cost the others their turn."""

    async def ask(node: str) -> None:
        await registry.clock.turns.next()  # a simulated node answers without giving way
        if agent := registry.nodes.find_agent(node):
            with suppress(ApiError):
                measured[node] = await agent.statistics()

    measured: dict[str, Statistics] = {}
    async with asyncio.TaskGroup() as asking:
        names = list(dict.fromkeys(nodes))
        await in_turns(lambda node: asking.create_task(ask(node)), names, _NODES_AT_ONCE)
    return measured


async def _of_nodes(registry: Registry, nodes: list[Object]) -> list[Object]:
    measured = await _statistics(registry, map(name_of, nodes))
    return await _described(nodes, _of_node, measured)


async def _of_pods(registry: Registry, pods: list[Object]) -> list[Object]:
    measured = await _statistics(registry, await in_turns(node_of, pods, _AT_ONCE))
    return await _described(pods, _of_pod, measured)


async def _described(
    subjects: list[Object],
    describe: Callable[[dict[str, Statistics], Object], Object | None],
    measured: dict[str, Statistics],
) -> list[Object]:
    """Frees the measurements in turns too."""
    described = await in_turns(partial(describe, measured), subjects, _AT_ONCE)
    await in_turns(measured.__delitem__, list(measured), _NODES_AT_ONCE)
    return list(filter(None, described))


def _of_node(measured: dict[str, Statistics], node: Object) -> Object | None:
    if not (statistics := measured.get(name_of(node))):
        return None
    return NODE_METRICS.type_meta | _heading(node, statistics) | {"usage": _usage(statistics.node)}


def _of_pod(measured: dict[str, Statistics], pod: Object) -> Object | None:
    statistics = measured.get(node_of(pod))
    if not statistics or not (usages := statistics.pods.get(key_of(pod))):
        return None
    containers = [{"name": name, "usage": _usage(usages[name])} for name in sorted(usages)]
    return POD_METRICS.type_meta | _heading(pod, statistics) | {"containers": containers}


def _heading(subject: Object, statistics: Statistics) -> Object:
    when, kept = timestamp(statistics.time), ("name", "namespace", "labels")
    meta = filled({}, **{field: subject["metadata"].get(field) for field in kept})
    return {"metadata": meta | {"creationTimestamp": when}, "timestamp": when, "window": _WINDOW}


def _usage(usage: Usage) -> dict[str, str]:
    memory = Quantity(usage.memory_bytes * 10**9, "binary")
    return {"cpu": str(Quantity(usage.nano_cores)), "memory": str(memory)}


def _total(resource: str) -> Column:
    def cell(metrics: Object, _: float) -> str:
        parts = (amounts(each["usage"]) for each in metrics.get("containers", [metrics]))
        return str(reduce(add_amounts, parts)[resource])

    return Column(resource, cell, format="quantity")


_COLUMNS = [
    NAME,
    _total("cpu"),
    _total("memory"),
    Column("Window", value_at("window"), format="duration"),
]

_kind = partial(DerivedKind, verbs=("get", "list"), columns=_COLUMNS)
OF_NODE = _kind(NODE_METRICS, source=NODES, derive=_of_nodes)
OF_POD = _kind(POD_METRICS, source=PODS, derive=_of_pods)
