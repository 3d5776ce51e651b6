"""Plans a node, whose heartbeat may be overdue, or a zone, whose turn it may be to taint a node.

A node's plan sets its conditions and its `NoSchedule` taints at once. Its first `NoExecute` taint
is given only by its zone's plan, one node at a time, which is how evictions are paced.

Upstream: `monitorNodeHealth` and `doNoExecuteTaintingPass`, in pkg/controller/nodelifecycle.
Differs: each node has a timer for its deadline, where Kubernetes looks at all nodes every five
seconds.
"""

import math

from msgspec import Struct

from kubeling.client.identity import controller_identity
from kubeling.controllers.node_lifecycle import taints, zones
from kubeling.controllers.node_lifecycle.heartbeats import Heartbeat, gone_silent
from kubeling.machinery.conditions import (
    condition_holds,
    conditions_of,
    find_condition,
    set_condition,
)
from kubeling.machinery.identities import NODE_LEASE_NAMESPACE
from kubeling.machinery.objects import (
    Object,
    labels_of,
    name_of,
    namespace_of,
    with_metadata,
    with_status,
)
from kubeling.machinery.resources import LEASES, NODES, PODS
from kubeling.machinery.times import timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, Step, Update
from kubeling.rules.node_health import ready_condition
from kubeling.rules.pods import by_node, node_of

_LABELS_WITH_BETA_TWINS = ("kubernetes.io/os", "kubernetes.io/arch")
_NODE, _ZONE = "node", "zone"
_GATHERING_SECONDS = 1

_Item = tuple[str, str]
"""`_NODE` or `_ZONE`, and its name."""


class _Memory(Struct):
    heartbeats: dict[str, Heartbeat] = {}
    last_tainted: dict[str, float] = {}
    all_failed: bool = False


