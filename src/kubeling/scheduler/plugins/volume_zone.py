"""Holds a pod to the zones and regions that the labels of its volumes name."""

from collections.abc import Iterable, Iterator

import numpy as np

from kubeling.machinery.objects import labels_of
from kubeling.machinery.resources import (
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    STORAGE_CLASSES,
)
from kubeling.rules.volume_matching import waits_for_consumer
from kubeling.scheduler.changes import Cause
from kubeling.scheduler.plugin import Applicant, Objection, Rejected
from kubeling.scheduler.plugins.volume_claims import VolumePlugin
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.view import TableView

_CURRENT_NAMES = {
    f"{prefix}/{name}": f"topology.kubernetes.io/{name}"
    for prefix in ("failure-domain.beta.kubernetes.io", "topology.kubernetes.io")
    for name in ("zone", "region")
}


class VolumeZone(VolumePlugin):
    wakes_on = (Cause.NODE_LABELS, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES)

    def pre_filter(self, pod: Applicant) -> None:
        list(self._demands(pod))

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        nodes = self.nodes
        for key, values in self._demands(pod):
            own, current = (nodes.label(each).among(values) for each in (key, _CURRENT_NAMES[key]))
            # A node that has none of these labels is in a cluster of one zone.
            zoned = np.any([nodes.has_label(each) for each in _CURRENT_NAMES], axis=0)
            elsewhere = zoned & ~np.where(nodes.has_label(key), own, current)
            yield Objection("node(s) had no available volume zone", elsewhere)

    def _demands(self, pod: Applicant) -> Iterator[tuple[str, list[str]]]:
        for claim in self.claims(pod, ephemeral=False):
            if volume := self.volume_of(claim):
                for key, listed in labels_of(volume).items():
                    if key in _CURRENT_NAMES and all(values := listed.split("__")):
                        yield key, values
            elif name := claim["spec"].get("volumeName"):
                raise Rejected(f'persistentvolume "{name}" not found')
            elif not waits_for_consumer(self.class_of(claim)):
                raise Rejected("PersistentVolume had no name")
