"""Which nodes get a new pod next, and which pods go.

A rolling update has two forms. With `maxUnavailable` the old pod is deleted first, and the node is
then filled like any empty one. With `maxSurge` the new pod is created beside the old one, which
goes once the new one is available.

Upstream: `podsShouldBeOnNode` and `rollingUpdate`, in pkg/controller/daemon.
"""

from collections.abc import Callable
from typing import NamedTuple

from kubeling.controllers.daemon_set.placement import CandidateNode
from kubeling.controllers.shared.workload_status import PodAvailability, nonzero
from kubeling.machinery.objects import EMPTY, Object, is_terminating
from kubeling.machinery.percentages import scaled
from kubeling.rules.pods import ready_since


class Moves(NamedTuple):
    create_on: list[str]
    delete: list[Object]


class Rollout:
    def __init__(
        self,
        daemon_set: Object,
        nodes: list[CandidateNode],
        is_updated: Callable[[Object], bool],
        availability: PodAvailability,
    ) -> None:
        strategy = daemon_set["spec"]["updateStrategy"]
        self._rolls = strategy["type"] == "RollingUpdate"
        bounds = strategy.get("rollingUpdate", EMPTY) if self._rolls else EMPTY
        self._nodes = nodes
        self._wanted = [each for each in nodes if each.wanted]
        self._is_updated = is_updated
        self._is_available = availability.holds
        self._surge, self._unavailable = (
            scaled(bounds.get(name, 0), max(1, len(self._wanted)), round_up=True)
            for name in ("maxSurge", "maxUnavailable")
        )

    def next_moves(self) -> Moves:
        """Fills empty nodes and removes extra pods. An update moves on only after that."""
        # Without a surge, even a terminating pod keeps its successor off the node.
        empty = [n.node for n in self._wanted if not (n.active if self._surge else n.pods)]
        repairs = Moves(empty, [pod for each in self._nodes for pod in self._redundant(each)])
        if any(repairs) or not self._rolls:
            return repairs
        return self._create_first() if self._surge else self._delete_first()

    def counts(self) -> Object:
        """The numbers of the DaemonSet's status."""
        pods = [each.pods[0] for each in self._wanted if each.pods]
        available = sum(map(self._is_available, pods))
        return {
            "desiredNumberScheduled": len(self._wanted),
            "currentNumberScheduled": len(pods),
            "numberMisscheduled": len(self._nodes) - len(self._wanted),
            "numberReady": sum(ready_since(pod) is not None for pod in pods),
        } | nonzero(
            updatedNumberScheduled=sum(map(self._is_updated, pods)),
            numberAvailable=available,
            numberUnavailable=len(self._wanted) - available,
        )

    def _redundant(self, node: CandidateNode) -> list[Object]:
        """The pods that the node should not have. In a surge it may have an old and a new one."""
        if not node.allowed:
            return [pod for pod in node.pods if not is_terminating(pod)]
        active = node.active
        if not self._surge or len(active) < 2:
            return active[1:]
        active = sorted(active, key=self._is_available, reverse=True)  # the first of each stays
        new = [pod for pod in active if self._is_updated(pod)]
        old = [pod for pod in active if not self._is_updated(pod)]
        is_replaced = new and old and (ready_since(old[0]) is None or self._is_available(new[0]))
        return new[1:] + (old if is_replaced else old[1:])

    def _outdated(self) -> list[tuple[CandidateNode, Object]]:
        """The nodes that the update has yet to reach, each with its one pod."""
        alone = ((each, pods[0]) for each in self._nodes if len(pods := each.active) == 1)
        return [(each, pod) for each, pod in alone if not self._is_updated(pod)]

    def _is_served(self, node: CandidateNode) -> bool:
        return any(map(self._is_available, node.active))

    def _delete_first(self) -> Moves:
        pods = [pod for _, pod in self._outdated()]
        room = self._unavailable - sum(not self._is_served(each) for each in self._wanted)
        broken = [pod for pod in pods if not self._is_available(pod)]
        serving = list(filter(self._is_available, pods))
        return Moves([], broken + serving[: max(0, room)])

    def _create_first(self) -> Moves:
        """Replacing a pod that does not serve costs nothing, so it takes none of the surge."""
        moves = Moves([], [])
        room = self._surge - sum(len(each.active) > 1 for each in self._nodes)
        spare = sum(map(self._is_served, self._nodes)) - len(self._wanted)
        for each, pod in self._outdated():
            cost = self._is_available(pod)
            if each.wanted and cost <= max(0, room):
                moves.create_on.append(each.node)
                room -= cost
            elif not each.wanted and cost <= max(0, spare):
                moves.delete.append(pod)
                spare -= cost
        return moves
