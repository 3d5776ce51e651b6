"""Binds pending pods, and tries those that fit nowhere again when the cluster makes room."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from kubeling.client.events import Event, Source
from kubeling.client.runner import Runner
from kubeling.model.conditions import conditions_of, set_condition
from kubeling.model.objects import (
    Key,
    Object,
    dig,
    is_terminating,
    key_of,
    uid_of,
    with_status,
)
from kubeling.model.pods import is_finished, node_of
from kubeling.model.resources import BINDING, NODES, PODS
from kubeling.model.times import timestamp

if TYPE_CHECKING:
    from kubeling.scheduler.nodes import Nodes

_NAME = "default-scheduler"
_NODE_FACTS = (("metadata", "labels"), ("spec",), ("status", "allocatable"))


def _pending(pod: Object) -> Iterable[Hashable]:
    spec = pod["spec"]
    ours = spec["schedulerName"] == _NAME and "schedulingGates" not in spec
    return (True,) if ours and not node_of(pod) and not is_terminating(pod) else ()


class Scheduler:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._client = runner.client.named("kube-scheduler")
        self._queue = runner.queue("scheduler", self._schedule, workers=64)
        self._table: Nodes | None = None
        self._assumed: dict[str, tuple[Object, str]] = {}
        self._refused: dict[Key, None] = runner.remember("scheduler/refused", dict)
        self._pods, self._nodes = runner.informer(PODS), runner.informer(NODES)
        runner.before_start(self._listen)

    async def _listen(self) -> None:
        # What is there at the start is no news, and must not unsettle a fork's refused pods.
        refused = dict(self._refused)
        self._nodes.on_change(self._on_node_change)
        self._pods.on_change(self._on_pod_change)
        self._refused.update(refused)

    async def _schedule(self, key: Key) -> None:
        # NumPy takes longer to import than a cluster takes to start, so it waits for a first pod.
        from kubeling.scheduler.placement import Unschedulable, choose_node
        from kubeling.scheduler.plugins import default_plugins

        pod = self._pods.get(key)
        if pod is None or not _pending(pod) or uid_of(pod) in self._assumed:
            return
        try:
            node = choose_node(pod, self._current_table(), default_plugins(), self._runner.random)
        except Unschedulable as refusal:
            await self._refuse(pod, str(refusal))
        else:
            await self._bind(pod, node)

    async def _bind(self, pod: Object, node: str) -> None:
        """The pod counts against its node at once, so the next need not wait for this write."""
        self._assumed[uid_of(pod)] = pod, node
        self._current_table().place(pod, node)
        namespace, name = key_of(pod)
        meta = {"namespace": namespace, "name": name, "uid": uid_of(pod)}
        binding = BINDING.type_meta | {"metadata": meta, "target": {"kind": "Node", "name": node}}
        try:
            await self._client.create(PODS, binding, "binding")
        except Exception:
            if uid_of(pod) in self._assumed:
                self._release(pod)
            raise
        message = f"Successfully assigned {namespace}/{name} to {node}"
        self._runner.recorder.record(Source(_NAME), Event(pod, "Scheduled", message))

    async def _refuse(self, pod: Object, message: str) -> None:
        self._refused[key_of(pod)] = None
        event = Event(pod, "FailedScheduling", message, warning=True)
        self._runner.recorder.record(Source(_NAME), event)
        condition = {
            "type": "PodScheduled",
            "status": "False",
            "reason": "Unschedulable",
            "message": message,
            "observedGeneration": pod["metadata"]["generation"],
            "lastProbeTime": None,
        }
        before = list(conditions_of(pod))
        after = set_condition(before, condition, timestamp(self._runner.clock.now()))
        if after != before:
            await self._client.update(PODS, with_status(pod, conditions=after), "status")

    def _current_table(self) -> "Nodes":
        from kubeling.scheduler.nodes import Nodes

        if self._table is None:
            self._table = Nodes(list(self._nodes.all()))
            bound = [(pod, node_of(pod)) for pod in self._pods.all() if not is_finished(pod)]
            for pod, node in (*bound, *self._assumed.values()):
                self._table.place(pod, node)
        return self._table

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        if new and _pending(new):
            if not old or old["spec"] is not new["spec"]:
                self._queue.add(key_of(new))
            return
        pod = new or old or {}
        self._refused.pop(key_of(pod), None)
        if new is None or is_finished(new):
            if old and (new is None or not is_finished(old)):
                self._release(old)
        elif node_of(new) and (not old or old["spec"] is not new["spec"]):
            self._assumed.pop(uid_of(new), None)
            if self._table is not None:
                self._table.place(new, node_of(new))

    def _on_node_change(self, old: Object | None, new: Object | None) -> None:
        if not old or not new or any(dig(old, *path) != dig(new, *path) for path in _NODE_FACTS):
            self._table = None
            self._retry_refused()

    def _release(self, pod: Object) -> None:
        held_room = self._assumed.pop(uid_of(pod), None) or node_of(pod)
        if self._table is not None:
            self._table.remove(pod)
        if held_room:
            self._retry_refused()

    def _retry_refused(self) -> None:
        for key in self._refused:
            self._queue.add(key)
        self._refused.clear()
