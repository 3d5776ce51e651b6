"""Takes the pending pods one at a time, and sees each outcome through."""

import logging
from collections.abc import Iterable

from kubeling.machinery.objects import (
    Key,
    Object,
    canonical,
    controller_of,
    key_of,
    text_at,
    uid_of,
)
from kubeling.machinery.resources import NODES, PODS, Resource
from kubeling.reconcile.manager import Manager
from kubeling.scheduler.binding import Binder
from kubeling.scheduler.changes import ClusterEvent
from kubeling.scheduler.configuration import KubeSchedulerConfiguration
from kubeling.scheduler.cycle import Refused, SchedulingCycle
from kubeling.scheduler.extenders import Extender
from kubeling.scheduler.memory import (
    Assumption,
    Memory,
    Nomination,
    Remedy,
    ScheduledCondition,
    Unschedulable,
)
from kubeling.scheduler.pending import Queues, is_pending, may_fare_otherwise
from kubeling.scheduler.plugin import Applicant, Plugin, PluginError, Rejected, World
from kubeling.scheduler.plugins.default_preemption import cheapest
from kubeling.scheduler.profile import EXTENDERS, Profile
from kubeling.scheduler.queue import SchedulingQueue
from kubeling.scheduler.reporting import Reporter
from kubeling.scheduler.tracking import Tracker
from kubeling.transport.client import HttpClient

