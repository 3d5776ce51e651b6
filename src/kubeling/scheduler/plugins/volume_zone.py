"""VolumeZone: holds a pod to the zones and regions that the labels of its volumes name.

A disk in zone a cannot be attached to a machine in zone b. Older provisioners say so with a label
on the PersistentVolume, in which `a__b` means either zone. Newer ones give the volume a node
affinity, which VolumeBinding checks.

These labels have a beta name and a current one. A volume with the beta name also fits a node that
has only the current one.

Upstream: `VolumeZone`, in pkg/scheduler/framework/plugins/volumezone.
Differs: each label of a volume is checked against all nodes at once.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from kubeling.machinery import resources
from kubeling.machinery.objects import labels_of
from kubeling.rules.volume_matching import waits_for_consumer
from kubeling.scheduler.cluster_events import Cause
from kubeling.scheduler.framework import PodInfo, Rejection, Unresolvable
from kubeling.scheduler.plugins.shared.volume_claims import VolumePlugin
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.view import TableView

_CURRENT_NAMES = {
    f"{prefix}/{name}": f"topology.kubernetes.io/{name}"
    for prefix in ("failure-domain.beta.kubernetes.io", "topology.kubernetes.io")
    for name in ("zone", "region")
}


class VolumeZone(VolumePlugin):
    events_to_register = (
        Cause.NODE_LABELS,
        resources.PERSISTENT_VOLUME_CLAIMS,
        resources.PERSISTENT_VOLUMES,
        resources.STORAGE_CLASSES,
    )

    def pre_filter(self, pod: PodInfo) -> None:
        list(self._zone_labels(pod))  # raises if a claim or its volume is missing

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        nodes = self.nodes
        for key, values in self._zone_labels(pod):
            own, current = (nodes.label(each).among(values) for each in (key, _CURRENT_NAMES[key]))
            # A node that has none of these labels is in a cluster of one zone.
            zoned = np.any([nodes.has_label(each) for each in _CURRENT_NAMES], axis=0)
            elsewhere = zoned & ~np.where(nodes.has_label(key), own, current)
            yield Rejection("node(s) had no available volume zone", elsewhere)

    def _zone_labels(self, pod: PodInfo) -> Iterator[tuple[str, list[str]]]:
        """Yields each zone or region label of the pod's volumes, with the values that it allows."""
        for claim in self.claims(pod, ephemeral=False):
            if volume := self.volume_of(claim):
                for key, listed in labels_of(volume).items():
                    if key in _CURRENT_NAMES and all(values := listed.split("__")):
                        yield key, values
            elif name := claim["spec"].get("volumeName"):
                raise Unresolvable(f'persistentvolume "{name}" not found')
            elif not waits_for_consumer(self.class_of(claim)):
                raise Unresolvable("PersistentVolume had no name")
