"""When each node was last heard from, by a renewed Lease or a new status.

The times are our own, since a node's clock may be wrong: its timestamps are only compared with
their last value. They leave out the time for which we were not running (`Clock.time_awake`), or a
laptop would wake up to find all of its nodes silent.

Upstream: `nodeHealthData` and `tryUpdateNodeHealth`, in pkg/controller/nodelifecycle.
"""

from typing import NamedTuple

from kubeling.machinery.conditions import conditions_of, find_condition, set_condition
from kubeling.machinery.objects import Object, annotations_of, count_at, text_at, with_status
from kubeling.machinery.times import timestamp
from kubeling.rules.node_health import SPARSE_HEARTBEATS, ready_condition

_GRACE_SECONDS, _STARTUP_GRACE_SECONDS = 50, 60
_REPORTED_BY_KUBELET = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure")
_STOPPED = {"reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}
_NEVER = {"reason": "NodeStatusNeverUpdated", "message": "Kubelet never posted node status."}


class Heartbeat(NamedTuple):
    """A node's last sign of life."""

    at: float
    renewal: str = ""
    """The `renewTime` of the Lease."""
    report: str = ""
    """The `lastHeartbeatTime` of the Ready condition."""
    promised_seconds: int = 0
    """For how long a simulated node has said that it need not renew."""

    def after_lease(self, lease: Object, now: float) -> "Heartbeat":
        renewal = text_at(lease, "spec", "renewTime")
        is_sparse = SPARSE_HEARTBEATS in annotations_of(lease)
        promised = count_at(lease, "spec", "leaseDurationSeconds") if is_sparse else 0
        at = self.at if renewal == self.renewal else now
        return self._replace(at=at, renewal=renewal, promised_seconds=promised)

    def after_status(self, node: Object, now: float) -> "Heartbeat":
        report = ready_condition(node).get("lastHeartbeatTime") or ""
        is_news = report != self.report and ready_condition(node).get("status") != "Unknown"
        return self._replace(at=now, report=report) if is_news else self

    def deadline(self, node: Object) -> float:
        """When the node counts as silent, unless it is heard from before."""
        grace = _GRACE_SECONDS if ready_condition(node) else _STARTUP_GRACE_SECONDS
        return self.at + max(grace, self.promised_seconds)


def gone_silent(node: Object, now: float) -> Object:
    """The node with its kubelet's conditions set to Unknown, or itself if they are already."""
    conditions = before = list(conditions_of(node))
    never = _NEVER | {"lastHeartbeatTime": node["metadata"]["creationTimestamp"]}
    for type_ in _REPORTED_BY_KUBELET:
        last = find_condition(conditions, type_)
        if last is None or last["status"] != "Unknown":
            unknown = (last | _STOPPED if last else never) | {"type": type_, "status": "Unknown"}
            conditions = set_condition(conditions, unknown, timestamp(now))
    return node if conditions is before else with_status(node, conditions=conditions)
