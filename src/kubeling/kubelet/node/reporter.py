"""Registers nodes, and keeps showing that they are alive.

A dead node cannot say that it is dead, so a live one must keep saying that it is alive. A Node is
large and has many watchers, so the heartbeat goes to a small Lease, every ten seconds. The Node's
status is written only when it changes, and after every thirty heartbeats.

For simulated nodes, heartbeats could be most of the cluster's work: 5,000 nodes would write 500 a
second, and a day of virtual time 8,640 for each node. So they are thinned out. The Lease then says
for how long it holds, and a node that is told to fail first shortens it again.

Upstream: `syncNodeStatus`, in pkg/kubelet/kubelet_node_status.go, and the lease controller, in
staging/src/k8s.io/component-helpers/apimachinery/lease.
Differs: at most 20 heartbeats a second are sent for all nodes together, and in virtual time one for
each node at the end of a jump.
"""

import contextlib
import math
from collections.abc import Mapping
from zlib import crc32

from msgspec.structs import replace

from kubeling.clock import VirtualClock
from kubeling.kubelet.node import status
from kubeling.kubelet.node.status import Machine, MachineFindings
from kubeling.kubelet.shared.clients import client_of, event_source_of
from kubeling.machinery.errors import AlreadyExists, NotFound
from kubeling.machinery.identities import NODE_LEASE_NAMESPACE
from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.resources import LEASES, NODES
from kubeling.machinery.times import micro_timestamp, parse_timestamp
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
    def __init__(self, manager: Manager, machines: Mapping[str, Machine]) -> None:
        self._manager = manager
        self.machines = machines
        self._offsets = {name: index // _MOST_BEATS_A_SECOND for index, name in enumerate(machines)}
        # Only Kubeling's lifecycle controller knows that a long Lease excuses rare heartbeats.
        self._may_thin_out = manager.runs("node-lifecycle-controller")
        self._queue = manager.queue("node-heartbeats", self._heartbeat, workers=64)
        self._registered: set[str] = manager.remember("kubelet/registered", set)
        self._findings: dict[str, MachineFindings] = manager.remember("kubelet/findings", dict)
        self._failing: set[str] = manager.remember("kubelet/failing", set)
        self.failed = failed_nodes(manager)
        self._nodes = manager.informer(NODES)
        self._nodes.on_change(self._on_node)
        for name in machines:
            self._queue.add(name)

    def add(self, name: str) -> None:
        """Begins the heartbeats of a machine that has been adopted."""
        # By its address, and not by the order of adoption, which differs in a fork.
        self._offsets[name] = crc32(self.machines[name].address.encode())
        self._queue.add(name)

    def remove(self, name: str, *, node_remains: bool) -> None:
        """Ends the heartbeats of a machine that is gone. A Node that remains is then found dead."""
        self._offsets.pop(name, None)
        self._registered.discard(name)
        self.resume(name)
        if node_remains:
            self._failing.add(name)

    def keep_deleted(self, name: str) -> None:
        """Has the machine count as registered, so that its Node does not come back."""
        self._registered.add(name)

    def publish(self, name: str, findings: MachineFindings) -> None:
        """Takes what housekeeping has found, and has the Node's status show it."""
        if self._findings.get(name) != findings:
            self._findings[name] = findings
            self._queue.add(name)

    def fail(self, name: str) -> None:
        """Ends the node's heartbeats, after a last one that gives its Lease the usual length."""
        if name not in self.failed:
            self.failed.add(name)
            self._failing.add(name)
            self._queue.add(name)

    def resume(self, name: str) -> None:
        self.failed.discard(name)
        self._failing.discard(name)
        self._queue.add(name)

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        """If somebody else overwrites our status, it is written again within ten seconds."""
        if not new or name_of(new) not in self.machines or (old and old["status"] is new["status"]):
            return
        if name_of(new) not in self.failed and self._is_outdated(new):
            clock = self._manager.clock
            clock.set_timer(self._queue.name, name_of(new), self._next_beat(0, _HEARTBEAT_SECONDS))

    async def _heartbeat(self, name: str) -> float | None:
        clock, node = self._manager.clock, self._nodes.get(("", name))
        machine = self.machines.get(name)
        if machine is None or name in self.failed:
            if node and name in self._failing:
                await self._renew(node, _LEASE_SECONDS)
            self._failing.discard(name)
            return None
        is_new = name not in self._registered
        if node and not is_new and clock.now() < self._horizon() and not self._is_outdated(node):
            return self._horizon()
        if node is None and is_new and not machine.is_adopted:
            with contextlib.suppress(AlreadyExists):
                node = await self._register(machine)
        self._registered.add(name)  # as in Kubernetes, a deleted node stays away until a restart
        if node is not None:
            try:
                if self._is_outdated(node) or self._is_report_due(node):
                    await self._report(node)
            finally:
                await self._renew(node, self._lease_seconds())
        return max(self._next_beat(self._offsets.get(name, 0), self._period), self._horizon())

    async def _register(self, machine: Machine) -> Object:
        """If a Node that came since the last start has its pod range, it is given another."""
        if self._nodes.count(_by_pod_range, machine.pod_cidr):
            machine = replace(machine, pod_cidr="")
        fresh = status.new_node(machine, self._found(machine.name), self._manager.clock.now())
        # A node group may have labels that a kubelet is not allowed to give itself.
        client = self._manager.client if machine.labels else client_of(self._manager, machine.name)
        return await client.create(NODES, fresh)

    @property
    def _period(self) -> int:
        """The seconds between two heartbeats of one node."""
        round_seconds = math.ceil(len(self.machines) / _MOST_BEATS_A_SECOND)
        return max(_HEARTBEAT_SECONDS, round_seconds if self._may_thin_out else 0)

    def _next_beat(self, offset: int, period: int) -> float:
        """The next time that lies `offset` seconds into a period, so that nodes take turns."""
        now = self._manager.clock.now()
        return now - (now - offset) % period + period

    def _horizon(self) -> float:
        """Where the virtual clock is jumping to. Nobody could see a heartbeat before that time."""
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

    def _is_report_due(self, node: Object) -> bool:
        last = ready_condition(node).get("lastHeartbeatTime")
        longest_silence = _BEATS_A_REPORT * self._period
        return not last or self._manager.clock.now() - parse_timestamp(last) >= longest_silence

    async def _report(self, node: Object) -> None:
        name, now = name_of(node), self._manager.clock.now()
        findings = self._found(name)
        report = status.reported(node, self.machines[name], findings, now)
        await client_of(self._manager, name).update(NODES, report, "status")
        for event in status.condition_events(node, findings):
            self._manager.recorder.record(event_source_of(name), event)

    async def _renew(self, node: Object, seconds: int) -> None:
        name, now = name_of(node), self._manager.clock.now()
        spec = {"renewTime": micro_timestamp(now), "leaseDurationSeconds": seconds}
        client = client_of(self._manager, name)
        sparse = {SPARSE_HEARTBEATS: "true" if seconds > _LEASE_SECONDS else None}
        try:
            patch = {"metadata": {"annotations": sparse}, "spec": spec}
            await client.patch(LEASES, (NODE_LEASE_NAMESPACE, name), patch)
        except NotFound:
            meta: Object = {"name": name, "namespace": NODE_LEASE_NAMESPACE}
            meta["ownerReferences"] = [status.owner_reference(node)]
            if seconds > _LEASE_SECONDS:
                meta["annotations"] = sparse
            lease = {"metadata": meta, "spec": spec | {"holderIdentity": name}}
            await client.create(LEASES, lease)


def _by_pod_range(node: Object) -> list[str]:
    return list(node["spec"].get("podCIDRs", ()))
