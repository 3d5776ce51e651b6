"""No two pods on a node get the same host port."""

from collections.abc import Iterable

from kubeling.machinery.objects import Object
from kubeling.rules.host_ports import EVERY_ADDRESS
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.plugin import Applicant, Objection, Plugin
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.view import TableView

_TAKEN = "node(s) didn't have free ports for the requested pod ports"


class NodePorts(Plugin):
    wakes_on = (Cause.POD_LEFT,)

    def may_help(self, pod: Object, change: ClusterEvent) -> bool:
        return any(shape.ports for shape in change.shapes)

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        for protocol, number, address in pod.shape.ports:
            port = ("port", protocol, number)
            rivals = (
                [port] if address == EVERY_ADDRESS else [(*port, address), (*port, EVERY_ADDRESS)]
            )
            for rival in rivals:
                yield Objection(_TAKEN, view.count(rival) > 0, lasting=False)
