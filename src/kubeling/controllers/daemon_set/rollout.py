"""Which nodes get a new pod next, and which pods go."""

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
        sites: list[CandidateNode],
        is_updated: Callable[[Object], bool],
        availability: PodAvailability,
    ) -> None:
        strategy = daemon_set["spec"]["updateStrategy"]
        self._rolls = strategy["type"] == "RollingUpdate"
        bounds = strategy.get("rollingUpdate", EMPTY) if self._rolls else EMPTY
        self._sites = sites
        self._wanted = [site for site in sites if site.wanted]
        self._is_updated = is_updated
        self._is_available = availability.holds
        self._surge, self._unavailable = (
            scaled(bounds.get(name, 0), max(1, len(self._wanted)), round_up=True)
            for name in ("maxSurge", "maxUnavailable")
        )

    def next_moves(self) -> Moves:
        """An update moves on only while every node has the pods that it should."""
        upkeep = Moves(
            [site.node for site in self._wanted if not (site.active if self._surge else site.pods)],
            [pod for site in self._sites for pod in self._redundant(site)],
        )
        if any(upkeep) or not self._rolls:
            return upkeep
        return self._create_first() if self._surge else self._delete_first()

    def counts(self) -> Object:
        pods = [site.pods[0] for site in self._wanted if site.pods]
        available = sum(map(self._is_available, pods))
        return {
            "desiredNumberScheduled": len(self._wanted),
            "currentNumberScheduled": len(pods),
            "numberMisscheduled": len(self._sites) - len(self._wanted),
            "numberReady": sum(ready_since(pod) is not None for pod in pods),
        } | nonzero(
            updatedNumberScheduled=sum(map(self._is_updated, pods)),
            numberAvailable=available,
            numberUnavailable=len(self._wanted) - available,
        )

    def _redundant(self, site: CandidateNode) -> list[Object]:
        if not site.allowed:
            return [pod for pod in site.pods if not is_terminating(pod)]
        active = site.active
        if not self._surge or len(active) < 2:
            return active[1:]
        active = sorted(active, key=self._is_available, reverse=True)  # the first of each stays
        new = [pod for pod in active if self._is_updated(pod)]
        old = [pod for pod in active if not self._is_updated(pod)]
        relieved = new and old and (ready_since(old[0]) is None or self._is_available(new[0]))
        return new[1:] + (old if relieved else old[1:])

    def _outdated(self) -> list[tuple[CandidateNode, Object]]:
        """The nodes that the update has yet to reach, each with its one pod."""
        alone = ((site, pods[0]) for site in self._sites if len(pods := site.active) == 1)
        return [(site, pod) for site, pod in alone if not self._is_updated(pod)]

    def _is_served(self, site: CandidateNode) -> bool:
        return any(map(self._is_available, site.active))

    def _delete_first(self) -> Moves:
        pods = [pod for _, pod in self._outdated()]
        room = self._unavailable - sum(not self._is_served(site) for site in self._wanted)
        broken = [pod for pod in pods if not self._is_available(pod)]
        return Moves([], broken + list(filter(self._is_available, pods))[: max(0, room)])

    def _create_first(self) -> Moves:
        """Replacing a pod that does not serve costs nothing, so it takes none of the surge."""
        moves = Moves([], [])
        room = self._surge - sum(len(site.active) > 1 for site in self._sites)
        spare = sum(map(self._is_served, self._sites)) - len(self._wanted)
        for site, pod in self._outdated():
            cost = self._is_available(pod)
            if site.wanted and cost <= max(0, room):
                moves.create_on.append(site.node)
                room -= cost
            elif not site.wanted and cost <= max(0, spare):
                moves.delete.append(pod)
                spare -= cost
        return moves
