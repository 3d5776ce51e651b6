"""NodeVolumeLimits: a node can attach only as many volumes of a CSI driver as its CSINode says.

A cloud machine may have slots for 25 disks. A pod that needs a 26th would be placed there and never
start. The filter counts the distinct volumes of the node's pods, and adds those that the new pod
brings. A claim that has no volume yet counts as one.

A volume stays attached for a while after its last pod has gone, and holds its slot. So the node's
VolumeAttachments count too.

Upstream: `CSILimits`, in pkg/scheduler/framework/plugins/nodevolumelimits.
Differs: in-tree volumes, such as `awsElasticBlockStore`, are not translated to their CSI drivers,
and do not count.
"""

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
from kubeling.rules.attachments import Disk
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import PodInfo, Rejection, node_by_node
from kubeling.scheduler.plugins.shared.volume_claims import VolumePlugin
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.shapes import CLAIMS
from kubeling.scheduler.table.view import TableView

_UNLIMITED = 2**40

_Attached = tuple[str, Hashable]
"""A driver, and what tells one of its volumes from another."""


class NodeVolumeLimits(VolumePlugin):
    events_to_register = (
        *(Cause.POD_LEFT, Cause.POD_PLACED),
        *(CSI_NODES, VOLUME_ATTACHMENTS, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES),
    )

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        return all(shape.claims for shape in event.shapes)

    def observe(self, event: ClusterEvent) -> None:
        if event.cause in (CSI_NODES, VOLUME_ATTACHMENTS):
            for obj in event.objects:
                self.table.touch(obj["spec"].get("nodeName", name_of(obj)))

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        if not (wanted := set(filter(None, map(self._volume_behind, self.claims(pod))))):
            return ()
        # Volumes are counted one by one only where there could be too many, were all distinct.
        near_limit = np.zeros_like(among)
        for driver, count in Counter(driver for driver, _ in wanted).items():
            room = self.table.track_each((self, driver), partial(self._least_room, driver))
            near_limit |= view.count(CLAIMS) + count > room
        reasons = partial(self._excess, wanted, view)
        return node_by_node(near_limit & among, reasons, unresolvable=False)

    def _excess(self, wanted: set[_Attached], view: TableView, row: int) -> list[str]:
        present, node = set(self._attached(view, row)), self.nodes.names[row]
        counts = Counter(driver for driver, _ in present | wanted)
        over = any(counts[driver] > self._limit(driver, node) for driver, _ in wanted - present)
        return ["node(s) exceed max volume count"] if over else []

    def _attached(self, view: TableView, row: int) -> Iterator[_Attached]:
        claims = self.informers[PERSISTENT_VOLUME_CLAIMS]
        for shape in (placed.shape for placed in view.pods(row)):
            for name in shape.claims:
                claim = claims.get((shape.namespace, name))
                if claim and (attached := self._volume_behind(claim)):
                    yield attached
        for attachment in self.informers[VOLUME_ATTACHMENTS].find(_by_node, self.nodes.names[row]):
            name = text_at(attachment, "spec", "source", "persistentVolumeName")
            if disk := Disk.of(self.informers[PERSISTENT_VOLUMES].get(("", name))):
                yield attachment["spec"]["attacher"], disk.handle

    def _volume_behind(self, claim: Object) -> _Attached | None:
        """The CSI volume that a claim has or will get, if any."""
        if volume := self.volume_of(claim):
            return Disk.of(volume)
        storage_class = self.class_of(claim)
        return (storage_class["provisioner"], key_of(claim)) if storage_class else None

    def _least_room(self, driver: str, row: int) -> int:
        node, attachments = self.nodes.names[row], self.informers[VOLUME_ATTACHMENTS]
        return self._limit(driver, node) - attachments.count(_by_node, node)

    def _limit(self, driver: str, node: str) -> int:
        csi_node = self.informers[CSI_NODES].get(("", node))
        drivers = dig(csi_node, "spec", "drivers", default=())
        own = next((each for each in drivers if each["name"] == driver), None)
        limit: int = dig(own, "allocatable", "count", default=_UNLIMITED)
        return limit


def _by_node(attachment: Object) -> Iterable[Hashable]:
    return (attachment["spec"]["nodeName"],)
