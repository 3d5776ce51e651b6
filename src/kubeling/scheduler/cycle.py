"""One attempt at a pod: filter, score and draw among the best, or else look for victims."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random

import numpy as np

from kubeling.machinery.objects import Object, key_of, name_of
from kubeling.reconcile.plan import Update
from kubeling.scheduler.extenders import Extender, Sifting
from kubeling.scheduler.filtering import FilterResult, run_filters, unavailable
from kubeling.scheduler.memory import Reservation
from kubeling.scheduler.plugin import Applicant, Objection, PluginError, Rejected
from kubeling.scheduler.plugins.default_preemption import Candidate, DefaultPreemption
from kubeling.scheduler.profile import EXTENDERS, Profile
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.view import TableView
from kubeling.scheduler.tracking import Tracker

_NO_VOTES = Counter[str]()


@dataclass
class Refused:
    message: str
    plugins: list[str]
    """Those whose consent could change the outcome."""
    candidates: list[Candidate] = field(default_factory=list)
    """The nodes on which preemption would make room."""
    keeps_nomination: bool = False
    updates: list[Update] = field(default_factory=list)


class SchedulingCycle:
    """Only a call to an extender suspends it. No column is kept across one."""

    def __init__(
        self,
        pod: Object,
        profile: Profile,
        tracker: Tracker,
        extenders: Sequence[Extender],
        random: Random,
    ) -> None:
        self.pod = Applicant(pod)
        self._profile, self._tracker, self._random = profile, tracker, random
        self._extenders = [each for each in extenders if each.cares_for(pod)]
        self._nodes = tracker.table.nodes
        self._nomination = tracker.nominations.get(key_of(pod))
        self._rejection = ""
        self._at = profile.at
        self._was_scored = self._has_twins = False

    def place_twin(self, pod: Object) -> int | None:
        """The row for the next pod, if it is a twin that fits and nothing else has happened.

        The attempt then goes on as that pod's, with only the plugins that minded the first.
        """
        if not (self._was_scored and self._profile.knows_twins and self.pod.is_twin_of(pod)):
            return None
        if self._nomination or key_of(pod) in self._tracker.nominations:
            return None
        if not self._has_twins:
            self._has_twins = True
            minded = self.pod.minded_by.__contains__
            self._at = {point: list(filter(minded, each)) for point, each in self._at.items()}
        self.pod.pod = pod
        verdict = self.filter()
        rows = self._nodes.in_order(verdict.feasible)
        return self._choose(rows, verdict, _NO_VOTES) if len(rows) else None

    def reserve(self, row: int) -> dict[str, Reservation]:
        taken = ((plugin.name, plugin.reserve(self.pod, row)) for plugin in self._at["reserve"])
        return {name: reservation for name, reservation in taken if reservation}

    async def run(self) -> int | Refused:
        """Returns the row of the chosen node. Raises Fault."""
        if not self._nodes.count:
            return Refused("no nodes available to schedule pods", [])
        verdict, votes = self.filter(), Counter[str]()
        if self._extenders and verdict.feasible.any():
            sifting, votes = await self._consult(self._nodes.in_order(verdict.feasible))
            self.pod = Applicant(self.pod.pod)
            verdict = self._sifted(self.filter(), sifting)
        rows = self._nodes.in_order(verdict.feasible)
        return self._choose(rows, verdict, votes) if len(rows) else await self._refuse(verdict)

    def filter(self) -> FilterResult:
        verdict, self._rejection = FilterResult(self._nodes.present), ""
        for plugin in self._at["preFilter"]:
            try:
                only = plugin.pre_filter(self.pod)
            except Rejected as rejection:
                self._rejection = str(rejection)
                verdict.sustain(plugin.name, Objection(self._rejection, self._nodes.present))
                return verdict
            if only is not None:
                self.pod.minded_by.add(plugin)
                reason = f"node(s) didn't satisfy plugin(s) [{plugin.name}]"
                verdict.sustain(plugin.name, Objection(reason, ~only))
        filtered = self._judge(TableView(self._tracker.table), verdict.feasible)
        return FilterResult(filtered.feasible, verdict.objections + filtered.objections)

    def scores(self, rows: Rows) -> dict[str, Column]:
        """Weighted, by plugin. One that does not mind the pod is left out."""
        scores, self._was_scored = {}, True
        for plugin in self._at["score"]:
            if (points := plugin.score(self.pod, rows)) is not None:
                self.pod.minded_by.add(plugin)
                weight = self._profile.weights[plugin.name]
                scores[plugin.name] = points if weight == 1 else weight * points
        return scores

    def _judge(self, view: TableView, among: Mask) -> FilterResult:
        nominees = self.pod.once("nominees", partial(self._tracker.nominees_ahead_of, self.pod))
        return run_filters(self.pod, self._at["filter"], view, nominees, among)

    def _choose(self, rows: Rows, verdict: FilterResult, votes: Counter[str]) -> int:
        nominated = self._nodes.rows.get(self._nomination.node) if self._nomination else None
        if nominated is not None and verdict.feasible[nominated]:
            return nominated
        if len(rows) > 1:
            parts = list(self.scores(rows).values())
            if votes:
                parts.append(np.array([votes[self._nodes.names[row]] for row in rows.tolist()]))
            if parts:
                total = sum(parts[1:], parts[0])
                rows = rows[total == total[total.argmax()]]
        return int(rows[self._random.randrange(len(rows))])

    async def _consult(self, rows: Rows) -> tuple[Sifting, Counter[str]]:
        sifting, votes = Sifting(list(map(self._nodes.at, rows.tolist()))), Counter[str]()
        for extender in self._extenders:
            await extender.filter(self.pod.pod, sifting)
        for extender in self._extenders if len(sifting.kept) > 1 else ():
            votes.update(await extender.prioritize(self.pod.pod, sifting.kept))
        return sifting, votes

    def _sifted(self, verdict: FilterResult, sifting: Sifting) -> FilterResult:
        dropped = ~self._nodes.named(map(name_of, sifting.kept))
        names: dict[tuple[str, bool], list[str]] = {}
        for name, why in sifting.refused.items():
            names.setdefault(why, []).append(name)
        for (reason, lasting), each in names.items():
            verdict.sustain(
                EXTENDERS, Objection(reason, dropped & self._nodes.named(each), lasting)
            )
        verdict.sustain(EXTENDERS, Objection("", dropped))
        return verdict

    async def _refuse(self, verdict: FilterResult) -> Refused:
        message = unavailable(self._nodes.count, self._rejection or verdict.reasons())
        refused, remarks = Refused(message, verdict.plugins()), []
        try:
            for plugin in self._profile.at["postFilter"]:
                if isinstance(plugin, DefaultPreemption):
                    remarks.append(await self._preempt(plugin, verdict, refused))
                else:
                    remark, updates = plugin.post_filter(self.pod)
                    remarks.append(remark)
                    refused.updates += updates
        except Rejected as rejection:
            remarks = [str(rejection)]
        except PluginError as fault:
            remarks = [f"preemption: {fault}"]
            refused.plugins.append(EXTENDERS)
        if remarks and not refused.candidates:
            refused.message += f" {', '.join(remarks)}"
        return refused

    async def _preempt(
        self, plugin: DefaultPreemption, verdict: FilterResult, refused: Refused
    ) -> str:
        """Sets the candidates, or else says why there are none."""
        if obstacle := plugin.obstacle(self.pod, self._nomination, verdict):
            refused.keeps_nomination = True
            refused.plugins += [plugin.name] if self._nomination else []
            return f"preemption: {obstacle}"
        search = plugin.search(self.pod, verdict, self._judge, self._random)
        refused.plugins += search.plugins
        if candidates := await self._vetted(search.candidates):
            refused.candidates = candidates
            refused.plugins.append(plugin.name)
        elif search.candidates:
            refused.plugins.append(EXTENDERS)
            return "preemption: no candidate node for preemption"
        return f"preemption: {unavailable(self._nodes.count, search.reasons)}"

    async def _vetted(self, candidates: list[Candidate]) -> list[Candidate]:
        """Nobody is evicted from a node that an extender would still refuse."""
        nodes = {each.node: self._nodes.at(each.victims[0].row) for each in candidates}
        for extender in self._extenders:
            sifting = Sifting([nodes[each.node] for each in candidates])
            await extender.filter(self.pod.pod, sifting)
            hopeful = set(map(name_of, sifting.kept))
            if extender.settings.preempt_verb:  # it will say itself if the evictions are enough
                hopeful |= {name for name, (_, lasting) in sifting.refused.items() if not lasting}
            candidates = [each for each in candidates if each.node in hopeful]
            candidates = await extender.preempt(self.pod.pod, candidates)
        return candidates
