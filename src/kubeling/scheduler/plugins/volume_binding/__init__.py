"""VolumeBinding: a pod goes where its volumes can be reached, or can be found or made.

A local disk exists on one node. If a claim were bound to it before the pod is scheduled, the pod
might not fit there. So a class with `WaitForFirstConsumer` leaves its claims unbound, and this
plugin chooses node and volumes together. A node passes if it reaches the volumes that are bound
already, and if each other claim finds a free volume there or can have one provisioned.

Binding takes a while, and the next pod must not be promised the same volume. So the choice is
reserved in memory at once, and the binding cycle writes it and waits until the claims are bound.

The plugin is here, and `pre_bind` holds the writes.

Upstream: `VolumeBinding`, in pkg/scheduler/framework/plugins/volumebinding.
Differs: upstream polls the claims while a pod waits, and here a change to one wakes the pod. There
is no score by storage capacity, which upstream has behind a feature gate.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kubeling.machinery import resources
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    dig,
    is_terminating,
    key_of,
    name_of,
    revision_of,
)
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.selectors import selector_from
from kubeling.reconcile.plan import Update
from kubeling.rules import volume_matching as matching
from kubeling.rules.volumes import requested_storage, storage_class_of
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import PluginError, PodInfo, Rejection, Unresolvable
from kubeling.scheduler.memory import Reservation
from kubeling.scheduler.plugins.node_affinity import selected_by
from kubeling.scheduler.plugins.shared.volume_claims import VolumePlugin, uses_claim
from kubeling.scheduler.plugins.volume_binding.pre_bind import Choice, next_step
from kubeling.scheduler.table.columns import Mask, Rows
from kubeling.scheduler.table.view import TableView

_OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
_NONE_FREE = "node(s) didn't find available persistent volumes to bind"
_NO_SPACE = "node(s) did not have enough free storage"
_VANISHED = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"


class _Options(NamedTuple):
    """What an unbound claim would get on each node."""

    claim: Object
    volumes: list[Object]
    best: Rows
    """For each node, the index of the volume that the claim would get there, or -1."""


class VolumeBinding(VolumePlugin):
    events_to_register = (
        *(resources.PERSISTENT_VOLUME_CLAIMS, resources.PERSISTENT_VOLUMES),
        *(resources.STORAGE_CLASSES, resources.CSI_DRIVERS, resources.CSI_STORAGE_CAPACITIES),
        *(Cause.NODE_LABELS, Cause.RESERVATION_ENDED),
    )
    gives_every_reason = True
    timeout_message = "binding volumes: context deadline exceeded"

    @property
    def pre_bind_timeout(self) -> float:
        return float(self.args.bind_timeout_seconds)

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        if event.cause is resources.PERSISTENT_VOLUMES:
            claimant = matching.claimant_of(event.new) if event.new else None
            return claimant is None or uses_claim(pod, claimant)
        return super().queueing_hint(pod, event)

    def claims_behind(self, event: ClusterEvent) -> Iterable[Key]:
        if event.cause is resources.PERSISTENT_VOLUMES:
            name = name_of(event.objects[0])
            choosers = [claim for claim, choice in self.reserved().items() if choice.volume == name]
            return [*choosers, *filter(None, map(matching.claimant_of, event.objects))]
        return super().claims_behind(event)

    def pre_filter(self, pod: PodInfo) -> None:
        for claim in self.claims(pod):
            subject = f'persistentvolumeclaim "{name_of(claim)}"'
            if claim["status"].get("phase") == "Lost":
                volume = claim["spec"].get("volumeName", "")
                raise Unresolvable(f'{subject} bound to non-existent persistentvolume "{volume}"')
            if is_terminating(claim):
                raise Unresolvable(f"{subject} is being deleted")
        for claim in self.claims(pod) if pod.shape.claims else ():
            is_delayed = matching.waits_for_consumer(self.class_of(claim))
            awaits_pod = is_delayed and "volumeName" not in claim["spec"]
            if not (awaits_pod or matching.is_fully_bound(claim)):
                raise Unresolvable("pod has unbound immediate PersistentVolumeClaims")

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        if not pod.shape.claims:
            return ()
        return pod.once((self, "rejections"), partial(self._rejections, pod))

    def reserve(self, pod: PodInfo, row: int) -> Reservation:
        reservation, node = {}, self.nodes.names[row]
        for claim, volumes, best in self._options(pod) if pod.shape.claims else ():
            volume = volumes[best[row]] if best[row] >= 0 else None
            name = name_of(volume) if volume else ""
            reservation[key_of(claim)] = Choice(node, name, revision_of(volume or claim))
        return reservation

    def pre_bind(self, pod: Object, node: str, reservation: Reservation) -> Sequence[Update] | None:
        try:
            steps = [next_step(key, choice, self.informers) for key, choice in reservation.items()]
        except PluginError as error:
            raise PluginError(f"binding volumes: {error}") from None
        if all(step is None for step in steps):
            return None
        return [update for step in steps for update in step or ()]

    def _rejections(self, pod: PodInfo) -> list[Rejection]:
        out_of_reach = vanished = none_free = no_space = np.zeros_like(self.nodes.present)
        for claim in filter(matching.is_fully_bound, self.claims(pod)):
            if (volume := self.volume_of(claim)) is None:
                vanished = ~out_of_reach
                break
            out_of_reach = out_of_reach | ~self._nodes_reaching(volume)
        options = self._options(pod)
        for node in filter(None, (self._selected_node(each.claim) for each in options)):
            none_free = none_free | ~self.nodes.named([node])
        for claim, _, best in options:
            to_provision = (best < 0) & ~none_free & ~no_space
            possible = self._provisionable(claim)
            none_free = none_free | (to_provision & ~possible)
            if (to_provision & possible).any():
                no_space = no_space | (to_provision & possible & ~self._with_capacity(claim))
        masks = out_of_reach, none_free, no_space, vanished
        return list(map(Rejection, (_OUT_OF_REACH, _NONE_FREE, _NO_SPACE, _VANISHED), masks))

    def _options(self, pod: PodInfo) -> list[_Options]:
        """The smallest claim chooses first, so that it takes no volume that a larger one needs."""

        def options() -> list[_Options]:
            claims = {name_of(c): c for c in self.claims(pod) if not matching.is_fully_bound(c)}
            found: list[_Options] = []
            for claim in sorted(claims.values(), key=self._choosing_order):
                found.append(self._choose(claim, found))
            return found

        return pod.once((self, "options"), options)

    def _choosing_order(self, claim: Object) -> int:
        return 0 if self._selected_node(claim) else requested_storage(claim).nanos

    def _choose(self, claim: Object, earlier: list[_Options]) -> _Options:
        """Finds, for each node, the first volume within its reach that no earlier claim took."""
        volumes = [] if self._selected_node(claim) else self._volumes_for(claim)
        best = np.full(len(self.nodes), -1, np.intp)
        wanting = self.nodes.present  # the nodes on which the claim has no volume yet
        indexes = [({name_of(v): i for i, v in enumerate(o.volumes)}, o.best) for o in earlier]
        for index, volume in enumerate(volumes):
            serves = wanting & self._nodes_reaching(volume)
            for theirs, their_best in indexes:
                serves &= their_best != theirs.get(name_of(volume), -2)
            best[serves] = index
            wanting = wanting & ~serves
            if not wanting.any():
                break
        return _Options(claim, volumes, best)

    def _volumes_for(self, claim: Object) -> list[Object]:
        """The volume that is set aside for the claim, or else the free ones, smallest first."""
        informer, reserved = self.informers[resources.PERSISTENT_VOLUMES], self.reserved()
        if (own := reserved.get(key_of(claim))) and (volume := informer.get(("", own.volume))):
            return [volume]
        kept = informer.find(matching.by_claimant_or_class, key_of(claim))
        kept = [each for each in kept if storage_class_of(each) == storage_class_of(claim)]
        if volume := matching.reserved_volume(claim, kept):
            return [volume]
        taken = {choice.volume for choice in reserved.values()}
        of_class = informer.find(matching.by_claimant_or_class, storage_class_of(claim))
        return matching.free_volumes(claim, (v for v in of_class if name_of(v) not in taken))

    def _selected_node(self, claim: Object) -> str:
        """The node on which the claim's volume is being provisioned already, if any."""
        own: Choice | None = self.reserved().get(key_of(claim))
        if own and not own.volume:
            return own.node
        return annotations_of(claim).get(matching.SELECTED_NODE, "")

    def _nodes_reaching(self, volume: Object) -> Mask:
        required = dig(volume, "spec", "nodeAffinity", "required")
        return self.nodes.present if required is None else selected_by(self.nodes, required)

    def _provisionable(self, claim: Object) -> Mask:
        storage_class = self.class_of(claim)
        if storage_class is None or storage_class["provisioner"] == matching.NO_PROVISIONER:
            return np.zeros_like(self.nodes.present)
        terms = list(map(_as_selector_term, storage_class.get("allowedTopologies", ())))
        if not terms:
            return self.nodes.present
        return selected_by(self.nodes, {"nodeSelectorTerms": terms})

    def _with_capacity(self, claim: Object) -> Mask:
        """The nodes that have room for the claim, if its driver tells how much room there is."""
        provisioner = dig(self.class_of(claim), "provisioner")
        driver = self.informers[resources.CSI_DRIVERS].get(("", provisioner))
        if not dig(driver, "spec", "storageCapacity"):
            return self.nodes.present
        enough = np.zeros_like(self.nodes.present)
        capacities = self.informers[resources.CSI_STORAGE_CAPACITIES]
        for each in capacities.find(_by_class, storage_class_of(claim)):
            largest = each.get("maximumVolumeSize", each.get("capacity"))
            if largest and parse_quantity(largest) >= requested_storage(claim):
                enough |= self.nodes.matching(selector_from(each.get("nodeTopology")))
        return enough


def _as_selector_term(topology: Object) -> Object:
    requirements = topology.get("matchLabelExpressions", ())
    return {"matchExpressions": [each | {"operator": "In"} for each in requirements]}


def _by_class(capacity: Object) -> Iterable[Hashable]:
    return (capacity["storageClassName"],)
