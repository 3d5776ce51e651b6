"""The writes for a pod that got no node: its status, and the deletions that make room for it.

This is where the "0/3 nodes are available" of `kubectl describe pod` is written. The engine only
notes what is wanted, so a pod that is rejected twice in quick succession may need only one write.

A victim first gets the DisruptionTarget condition, so that its Job can tell a preemption from a
crash. It is then deleted, without the eviction API, since a disruption budget cannot forbid a
preemption. Its UID is a precondition, as a StatefulSet may have reused the name by then.

Upstream: `handleSchedulingFailure`, in pkg/scheduler/schedule_one.go, and `prepareCandidate`, in
pkg/scheduler/framework/preemption.
"""

import contextlib
from collections.abc import Callable

from kubeling.client.identity import SCHEDULER
from kubeling.client.protocol import Client
from kubeling.machinery.conditions import conditions_of, set_condition
from kubeling.machinery.errors import ApiError, Conflict, NotFound
from kubeling.machinery.objects import Key, Object, is_terminating, key_of, uid_of, with_status
from kubeling.machinery.resources import PODS
from kubeling.machinery.times import timestamp
from kubeling.reconcile.events import Event, EventSource
from kubeling.reconcile.manager import Manager
from kubeling.rules.disruption import disrupted
from kubeling.rules.pods import node_of
from kubeling.scheduler.memory import Memory, ScheduledCondition
from kubeling.scheduler.pending import WorkQueues
from kubeling.scheduler.plugins.default_preemption import REASON

_LONGEST_MESSAGE = 1024
_MOST_CONFLICTS = 5


class Reporter:
    """Makes those writes. It calls `fail` with the pod and a message if a preemption fails."""

    def __init__(
        self,
        manager: Manager,
        client: Client,
        memory: Memory,
        work: WorkQueues,
        fail: Callable[[Object, str], None],
    ) -> None:
        self._manager, self._client, self._memory = manager, client, memory
        self._work, self._fail = work, fail
        self._pods = manager.informers[PODS]

    def report(self, pod: Object, reason: str, message: str) -> None:
        """Records a FailedScheduling event, and queues the pod's PodScheduled condition."""
        text = message
        if len(text) > _LONGEST_MESSAGE:
            text = f"{text[: _LONGEST_MESSAGE - 4]} ..."
        event = Event(pod, "FailedScheduling", text, warning=True, action="Scheduling")
        self._manager.recorder.record(EventSource(pod["spec"]["schedulerName"], SCHEDULER), event)
        self._memory.conditions[key_of(pod)] = ScheduledCondition(reason, message)
        self._work.status.add(key_of(pod))

    async def write_status(self, key: Key) -> None:
        """Writes the pod's condition and nomination. After a failure, the queue tries again."""
        pod = self._pods.get(key)
        condition = self._memory.conditions.get(key)
        if pod and not node_of(pod):
            nomination = self._memory.nominations.get(key)
            wanted = with_status(pod, nominatedNodeName=nomination.node if nomination else None)
            if condition:
                wanted = _unscheduled(wanted, condition, timestamp(self._manager.clock.now()))
            if wanted["status"] != pod["status"]:
                await self._client.update(PODS, wanted, "status")
        if self._memory.conditions.get(key) is condition:  # else a newer one came during the write
            self._memory.conditions.pop(key, None)

    async def make_room(self, key: Key) -> None:
        """Carries out what the `postFilter` plugins have decided for this pod."""
        preemption = self._memory.preemptions.pop(key, None)
        pod = self._pods.get(key)
        if preemption is None or pod is None:
            return
        try:
            for update in preemption.updates:
                with contextlib.suppress(Conflict, NotFound):
                    await self._client.update(update.resource, update.obj, update.subresource)
            for victim, uid in preemption.victims:
                with contextlib.suppress(NotFound):
                    await self._evict(victim, uid, pod, preemption.node)
        except ApiError as error:
            self._fail(pod, f"preemption: {error}")

    async def _evict(self, key: Key, uid: str, preemptor: Object, node: str) -> None:
        scheduler = preemptor["spec"]["schedulerName"]
        victim = self._pods.get(key)
        message = f"{scheduler}: preempting to accommodate a higher priority pod"
        for attempt in range(1, _MOST_CONFLICTS + 1):
            if not victim or uid_of(victim) != uid or is_terminating(victim):
                return
            try:
                marked = disrupted(victim, REASON, message, timestamp(self._manager.clock.now()))
                await self._client.update(PODS, marked, "status")
                await self._client.delete(PODS, key_of(victim), {"preconditions": {"uid": uid}})
            except Conflict:
                if attempt == _MOST_CONFLICTS:
                    raise
                victim = await self._client.get(PODS, key)
            else:
                why = f"Preempted by pod {uid_of(preemptor)} on node {node}"
                event = Event(victim, "Preempted", why, action="Preempting", related=preemptor)
                self._manager.recorder.record(EventSource(scheduler, SCHEDULER), event)
                return


def _unscheduled(pod: Object, why: ScheduledCondition, now: str) -> Object:
    condition: Object = {"type": "PodScheduled", "status": "False", "lastProbeTime": None}
    condition |= why._asdict() | {"observedGeneration": pod["metadata"]["generation"]}
    return with_status(pod, conditions=set_condition(conditions_of(pod), condition, now))
