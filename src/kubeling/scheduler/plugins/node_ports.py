"""NodePorts: no two pods on a node get the same host port.

Only one pod on a node can have `hostPort: 80`, so three replicas that ask for it need three nodes.
The table counts the users of each protocol and port, both in all and by `hostIP`. Two pods may
share a port on different addresses, but 0.0.0.0 stands for every address, and so conflicts with any
other.

Upstream: `NodePorts`, in pkg/scheduler/framework/plugins/nodeports.
Differs: each port is a column of counts over the nodes, where upstream keeps a set of ports for
each node.
"""

from collections.abc import Iterable

from kubeling.machinery.objects import Object
from kubeling.rules.host_ports import EVERY_ADDRESS
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import Plugin, PodInfo, Rejection
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.tallies import Tally
from kubeling.scheduler.table.view import TableView

_TAKEN = "node(s) didn't have free ports for the requested pod ports"


class NodePorts(Plugin):
    events_to_register = (Cause.POD_LEFT,)

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        return any(shape.ports for shape in event.shapes)

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        for protocol, number, address in pod.shape.ports:
            port = ("port", protocol, number)
            if address == EVERY_ADDRESS:
                conflicts: list[Tally] = [port]
            else:
                conflicts = [(*port, address), (*port, EVERY_ADDRESS)]
            for conflict in conflicts:
                yield Rejection(_TAKEN, view.count(conflict) > 0, unresolvable=False)
