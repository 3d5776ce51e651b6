"""The scheduling queue: which pending pod is tried next, and when one is tried again.

- An active pod is due for a scheduling cycle. Active pods lie in a heap, by priority.
- An unschedulable pod waits for a cluster event. If NodeResourcesFit rejected it, a pod that leaves
  may help, and a new label on a node cannot. The plugin's queueing hint decides.
- A pod in back-off waits for a timer, since no event tells that an error has passed.

With a thousand replicas waiting for room, each pod that leaves would cost a thousand cycles, of
which one succeeds. So pods of one template that were rejected alike form a group, and an event
activates one representative. If it is rejected as before, so would the others be. Otherwise the
next one goes. An event thus costs one cycle for each group, and one for each pod that it helps.

Upstream: `PriorityQueue`, in pkg/scheduler/backend/queue, and `PrioritySort`, in
pkg/scheduler/framework/plugins/queuesort.
Differs: upstream has no groups, makes a pod back off after every failed cycle, and also retries any
pod that has been unschedulable for five minutes.
"""

import heapq
from collections.abc import Hashable, Iterable, Mapping
from itertools import count

from kubeling.clock.backoff import backoff_seconds
from kubeling.machinery.objects import Key, canonical, controller_of, key_of, uid_of
from kubeling.machinery.resources import PODS
from kubeling.reconcile.manager import Manager
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import Plugin, PodInfo
from kubeling.scheduler.memory import Diagnosis, Memory, UnschedulableGroup
from kubeling.scheduler.pending import WorkQueues
from kubeling.scheduler.profile import Profile

_PLACING_FIELDS = (
    *("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"),
    *("preemptionPolicy", "schedulingGates"),
)
"""What decides where a pod may go, besides its shape and its controller."""


class SchedulingQueue:
    def __init__(
        self, manager: Manager, memory: Memory, work: WorkQueues, profiles: Mapping[str, Profile]
    ) -> None:
        self.events_seen = 0
        self._clock, self._memory, self._work = manager.clock, memory, work
        self._profiles = profiles
        self._pods = manager.informers[PODS]
        self._heap: list[tuple[int, str, int, Key]] = []
        self._active: dict[Key, int] = {}
        """Each active pod's ticket. An entry of the heap with another ticket is void."""
        self._tickets = count()
        self._groups = groups = memory.unschedulable
        self._diagnoses = {key: why for why, group in groups.items() for key in group.members}
        self._listeners: dict[Hashable, dict[Diagnosis, list[Plugin]]] = {}
        """By an event's cause: the groups that it may help, and the plugins to ask if it does."""
        for diagnosis in groups:
            self._listen(diagnosis)

    def activate(self, key: Key) -> None:
        """Makes a pod active. The highest priority goes first, and then the oldest pod."""
        if key not in self._active and (pod := self._pods.get(key)):
            ticket = self._active[key] = next(self._tickets)
            priority = pod["spec"].get("priority", 0)
            created = pod["metadata"]["creationTimestamp"]
            heapq.heappush(self._heap, (-priority, created, ticket, key))
            self._work.scheduling.add(None)

    def pop(self) -> Key | None:
        """Takes the next active pod. It stays in its unschedulable group, if it has one."""
        while self._heap:
            *_, ticket, key = heapq.heappop(self._heap)
            if self._active.get(key) == ticket:
                del self._active[key]
                return key
        return None

    def discard(self, key: Key) -> None:
        """Makes a pod neither active nor unschedulable."""
        self._active.pop(key, None)
        self._leave_group(key)

    def sizes(self) -> dict[str, int]:
        """How many pods are in each part of the queue. A gated pod has had no cycle to word why."""
        sizes = {"active": len(self._active), "backoff": 0, "gated": 0, "unschedulable": 0}
        for key, diagnosis in self._diagnoses.items():
            if key not in self._active:
                sizes["unschedulable" if diagnosis.message else "gated"] += 1
        elsewhere = self._active, self._diagnoses, self._memory.assumptions
        for key in self._memory.failures:
            sizes["backoff"] += all(key not in each for each in elsewhere)
        return sizes

    def back_off(self, key: Key, first: float, longest: float) -> None:
        """Sets a timer that activates the pod, twice as late after each further failure."""
        failures = self._memory.failures[key] = self._memory.failures.get(key, 0) + 1
        delay = backoff_seconds(failures, first, longest)
        self._clock.set_timer(self._work.backoff.name, key, self._clock.now() + delay)

    def cancel_backoff(self, key: Key) -> None:
        self._clock.cancel_timer(self._work.backoff.name, key)

    def add_unschedulable(self, pod: PodInfo, plugins: Iterable[str], message: str) -> None:
        """Leaves a pod to wait for an event of the plugins that have rejected it."""
        key = key_of(pod.pod)
        profile = self._profiles[pod.spec["schedulerName"]]
        template = self._template(pod, profile)
        diagnosis = Diagnosis(template, profile.name, tuple(dict.fromkeys(plugins)), message)
        if self._diagnoses.get(key) != diagnosis:
            self._leave_group(key)
            if diagnosis not in self._groups:
                self._groups[diagnosis] = UnschedulableGroup()
                self._listen(diagnosis)
            self._groups[diagnosis].members[key] = None
            self._diagnoses[key] = diagnosis
        elif self._groups[diagnosis].representative == key:  # so the others need not try
            self._groups[diagnosis].representative = None

    def on_event(self, event: ClusterEvent) -> None:
        """Activates one pod of each unschedulable group that the event may help."""
        self.events_seen += 1
        if event.cause is Cause.NODE_ADDED:
            for group in self._groups.values():
                self._activate_one(group)
        elif listeners := self._listeners.get(event.cause):
            for diagnosis, plugins in listeners.items():
                group = self._groups[diagnosis]
                if group.representative is None:
                    pod = self._pods.get(next(iter(group.members)))
                    if pod is None or any(each.queueing_hint(pod, event) for each in plugins):
                        self._activate_one(group)

    def _template(self, pod: PodInfo, profile: Profile) -> bytes:
        """A value that is equal only for pods that are bound to get the same answer."""
        is_nominated = key_of(pod.pod) in self._memory.nominations
        if is_nominated or not profile.is_predictable or "resourceClaims" in pod.spec:
            return uid_of(pod.pod).encode()
        placing = [pod.spec.get(name) for name in _PLACING_FIELDS]
        return pod.shape.key + canonical([controller_of(pod.pod), placing])

    def _activate_one(self, group: UnschedulableGroup) -> None:
        if group.representative is None:
            group.representative = next(iter(group.members))
            self.activate(group.representative)

    def _leave_group(self, key: Key) -> None:
        if (diagnosis := self._diagnoses.pop(key, None)) is None:
            return
        group = self._groups[diagnosis]
        del group.members[key]
        if not group.members:
            del self._groups[diagnosis]
            for listeners in self._listeners.values():
                listeners.pop(diagnosis, None)
        elif group.representative == key:  # its answer has changed, so the next one's may too
            group.representative = None
            self._activate_one(group)

    def _listen(self, diagnosis: Diagnosis) -> None:
        for name in diagnosis.plugins:
            plugin = self._profiles[diagnosis.profile].plugins[name]
            for cause in plugin.events_to_register:
                self._listeners.setdefault(cause, {}).setdefault(diagnosis, []).append(plugin)