_PODS_A_TURN = 16
_LONGEST_WAIT_FOR_EXTENDERS = 300
_PLACING_FIELDS = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")
_log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self, manager: Manager, settings: KubeSchedulerConfiguration, memory: Memory, queues: Queues
    ) -> None:
        self._manager, self._settings, self._memory, self._queues = (
            manager,
            settings,
            memory,
            queues,
        )
        self._pods = manager.informers[PODS]
        self._tracker = Tracker(memory, manager.informers[NODES], self._pods)
        world = World(self._tracker.table, manager.informers, self._tracker.reserving)
        self._profiles = {
            p.scheduler_name: Profile(p, settings, world) for p in settings.all_profiles
        }
        self._observers: dict[object, list[Plugin]] = {}
        for profile in self._profiles.values():
            for plugin in profile.plugins.values():
                for cause in plugin.wakes_on:
                    self._observers.setdefault(cause, []).append(plugin)
        self.http = HttpClient()
        ignorable_last = sorted(settings.extenders, key=lambda each: each.ignorable)
        self._extenders = [Extender(each, self.http) for each in ignorable_last]
        self._backlog = SchedulingQueue(
            memory.groups, self._pods, self._plugins_behind, self._take_turn
        )
        self.binder = Binder(
            manager, memory.assumptions, self._profiles, self._extenders, self._fail
        )
        self.reporter = Reporter(manager, memory, self._fail)
        self._changes = 0
        self._tracker.on_change = self._on_change

    def observe(self, resource: Resource, old: Object | None, new: Object | None) -> None:
        if resource is PODS:
            self._see_pod(old, new)
        elif resource is NODES:
            self._tracker.see_node(old, new)
        else:
            self._see_other(ClusterEvent(resource, (), old, new))

    def retry(self, key: Key | None) -> None:
        """None stands for all pods, when the scheduler starts."""
        for pod in self._pods.all() if key is None else filter(None, [self._pods.get(key)]):
            if not self._is_ours(pod):
                continue
            own = key_of(pod)
            if own in self._memory.assumptions:
                self._queues.bindings.add(own)
                continue
            if key is None and (node := text_at(pod, "status", "nominatedNodeName")):
                self._tracker.nominate(
                    own, (pod, self._memory.nominations.get(own, Nomination(node)))
                )
            self._backlog.push(own)

    async def decide(self) -> None:
        placed: SchedulingCycle | None = None
        for _ in range(_PODS_A_TURN):
            if (key := self._backlog.pop()) is None:
                return
            pod = self._pods.get(key)
            if pod and self._is_ours(pod) and key not in self._memory.assumptions:
                placed = await self._try(pod, placed)
            else:
                self._backlog.discard(key)
        self._take_turn()

    async def _try(self, pod: Object, previous: SchedulingCycle | None) -> SchedulingCycle | None:
        """Returns the attempt if it has placed the pod, for a twin to go on with."""
        key, changes = key_of(pod), self._changes
        profile = self._profiles[pod["spec"]["schedulerName"]]
        self._manager.clock.cancel_timer(self._queues.retries.name, key)
        try:
            if previous and (row := previous.place_twin(pod)) is not None:
                return self._assume(previous, row)
            attempt = SchedulingCycle(
                pod, profile, self._tracker, self._extenders, self._manager.random
            )
            for plugin in profile.at["preEnqueue"]:
                if not plugin.admits(attempt.pod):
                    self._backlog.park(key, _refusal(attempt.pod, profile, [plugin.name], ""))
                    return None
            outcome = await attempt.run()
            if (now := self._pods.get(key)) is not pod and not self._is_as_tried(pod, now):
                return None
            if not isinstance(outcome, Refused):
                return self._assume(attempt, outcome)
            self._refuse(attempt.pod, profile, outcome, overtaken=changes != self._changes)
        except (PluginError, Rejected) as fault:
            self._fail(pod, str(fault))
        except Exception as error:
            _log.exception("the scheduler failed on %s and will retry", key)
            self._fail(pod, repr(error))
        return None

    def _assume(self, attempt: SchedulingCycle, row: int) -> SchedulingCycle:
        pod, reservations = attempt.pod, attempt.reserve(row)
        key, node = key_of(pod.pod), self._tracker.table.nodes.names[row]
        self._backlog.discard(key)
        self._memory.reports.pop(key, None)
        self._tracker.assume(pod, Assumption(node, self._manager.clock.now(), reservations))
        self._queues.bindings.add(key)
        return attempt

    def _refuse(self, pod: Applicant, profile: Profile, refused: Refused, overtaken: bool) -> None:
        """`overtaken` says that the cluster changed while an extender was being asked."""
        key, remedy = key_of(pod.pod), Remedy(tuple(refused.updates))
        if refused.candidates:
            candidate = cheapest(refused.candidates)
            victims = tuple((key_of(each.pod), uid_of(each.pod)) for each in candidate.victims)
            remedy = remedy._replace(node=candidate.node, victims=victims)
            nomination = Nomination(candidate.node, frozenset(uid for _, uid in victims))
            self._tracker.nominate(key, (pod.pod, nomination))
            for outranked in self._tracker.outranked_on(candidate.node, pod.shape.priority):
                self._tracker.nominate(outranked, None)
                self._queues.reports.add(outranked)
                self._backlog.push(outranked)
        elif not refused.keeps_nomination:
            self._tracker.nominate(key, None)
        if remedy.updates or remedy.victims:
            self._memory.remedies[key] = remedy
            self._queues.remedies.add(key)
        alone = key in self._memory.nominations
        self._backlog.park(key, _refusal(pod, profile, refused.plugins, refused.message, alone))
        self._report(pod.pod, ScheduledCondition("Unschedulable", refused.message))
        if overtaken:
            if key not in self._memory.faults:  # only once, or it could keep the others waiting
                self._backlog.push(key)
            self._back_off(key, self._settings.pod_initial_backoff_seconds)
        elif EXTENDERS in refused.plugins:  # no event tells that one has changed its mind
            self._back_off(key, _LONGEST_WAIT_FOR_EXTENDERS)

    def _fail(self, pod: Object, message: str) -> None:
        key, now = key_of(pod), self._pods.get(key_of(pod))
        if (
            now
            and uid_of(now) == uid_of(pod)
            and (self._is_ours(now) or key in self._memory.assumptions)
        ):
            self._tracker.forget(key)
            self._tracker.nominate(key, None)
            self._backlog.discard(key)
            self._report(pod, ScheduledCondition("SchedulerError", message))
            self._back_off(key, self._settings.pod_max_backoff_seconds)

    def _report(self, pod: Object, report: ScheduledCondition) -> None:
        self.reporter.complain(pod, report.message)
        self._memory.reports[key_of(pod)] = report
        self._queues.reports.add(key_of(pod))

    def _back_off(self, key: Key, longest: float) -> None:
        count = self._memory.faults[key] = self._memory.faults.get(key, 0) + 1
        delay = min(self._settings.pod_initial_backoff_seconds * 2 ** min(count - 1, 30), longest)
        clock = self._manager.clock
        clock.set_timer(self._queues.retries.name, key, clock.now() + delay)

    def _see_pod(self, old: Object | None, new: Object | None) -> None:
        self._tracker.see_pod(old, new)
        if new and self._is_ours(new):
            if old is None or may_fare_otherwise(old, new):
                self._backlog.push(key_of(new))
        elif old and self._is_ours(old):
            key = key_of(old)
            self._backlog.discard(key)
            self._tracker.nominate(key, None)
            self._memory.reports.pop(key, None)
            if self._memory.faults.pop(key, 0):
                self._manager.clock.cancel_timer(self._queues.retries.name, key)

    def _see_other(self, change: ClusterEvent) -> None:
        for plugin in self._observers.get(change.cause, ()):
            plugin.observe(change)
            if reserving := plugin.reserving():
                claims = set(plugin.claims_behind(change))
                for key, reservation in reserving:
                    if not claims.isdisjoint(reservation):
                        self._queues.bindings.add(key)
        self._on_change(change)

    def _on_change(self, change: ClusterEvent) -> None:
        self._changes += 1
        self._backlog.wake(change)

    def _is_ours(self, pod: Object) -> bool:
        return is_pending(pod) and pod["spec"]["schedulerName"] in self._profiles

    def _is_as_tried(self, pod: Object, now: Object | None) -> bool:
        """If it is not, its change has queued it again, or it needs no node any more."""
        same = now is not None and uid_of(now) == uid_of(pod)
        return same and now is not None and self._is_ours(now) and not may_fare_otherwise(pod, now)

    def _plugins_behind(self, refusal: Unschedulable) -> Iterable[Plugin]:
        return [self._profiles[refusal.profile].plugins[name] for name in refusal.plugins]

    def _take_turn(self) -> None:
        self._queues.decisions.add(None)


def _refusal(
    pod: Applicant, profile: Profile, plugins: Iterable[str], message: str, alone: bool = False
) -> Unschedulable:
    spec = pod.spec
    if alone or not profile.is_predictable or "resourceClaims" in spec:
        template = uid_of(pod.pod).encode()
    else:
        rest = [
            spec.get(name) for name in (*_PLACING_FIELDS, "preemptionPolicy", "schedulingGates")
        ]
        template = pod.shape.key + canonical([controller_of(pod.pod), rest])
    return Unschedulable(template, profile.name, tuple(dict.fromkeys(plugins)), message)
