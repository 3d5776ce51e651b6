"""The writes for a pod that got no node: its status, and the evictions that make room for it."""

import contextlib
from collections.abc import Callable

from kubeling.client.identity import SCHEDULER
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
from kubeling.scheduler.plugins.default_preemption import REASON

_LONGEST_MESSAGE = 1024
_MOST_CONFLICTS = 5


class Reporter:
    def __init__(
        self, manager: Manager, memory: Memory, give_up: Callable[[Object, str], None]
    ) -> None:
        self._manager, self._memory, self._give_up = manager, memory, give_up
        self._client = manager.client.acting_as(SCHEDULER)
        self._pods = manager.informers[PODS]

    def complain(self, pod: Object, message: str) -> None:
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE - 4]} ..."
        event = Event(pod, "FailedScheduling", message, warning=True, may_combine=False)
        self._manager.recorder.record(EventSource(pod["spec"]["schedulerName"]), event)

    async def write_status(self, key: Key) -> None:
        """If the write fails, the report stays for the queue's next try."""
        reports, pod = self._memory.reports, self._pods.get(key)
        report = reports.get(key)
        if pod and not node_of(pod):
            nomination = self._memory.nominations.get(key)
            wanted = with_status(pod, nominatedNodeName=nomination.node if nomination else None)
            if report:
                wanted = _unscheduled(wanted, report, timestamp(self._manager.clock.now()))
            if wanted["status"] != pod["status"]:
                await self._client.update(PODS, wanted, "status")
        if reports.get(key) is report:
            reports.pop(key, None)

    async def make_room(self, key: Key) -> None:
        remedy, pod = self._memory.remedies.pop(key, None), self._pods.get(key)
        if remedy is None or pod is None:
            return
        try:
            for update in remedy.updates:
                with contextlib.suppress(Conflict, NotFound):
                    await self._client.update(update.resource, update.obj, update.subresource)
            for victim, uid in remedy.victims:
                with contextlib.suppress(NotFound):
                    await self._evict(victim, uid, pod, remedy.node)
        except ApiError as error:
            self._give_up(pod, f"preemption: {error}")

    async def _evict(self, key: Key, uid: str, preemptor: Object, node: str) -> None:
        scheduler, victim = preemptor["spec"]["schedulerName"], self._pods.get(key)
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
                self._manager.recorder.record(
                    EventSource(scheduler), Event(victim, "Preempted", why)
                )
                return


def _unscheduled(pod: Object, report: ScheduledCondition, now: str) -> Object:
    condition: Object = {"type": "PodScheduled", "status": "False", "lastProbeTime": None}
    condition |= report._asdict() | {"observedGeneration": pod["metadata"]["generation"]}
    return with_status(pod, conditions=set_condition(conditions_of(pod), condition, now))
