"""The scheduler's main loop: takes the pending pods one at a time, and sees each outcome through.

`_schedule_one` runs a scheduling cycle for a pod, which ends in one of three ways:

- A node is chosen. The pod is assumed there, and its binding cycle starts in the background.
- No node will do. The pod may preempt others, and waits for a cluster event that could help it.
- Something fails. The pod backs off, and is tried again when its timer fires.

The loop itself makes no request to the API server. It notes what is to be written and leaves that
to other workers, so a slow write never holds up the next pod. Only a call to an extender suspends a
cycle. The pod or the cluster may change meanwhile, so both are checked afterwards.

Upstream: `ScheduleOne` and `handleSchedulingFailure`, in pkg/scheduler/schedule_one.go.
Differs: an unschedulable pod does not back off before an event activates it. `preEnqueue` plugins
are asked when a pod leaves the queue, instead of when it enters.
"""

import logging
from time import perf_counter

from kubeling.client.identity import SCHEDULER
from kubeling.machinery.objects import Key, Object, key_of, text_at, uid_of
from kubeling.machinery.resources import NODES, PODS, Resource
from kubeling.reconcile.manager import Manager
from kubeling.scheduler.binding import Binder
from kubeling.scheduler.cache import SchedulerCache
from kubeling.scheduler.cluster_events import ClusterEvent
from kubeling.scheduler.configuration import KubeSchedulerConfiguration
from kubeling.scheduler.cycle import SchedulingCycle, Unschedulable
from kubeling.scheduler.extenders import Extender
from kubeling.scheduler.framework import Handle, Plugin, PluginError, PodInfo, Unresolvable
from kubeling.scheduler.memory import Assumption, Memory, Nomination, Preemption
from kubeling.scheduler.metrics import SchedulerMetrics
from kubeling.scheduler.pending import ALL_PODS, WorkQueues, inputs_changed, is_pending
from kubeling.scheduler.plugins.default_preemption import cheapest
from kubeling.scheduler.profile import EXTENDERS, Profile
from kubeling.scheduler.queue import SchedulingQueue
from kubeling.scheduler.reporting import Reporter
from kubeling.transport.client import HttpClient

_PODS_A_TURN = 16
_LONGEST_WAIT_FOR_EXTENDERS = 300
_log = logging.getLogger(__name__)


