"""Keeps pods apart that cannot share a disk, or a ReadWriteOncePod claim."""

from collections.abc import Iterable

from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.plugin import Applicant, Objection
from kubeling.scheduler.plugins.volume_claims import VolumePlugin
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.view import TableView

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


class VolumeRestrictions(VolumePlugin):
    wakes_on = (Cause.POD_LEFT, Cause.NODE_REMOVED, PERSISTENT_VOLUME_CLAIMS)

    def may_help(self, pod: Object, change: ClusterEvent) -> bool:
        if change.shapes:
            return bool(change.shapes[0].claims or change.shapes[0].disks)
        return super().may_help(pod, change)

    def pre_filter(self, pod: Applicant) -> None:
        list(self.claims(pod, ephemeral=False))

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        for disk, shares in pod.shape.disks:
            for other_shares in (False,) if shares else (False, True):
                users = view.count(("disk", disk, other_shares))
                yield Objection("node(s) had no available disk", users > 0, lasting=False)
        for claim in self.claims(pod, ephemeral=False):
            if "ReadWriteOncePod" in claim["spec"]["accessModes"]:
                mark = ("claim", pod.shape.namespace, name_of(claim))
                everywhere = view.count_anywhere(mark, self.nodes.present)
                yield Objection(_IN_USE, everywhere > 0, lasting=False)
