"""A node can attach only as many volumes of a CSI driver as its CSINode says."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import partial

import numpy as np

from kubeling.machinery.objects import Object, dig, key_of, name_of, text_at
from kubeling.machinery.resources import (
    CSI_NODES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    VOLUME_ATTACHMENTS,
)
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.plugin import Applicant, Objection, node_by_node
from kubeling.scheduler.plugins.volume_claims import VolumePlugin
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.shapes import CLAIMS
from kubeling.scheduler.table.view import TableView

_UNLIMITED = 2**40

_Attached = tuple[str, Hashable]
"""A driver, and what tells one of its volumes from another."""


class NodeVolumeLimits(VolumePlugin):
    wakes_on = (
        *(Cause.POD_LEFT, Cause.POD_PLACED),
        *(CSI_NODES, VOLUME_ATTACHMENTS, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES),
    )

    def may_help(self, pod: Object, change: ClusterEvent) -> bool:
        return all(shape.claims for shape in change.shapes)

    def observe(self, change: ClusterEvent) -> None:
        for obj in change.objects if change.cause in (CSI_NODES, VOLUME_ATTACHMENTS) else ():
            self.table.touch(obj["spec"].get("nodeName", name_of(obj)))

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        if not (wanted := set(filter(None, map(self._behind, self.claims(pod))))):
            return ()
        # Volumes are counted one by one only where there could be too many, were all distinct.
        suspects = np.zeros_like(among)
        for driver, count in Counter(driver for driver, _ in wanted).items():
            room = self.table.track_each((self, driver), partial(self._least_room, driver))
            suspects |= view.count(CLAIMS) + count > room
        return node_by_node(suspects & among, partial(self._excess, wanted, view), lasting=False)

    def _excess(self, wanted: set[_Attached], view: TableView, row: int) -> list[str]:
        present, node = set(self._attached(view, row)), self.nodes.names[row]
        counts = Counter(driver for driver, _ in present | wanted)
        over = any(counts[driver] > self._limit(driver, node) for driver, _ in wanted - present)
        return ["node(s) exceed max volume count"] if over else []

    def _attached(self, view: TableView, row: int) -> Iterator[_Attached]:
        informers = self.world.informers
        for shape in (resident.shape for resident in view.residents(row)):
            for name in shape.claims:
                claim = informers[PERSISTENT_VOLUME_CLAIMS].get((shape.namespace, name))
                if attached := claim and self._behind(claim):
                    yield attached
        # A volume may stay attached for a while after its last pod has gone.
        for attachment in informers[VOLUME_ATTACHMENTS].find(_by_node, self.nodes.names[row]):
            name = text_at(attachment, "spec", "source", "persistentVolumeName")
            if source := dig(informers[PERSISTENT_VOLUMES].get(("", name)), "spec", "csi"):
                yield attachment["spec"]["attacher"], source["volumeHandle"]

    def _behind(self, claim: Object) -> _Attached | None:
        if volume := self.volume_of(claim):
            source = volume["spec"].get("csi")
            return (source["driver"], source["volumeHandle"]) if source else None
        storage_class = self.class_of(claim)
        return (storage_class["provisioner"], key_of(claim)) if storage_class else None

    def _least_room(self, driver: str, row: int) -> int:
        node, attachments = self.nodes.names[row], self.world.informers[VOLUME_ATTACHMENTS]
        return self._limit(driver, node) - attachments.count(_by_node, node)

    def _limit(self, driver: str, node: str) -> int:
        drivers = dig(
            self.world.informers[CSI_NODES].get(("", node)), "spec", "drivers", default=()
        )
        own = next((each for each in drivers if each["name"] == driver), None)
        limit: int = dig(own, "allocatable", "count", default=_UNLIMITED)
        return limit


def _by_node(attachment: Object) -> Iterable[Hashable]:
    return (attachment["spec"]["nodeName"],)