class Engine:
    """Holds the queue, the cache and the profiles, and moves each pod between them."""

    def __init__(
        self, manager: Manager, config: KubeSchedulerConfiguration, memory: Memory, work: WorkQueues
    ) -> None:
        self._manager, self._config, self._memory, self._work = manager, config, memory, work
        self._pods = manager.informers[PODS]
        self._cache = SchedulerCache(memory, manager.informers[NODES], self._pods)
        handle = Handle(self._cache.table, manager.informers, self._cache.reserving)
        self._profiles = {p.scheduler_name: Profile(p, config, handle) for p in config.all_profiles}
        self._observers: dict[object, list[Plugin]] = {}
        for profile in self._profiles.values():
            for plugin in profile.plugins.values():
                for cause in plugin.events_to_register:
                    self._observers.setdefault(cause, []).append(plugin)
        self.http = HttpClient()
        ignorable_last = sorted(config.extenders, key=lambda each: each.ignorable)
        self._extenders = [Extender(each, self.http) for each in ignorable_last]
        self._queue = SchedulingQueue(manager, memory, work, self._profiles)
        self._cache.on_event = self._queue.on_event
        self._metrics = SchedulerMetrics(manager.clock)
        manager.collectors["scheduler"] = lambda: self._metrics.collect(self._queue.sizes())
        client = manager.client.acting_as(SCHEDULER)
        self.binder = Binder(manager, client, memory, self._profiles, self._extenders, self._fail)
        self.reporter = Reporter(manager, client, memory, work, self._fail)

    def observe(self, resource: Resource, old: Object | None, new: Object | None) -> None:
        """Takes in a change that an informer has seen."""
        if resource is PODS:
            self._pod_changed(old, new)
        elif resource is NODES:
            self._cache.update_node(old, new)
        else:
            self._other_changed(ClusterEvent(resource, (), old, new))

    def retry(self, key: Key | None) -> None:
        """Takes a pod up again after its back-off, or every pending pod after a start."""
        pods = self._pods.all() if key is ALL_PODS else filter(None, [self._pods.get(key)])
        for pod in filter(self._is_ours, pods):
            own = key_of(pod)
            if own in self._memory.assumptions:
                self._work.binding.add(own)
                continue
            # A nomination outlasts a restart in the pod's status.
            if key is ALL_PODS and (node := text_at(pod, "status", "nominatedNodeName")):
                self._cache.nominate(pod, self._memory.nominations.get(own, Nomination(node)))
            self._queue.activate(own)

    async def schedule_some(self) -> None:
        """Schedules the next few active pods, and then lets the rest of the cluster run."""
        previous: SchedulingCycle | None = None
        for _ in range(_PODS_A_TURN):
            if (key := self._queue.pop()) is None:
                return
            pod = self._pods.get(key)
            if pod and self._is_ours(pod) and key not in self._memory.assumptions:
                previous = await self._schedule_one(pod, previous)
            else:
                self._queue.discard(key)
        self._work.scheduling.add(None)

    async def _schedule_one(
        self, pod: Object, previous: SchedulingCycle | None
    ) -> SchedulingCycle | None:
        """Returns the cycle if it has placed the pod, so that a twin can go on with it."""
        key = key_of(pod)
        profile = self._profiles[pod["spec"]["schedulerName"]]
        events_before = self._queue.events_seen
        self._queue.cancel_backoff(key)
        began = perf_counter()
        try:
            if previous and (row := previous.place_twin(pod)) is not None:
                self._metrics.cycle_ran(key, began)
                return self._assume(previous, row)
            cycle = SchedulingCycle(
                pod, profile, self._cache, self._extenders, self._manager.random
            )
            for plugin in profile.at["preEnqueue"]:
                if not plugin.pre_enqueue(cycle.pod):
                    self._queue.add_unschedulable(cycle.pod, [plugin.name], message="")
                    return None
            try:
                outcome = await cycle.run()
            finally:
                if (current := self._pods.get(key)) and self._is_ours(current):
                    self._metrics.cycle_ran(key, began)
            if self._is_outdated(pod):
                return None
            if not isinstance(outcome, Unschedulable):
                return self._assume(cycle, outcome)
            # This is asked first, because a preemption causes events of its own.
            missed_event = self._queue.events_seen != events_before
            self._preempt(cycle.pod, outcome)
            self._wait(cycle.pod, outcome, missed_event)
        except (PluginError, Unresolvable) as error:
            self._fail(pod, str(error))
        except Exception as error:
            _log.exception("the scheduler failed on %s and will retry", key)
            self._fail(pod, repr(error))
        return None

    def _assume(self, cycle: SchedulingCycle, row: int) -> SchedulingCycle:
        """Counts the pod against the chosen node at once, and starts its binding cycle."""
        key = key_of(cycle.pod.pod)
        node = self._cache.table.nodes.names[row]
        assumption = Assumption(node, self._manager.clock.now(), cycle.reserve(row))
        self._queue.discard(key)
        self._memory.conditions.pop(key, None)
        self._cache.assume(cycle.pod, assumption)
        self._work.binding.add(key)
        return cycle

    def _preempt(self, pod: PodInfo, outcome: Unschedulable) -> None:
        """Nominates the best candidate node, if any, and queues the writes that make room."""
        key = key_of(pod.pod)
        preemption = Preemption(tuple(outcome.updates))
        self._metrics.preemption_attempts += outcome.tried_preemption
        if outcome.candidates:
            chosen = cheapest(outcome.candidates)
            victims = {key_of(each.pod): uid_of(each.pod) for each in chosen.victims}
            self._metrics.victims.observe(len(victims))
            preemption = preemption._replace(node=chosen.node, victims=tuple(victims.items()))
            self._cache.nominate(pod.pod, Nomination(chosen.node, frozenset(victims.values())))
            # Lower pods that were promised room on this node may not get it, so they look again.
            for outranked in self._cache.outranked_on(chosen.node, pod.shape.priority):
                self._cache.clear_nomination(outranked)
                self._work.status.add(outranked)
                self._queue.activate(outranked)
        elif not outcome.keeps_nomination:
            self._cache.clear_nomination(key)
        if preemption.updates or preemption.victims:
            self._memory.preemptions[key] = preemption
            self._work.preemption.add(key)

    def _wait(self, pod: PodInfo, outcome: Unschedulable, missed_event: bool) -> None:
        """Tells why the pod fits nowhere, and leaves it to wait for an event that may help.

        `missed_event` says that one came while an extender was being asked. It may be the very one
        that the pod needs, and it will not come again.
        """
        key = key_of(pod.pod)
        self._queue.add_unschedulable(pod, outcome.plugins, outcome.message)
        self._metrics.attempt_ended(pod.pod, "unschedulable")
        self.reporter.report(pod.pod, "Unschedulable", outcome.message)
        if missed_event:
            if key not in self._memory.failures:  # only once, or it could keep the others waiting
                self._queue.activate(key)
            self._back_off(key, self._config.pod_initial_backoff_seconds)
        elif EXTENDERS in outcome.plugins:  # no event tells that one has changed its mind
            self._back_off(key, _LONGEST_WAIT_FOR_EXTENDERS)

    def _fail(self, pod: Object, message: str) -> None:
        """After an error in either cycle: frees the pod's room, and tries it again later."""
        key = key_of(pod)
        current = self._pods.get(key)
        if current is None or uid_of(current) != uid_of(pod):
            return
        if self._is_ours(current) or key in self._memory.assumptions:
            self._cache.forget(key)
            self._cache.clear_nomination(key)
            self._queue.discard(key)
            self._metrics.attempt_ended(pod, "error")
            self.reporter.report(pod, "SchedulerError", message)
            self._back_off(key, self._config.pod_max_backoff_seconds)

    def _back_off(self, key: Key, longest: float) -> None:
        self._queue.back_off(key, self._config.pod_initial_backoff_seconds, longest)

    def _pod_changed(self, old: Object | None, new: Object | None) -> None:
        if old and self._is_ours(old):
            self._count_change(old, new)
        self._cache.update_pod(old, new)
        if new and self._is_ours(new):
            # The scheduler's own write to the pod's status must not make it try the pod again.
            if old is None or inputs_changed(old, new):
                self._queue.activate(key_of(new))
        elif old and self._is_ours(old):  # it has been bound or deleted
            key = key_of(old)
            self._queue.discard(key)
            self._cache.clear_nomination(key)
            self._memory.conditions.pop(key, None)
            if self._memory.failures.pop(key, 0):
                self._queue.cancel_backoff(key)

    def _count_change(self, old: Object, new: Object | None) -> None:
        """A pod counts as scheduled when the informer shows it bound, as the cache counts it."""
        key = key_of(old)
        is_same = new is not None and uid_of(new) == uid_of(old)
        if new and is_same and self._is_ours(new):
            return
        if new and is_same and "nodeName" in new["spec"] and key in self._memory.assumptions:
            self._metrics.attempt_ended(old, "scheduled")
        self._metrics.forget(key)

    def _other_changed(self, event: ClusterEvent) -> None:
        """A change to a claim, say, may let a binding cycle go on, or help a waiting pod."""
        for plugin in self._observers.get(event.cause, ()):
            plugin.observe(event)
            if reserving := plugin.reserving():
                claims = set(plugin.claims_behind(event))
                for key, reservation in reserving:
                    if not claims.isdisjoint(reservation):
                        self._work.binding.add(key)
        self._queue.on_event(event)

    def _is_ours(self, pod: Object) -> bool:
        """Whether the pod needs a node, and names one of this scheduler's profiles."""
        return is_pending(pod) and pod["spec"]["schedulerName"] in self._profiles

    def _is_outdated(self, pod: Object) -> bool:
        """Whether the pod changed during its cycle. It is then active again, or needs no node."""
        current = self._pods.get(key_of(pod))
        if current is pod:
            return False
        if current is None or uid_of(current) != uid_of(pod):
            return True
        return not self._is_ours(current) or inputs_changed(pod, current)
