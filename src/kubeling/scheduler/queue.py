"""The pods without a node: those that are due for an attempt, and those that wait for a change.

Waiting pods of one template are woken through a scout. If it is refused as before, so would the
others be, and they sleep on. Otherwise the next one goes. So a change costs one attempt for each
template, and one for each pod that it helps.
"""

import heapq
from collections.abc import Callable, Hashable, Iterable
from itertools import count

from kubeling.client.informer import Informer
from kubeling.machinery.objects import Key, Object
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.memory import Unschedulable, WaitingGroup
from kubeling.scheduler.plugin import Plugin


class SchedulingQueue:
    def __init__(
        self,
        groups: dict[Unschedulable, WaitingGroup],
        pods: Informer,
        plugins_behind: Callable[[Unschedulable], Iterable[Plugin]],
        on_due: Callable[[], None],
    ) -> None:
        self._groups, self._pods = groups, pods
        self._plugins_behind, self._on_due = plugins_behind, on_due
        self._heap: list[tuple[int, str, int, Key]] = []
        self._due: dict[Key, int] = {}
        self._tickets = count()
        self._refusals = {key: why for why, group in groups.items() for key in group.members}
        self._listeners: dict[Hashable, dict[Unschedulable, list[Plugin]]] = {}
        for refusal in groups:
            self._listen(refusal)

    def push(self, key: Key) -> None:
        """The highest priority goes first, and then the oldest pod."""
        if key not in self._due and (pod := self._pods.get(key)):
            ticket = self._due[key] = next(self._tickets)
            priority, created = pod["spec"].get("priority", 0), pod["metadata"]["creationTimestamp"]
            heapq.heappush(self._heap, (-priority, created, ticket, key))
            self._on_due()

    def pop(self) -> Key | None:
        while self._heap:
            *_, ticket, key = heapq.heappop(self._heap)
            if self._due.get(key) == ticket:
                del self._due[key]
                return key
        return None

    def park(self, key: Key, refusal: Unschedulable) -> None:
        if self._refusals.get(key) != refusal:
            self._leave_group(key)
            if refusal not in self._groups:
                self._groups[refusal] = WaitingGroup()
                self._listen(refusal)
            self._groups[refusal].members[key] = None
            self._refusals[key] = refusal
        elif self._groups[refusal].scout == key:
            self._groups[refusal].scout = None

    def discard(self, key: Key) -> None:
        self._due.pop(key, None)
        self._leave_group(key)

    def wake(self, change: ClusterEvent) -> None:
        if change.cause is Cause.NODE_ADDED:
            for group in self._groups.values():
                self._send_scout(group)
        elif listeners := self._listeners.get(change.cause):
            for refusal, plugins in listeners.items():
                group = self._groups[refusal]
                if group.scout is None and self._is_helped(group, plugins, change):
                    self._send_scout(group)

    def _is_helped(self, group: WaitingGroup, plugins: list[Plugin], change: ClusterEvent) -> bool:
        pod: Object | None = self._pods.get(next(iter(group.members)))
        return pod is None or any(plugin.may_help(pod, change) for plugin in plugins)

    def _send_scout(self, group: WaitingGroup) -> None:
        if group.scout is None:
            group.scout = next(iter(group.members))
            self.push(group.scout)

    def _leave_group(self, key: Key) -> None:
        if (refusal := self._refusals.pop(key, None)) is None:
            return
        group = self._groups[refusal]
        del group.members[key]
        if not group.members:
            del self._groups[refusal]
            for listeners in self._listeners.values():
                listeners.pop(refusal, None)
        elif group.scout == key:
            group.scout = None
            self._send_scout(group)

    def _listen(self, refusal: Unschedulable) -> None:
        for plugin in self._plugins_behind(refusal):
            for cause in plugin.wakes_on:
                self._listeners.setdefault(cause, {}).setdefault(refusal, []).append(plugin)
