"""Registers nodes, and keeps showing that they are alive.

Heartbeats of simulated nodes are thinned out where they would be most of the work: in a crowd, and
in virtual time. The Lease then says how long it holds, and a node that fails takes that back.
"""

import contextlib
from collections.abc import Mapping, Sequence

from kubeling.client.protocol import Client
from kubeling.clock import VirtualClock
from kubeling.kubelet.node import status
from kubeling.kubelet.node.status import Machine, MachineFindings
from kubeling.machinery.errors import AlreadyExists, NotFound
from kubeling.machinery.identities import NODE_LEASE_NAMESPACE
from kubeling.machinery.objects import Object, name_of, uid_of
from kubeling.machinery.resources import LEASES, NODES
from kubeling.machinery.times import micro_timestamp, parse_timestamp
from kubeling.reconcile.events import EventSource
from kubeling.reconcile.manager import Manager
from kubeling.rules.node_health import SPARSE_HEARTBEATS, ready_condition

_HEARTBEAT_SECONDS, _LEASE_SECONDS, _LONGEST_LEASE = 10, 40, 2**31 - 1
_BEATS_A_REPORT = 30
_MOST_BEATS_A_SECOND = 20
_NOTHING_FOUND = MachineFindings()


def failed_nodes(manager: Manager) -> set[str]:
    """The nodes that are cut off from the cluster, on purpose."""
    return manager.remember("kubelet/failed", set)


class NodeReporter:
    def __init__(self, manager: Manager, client: Client, machines: Mapping[str, Machine]) -> None:
        self._manager = manager
        self._client = client
        self.machines = machines
        self._turns = {name: index // _MOST_BEATS_A_SECOND for index, name in enumerate(machines)}
        # Kubernetes' own controller would take a node that beats rarely for dead.
        self._may_thin_out = manager.runs("node-lifecycle-controller")
        crowd = max(self._turns.values(), default=0) + 1 if self._may_thin_out else 0
        self._period = max(_HEARTBEAT_SECONDS, crowd)
        self._queue = manager.queue("node-heartbeats", self._beat, workers=64)
        self._registered: set[str] = manager.remember("kubelet/registered", set)
        self._findings: dict[str, MachineFindings] = manager.remember("kubelet/findings", dict)
        self._failing: set[str] = manager.remember("kubelet/failing", set)
        self.failed = failed_nodes(manager)
        self._nodes = manager.informer(NODES)
        self._nodes.on_change(self._on_node)
        for name in machines:
            self._queue.add(name)

    def publish(self, name: str, pressures: frozenset[str], images: Sequence[Object]) -> None:
        if self._findings.get(name) != (findings := MachineFindings(pressures, images)):
            self._findings[name] = findings
            self._queue.add(name)

    def fail(self, name: str) -> None:
        if name not in self.failed:
            self.failed.add(name)
            self._failing.add(name)
            self._queue.add(name)

    def resume(self, name: str) -> None:
        self.failed.discard(name)
        self._failing.discard(name)
        self._queue.add(name)

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        """What somebody else writes over our status lasts for one usual heartbeat at most."""
        if not new or name_of(new) not in self.machines or (old and old["status"] is new["status"]):
            return
        if name_of(new) not in self.failed and self._is_outdated(new):
            clock = self._manager.clock
            clock.set_timer(self._queue.name, name_of(new), self._next_beat(0, _HEARTBEAT_SECONDS))

    async def _beat(self, name: str) -> float | None:
        clock, node = self._manager.clock, self._nodes.get(("", name))
        if name in self.failed:
            if node and name in self._failing:
                await self._renew(node, _LEASE_SECONDS)
            self._failing.discard(name)
            return None
        if node and clock.now() < self._horizon() and not self._is_outdated(node):
            return self._horizon()
        if node is None and name not in self._registered:
            fresh = status.new_node(self.machines[name], self._found(name), clock.now())
            with contextlib.suppress(AlreadyExists):
                node = await self._client.create(NODES, fresh)
        self._registered.add(name)  # as in Kubernetes, a deleted node stays away until a restart
        if node is not None:
            try:
                if self._is_outdated(node) or self._owes_report(node):
                    await self._report(node)
            finally:
                await self._renew(node, self._lease_seconds())
        return max(self._next_beat(self._turns[name], self._period), self._horizon())

    def _next_beat(self, turn: int, period: int) -> float:
        now = self._manager.clock.now()
        return now - (now - turn) % period + period

    def _horizon(self) -> float:
        """No heartbeat before this time could be seen by anybody."""
        clock = self._manager.clock
        return clock.destination if isinstance(clock, VirtualClock) and self._may_thin_out else 0

    def _lease_seconds(self) -> int:
        if self._may_thin_out and isinstance(self._manager.clock, VirtualClock):
            return _LONGEST_LEASE
        return _LEASE_SECONDS * self._period // _HEARTBEAT_SECONDS

    def _found(self, name: str) -> MachineFindings:
        return self._findings.get(name, _NOTHING_FOUND)

    def _is_outdated(self, node: Object) -> bool:
        name = name_of(node)
        return status.is_outdated(node, self.machines[name], self._found(name))

    def _owes_report(self, node: Object) -> bool:
        last = ready_condition(node).get("lastHeartbeatTime")
        longest_silence = _BEATS_A_REPORT * self._period
        return not last or self._manager.clock.now() - parse_timestamp(last) >= longest_silence

    async def _report(self, node: Object) -> None:
        name, now = name_of(node), self._manager.clock.now()
        findings = self._found(name)
        report = status.reported(node, self.machines[name], findings, now)
        await self._client.update(NODES, report, "status")
        for event in status.announcements(node, findings):
            self._manager.recorder.record(EventSource("kubelet", name), event)

    async def _renew(self, node: Object, seconds: int) -> None:
        name, now = name_of(node), self._manager.clock.now()
        spec = {"renewTime": micro_timestamp(now), "leaseDurationSeconds": seconds}
        sparse = {SPARSE_HEARTBEATS: "true" if seconds > _LEASE_SECONDS else None}
        try:
            patch = {"metadata": {"annotations": sparse}, "spec": spec}
            await self._client.patch(LEASES, (NODE_LEASE_NAMESPACE, name), patch)
        except NotFound:
            owner = NODES.type_meta | {"name": name, "uid": uid_of(node)}
            meta: Object = {
                "name": name,
                "namespace": NODE_LEASE_NAMESPACE,
                "ownerReferences": [owner],
            }
            meta |= {"annotations": sparse} if seconds > _LEASE_SECONDS else {}
            lease = {"metadata": meta, "spec": spec | {"holderIdentity": name}}
            await self._client.create(LEASES, lease)