class NodeLifecycleController(Controller[_Item]):
    name = "node-lifecycle-controller"
    identity = controller_identity("node-controller")
    event_source = "node-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._memory = manager.remember(self.name, _Memory)
        self._nodes, self._leases = manager.informer(NODES), manager.informer(LEASES)
        self._pods = manager.informer(PODS)
        manager.before_start(self._start)

    async def _start(self) -> None:
        """Listens only once all nodes are listed. A zone must not be judged by half of them."""
        self._nodes.on_change(self._on_node)
        self._leases.on_change(self._on_lease)
        self._pods.on_change(self._on_pod)

    def plan(self, key: _Item, now: float) -> Plan:
        if key[0] == _ZONE:
            return self._plan_zone(key[1], now)
        node = self._nodes.get(("", key[1]))
        return self._plan_node(node, now) if node else NOTHING_TO_DO

    def _plan_node(self, node: Object, now: float) -> Plan:
        name, readiness = name_of(node), ready_condition(node).get("status")
        seconds_left = (
            self._memory.heartbeats[name].deadline(node) - self.manager.clock.time_awake()
        )
        if seconds_left <= 0 and (silent := gone_silent(node, now)) is not node:
            event = Event(node, "NodeNotReady", f"Node {name} status is now: NodeNotReady")
            update = Update(NODES, silent, "status")
            return Plan([update, event] if readiness == "True" else [update])
        wanted = _with_beta_labels(taints.with_no_schedule_taints(node, now))
        if self._memory.all_failed:
            wanted = taints.without_evicting_taint(wanted, now)
        elif readiness and taints.has_evicting_taint(node):  # only the first waits for its turn
            wanted = taints.with_evicting_taint(wanted, now)
        steps: list[Step] = [] if wanted is node else [Update(NODES, wanted)]
        if readiness == "Unknown":
            steps += (s for pod in self._pods.find(by_node, name) for s in _not_ready(pod, now))
        return Plan(steps, now + seconds_left if seconds_left > 0 else None)

    def _plan_zone(self, zone: str, now: float) -> Plan:
        pause = zones.pause_between_evictions(self._nodes, zone)
        if pause is None or not self._nodes.count(zones.by_zone_if_awaiting_taint, zone):
            return NOTHING_TO_DO
        if now < (turn := self._memory.last_tainted.get(zone, -math.inf) + pause):
            return Plan(recheck_at=turn)
        waiting = self._nodes.find(zones.by_zone_if_awaiting_taint, zone)
        first = min(waiting, key=lambda node: ready_condition(node).get("lastTransitionTime") or "")
        return Plan([Update(NODES, taints.with_evicting_taint(first, now))])

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        memory, awake = self._memory, self.manager.clock.time_awake()
        if new:
            last = memory.heartbeats.get(name_of(new)) or self._register(new, awake)
            memory.heartbeats[name_of(new)] = last.after_status(new, awake)
            if old and taints.awaits_evicting_taint(old) and taints.has_evicting_taint(new):
                memory.last_tainted[zones.zone_of(new)] = self.manager.clock.now()
        elif old:
            del memory.heartbeats[name_of(old)]
            self._tell(old, "RemovingNode", f"Removing Node {name_of(old)} from Controller")
        for node in filter(None, (old, new)):
            self.queue.add((_NODE, name_of(node)))
            self._wake_zone_of(node)
        if memory.all_failed != zones.all_have_failed(self._nodes):
            self._on_all_failing_or_not(awake)

    def _register(self, node: Object, awake: float) -> Heartbeat:
        self._tell(node, "RegisteredNode", f"Registered Node {name_of(node)} in Controller")
        lease = self._leases.get((NODE_LEASE_NAMESPACE, name_of(node)))
        return Heartbeat(awake).after_lease(lease, awake) if lease else Heartbeat(awake)

    def _on_all_failing_or_not(self, awake: float) -> None:
        """Once one node gets through again, the others have a whole grace period to follow."""
        memory = self._memory
        memory.all_failed = not memory.all_failed
        for name in sorted(memory.heartbeats):
            if not memory.all_failed:
                memory.heartbeats[name] = memory.heartbeats[name]._replace(at=awake)
            if (node := self._nodes.get(("", name))) and not condition_holds(node, "Ready"):
                self.queue.add((_NODE, name))
                self._wake_zone_of(node)

    def _wake_zone_of(self, node: Object) -> None:
        """Waits for a lull, so that nodes which fail together are judged together."""
        if self._nodes.count(zones.by_zone_if_awaiting_taint, zone := zones.zone_of(node)):
            self.queue.add_after_burst((_ZONE, zone), _GATHERING_SECONDS)

    def _on_lease(self, _: Object | None, lease: Object | None) -> None:
        """A renewal wakes nothing: the timer finds the later deadline when it rings."""
        if lease is None or namespace_of(lease) != NODE_LEASE_NAMESPACE:
            return
        name, awake = name_of(lease), self.manager.clock.time_awake()
        if before := self._memory.heartbeats.get(name):
            after = self._memory.heartbeats[name] = before.after_lease(lease, awake)
            if after.promised_seconds != before.promised_seconds:
                self.queue.add((_NODE, name))

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        """A pod that is bound to a silent node must be marked not ready too."""
        if new is None or (old and node_of(old)):
            return
        name = node_of(new)
        if name and ready_condition(self._nodes.get(("", name))).get("status") == "Unknown":
            self.queue.add((_NODE, name))

    def _tell(self, node: Object, reason: str, what: str) -> None:
        event = Event(node, reason, f"Node {name_of(node)} event: {what}")
        self.manager.recorder.record(self.source, event)


def _not_ready(pod: Object, now: float) -> list[Step]:
    ready = find_condition(conditions_of(pod), "Ready")
    if ready is None or ready["status"] == "False":
        return []
    conditions = set_condition(conditions_of(pod), ready | {"status": "False"}, timestamp(now))
    return [
        Update(PODS, with_status(pod, conditions=conditions), "status"),
        Event(pod, "NodeNotReady", "Node is not ready", warning=True),
    ]


def _with_beta_labels(node: Object) -> Object:
    labels = labels_of(node)
    twins = {f"beta.{key}": labels[key] for key in _LABELS_WITH_BETA_TWINS if key in labels}
    return node if twins.items() <= labels.items() else with_metadata(node, labels=labels | twins)
