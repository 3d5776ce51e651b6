"""VolumeRestrictions: keeps pods apart that cannot share a disk or a claim.

A `ReadWriteOncePod` claim may have one pod in the whole cluster, so while one uses it, every node
is rejected. A disk that pods name directly, such as an iSCSI target, may have two users on one node
only if both mount it read-only, and an EBS volume never.

Neither rejection is unresolvable, since preempting the present user frees the volume. For a claim
that helps only on the user's own node, as a dry run removes pods from one node at a time.

Upstream: `VolumeRestrictions`, in pkg/scheduler/framework/plugins/volumerestrictions.
Differs: the users of each disk and claim are a column of counts, so no pod's volumes are searched.
"""

from collections.abc import Iterable

from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import PodInfo, Rejection
from kubeling.scheduler.plugins.shared.volume_claims import VolumePlugin
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.view import TableView

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


class VolumeRestrictions(VolumePlugin):
    events_to_register = (Cause.POD_LEFT, Cause.NODE_REMOVED, PERSISTENT_VOLUME_CLAIMS)

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        if event.shapes:
            return bool(event.shapes[0].claims or event.shapes[0].disks)
        return super().queueing_hint(pod, event)

    def pre_filter(self, pod: PodInfo) -> None:
        list(self.claims(pod, ephemeral=False))  # raises if one is missing

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        for disk, shares in pod.shape.disks:
            for other_shares in (False,) if shares else (False, True):
                users = view.count(("disk", disk, other_shares))
                yield Rejection("node(s) had no available disk", users > 0, unresolvable=False)
        for claim in self.claims(pod, ephemeral=False):
            if "ReadWriteOncePod" in claim["spec"]["accessModes"]:
                tally = ("claim", pod.shape.namespace, name_of(claim))
                everywhere = view.count_anywhere(tally, self.nodes.present)
                yield Rejection(_IN_USE, everywhere > 0, unresolvable=False)
