"""A pod goes where its volumes can be reached. A claim that waited for it is bound there."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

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
from kubeling.machinery.resources import (
    CSI_DRIVERS,
    CSI_STORAGE_CAPACITIES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    STORAGE_CLASSES,
)
from kubeling.machinery.selectors import selector_from
from kubeling.reconcile.plan import Update
from kubeling.rules import volume_matching as matching
from kubeling.rules.volumes import requested_storage, storage_class_of
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.memory import Reservation
from kubeling.scheduler.plugin import Applicant, Objection, PluginError, Rejected
from kubeling.scheduler.plugins.node_affinity import selected_by
from kubeling.scheduler.plugins.volume_choices import Choice, next_step
from kubeling.scheduler.plugins.volume_claims import VolumePlugin, uses_claim
from kubeling.scheduler.table.columns import Mask, Rows
from kubeling.scheduler.table.view import TableView

_OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
_NONE_FREE = "node(s) didn't find available persistent volumes to bind"
_NO_SPACE = "node(s) did not have enough free storage"
_VANISHED = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"


class _Options(NamedTuple):
    claim: Object
    volumes: list[Object]
    best: Rows
    """For each node, the index of the volume that the claim would get there, or -1."""


class VolumeBinding(VolumePlugin):
    wakes_on = (
        *(PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES),
        *(CSI_DRIVERS, CSI_STORAGE_CAPACITIES, Cause.NODE_LABELS, Cause.RESERVATION_ENDED),
    )
    gives_every_reason = True
    impatience = "binding volumes: context deadline exceeded"

    @property
    def patience(self) -> float:
        return float(self.args.bind_timeout_seconds)

    def may_help(self, pod: Object, change: ClusterEvent) -> bool:
        if change.cause is PERSISTENT_VOLUMES:
            claimant = matching.claimant_of(change.new) if change.new else None
            return claimant is None or uses_claim(pod, claimant)
        return super().may_help(pod, change)

    def claims_behind(self, change: ClusterEvent) -> Iterable[Key]:
        if change.cause is PERSISTENT_VOLUMES:
            name = name_of(change.objects[0])
            choosers = [claim for claim, choice in self.reserved().items() if choice.volume == name]
            return [*choosers, *filter(None, map(matching.claimant_of, change.objects))]
        return super().claims_behind(change)

    def pre_filter(self, pod: Applicant) -> None:
        claims = []
        for claim in self.claims(pod):
            subject = f'persistentvolumeclaim "{name_of(claim)}"'
            if claim["status"].get("phase") == "Lost":
                volume = claim["spec"].get("volumeName", "")
                raise Rejected(f'{subject} bound to non-existent persistentvolume "{volume}"')
            if is_terminating(claim):
                raise Rejected(f"{subject} is being deleted")
            claims.append(claim)
        for claim in claims:
            is_ours = "volumeName" not in claim["spec"] and matching.waits_for_consumer(
                self.class_of(claim)
            )
            if not (is_ours or matching.is_fully_bound(claim)):
                raise Rejected("pod has unbound immediate PersistentVolumeClaims")

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        return (
            pod.once((self, "objections"), partial(self._objections, pod))
            if pod.shape.claims
            else ()
        )

    def reserve(self, pod: Applicant, row: int) -> Reservation:
        reservation, node = {}, self.nodes.names[row]
        for claim, volumes, best in self._options(pod) if pod.shape.claims else ():
            volume = volumes[best[row]] if best[row] >= 0 else None
            name = name_of(volume) if volume else ""
            reservation[key_of(claim)] = Choice(node, name, revision_of(volume or claim))
        return reservation

    def pre_bind(self, pod: Object, node: str, reservation: Reservation) -> Sequence[Update] | None:
        try:
            steps = [
                next_step(key, choice, self.world.informers) for key, choice in reservation.items()
            ]
        except PluginError as fault:
            raise PluginError(f"binding volumes: {fault}") from None
        if all(step is None for step in steps):
            return None
        return [update for step in steps for update in step or ()]

    def _objections(self, pod: Applicant) -> list[Objection]:
        nowhere = np.zeros_like(self.nodes.present)
        out_of_reach, vanished, none_free, no_space = nowhere, nowhere, nowhere, nowhere
        for claim in filter(matching.is_fully_bound, self.claims(pod)):
            if (volume := self.volume_of(claim)) is None:
                vanished = ~out_of_reach
                break
            out_of_reach = out_of_reach | ~self._reach(volume)
        options = self._options(pod)
        for node in filter(None, (self._selected_node(each.claim) for each in options)):
            none_free = none_free | ~self.nodes.named([node])
        for claim, _, best in options:
            to_provision = (best < 0) & ~none_free & ~no_space
            possible = self._provisionable(claim)
            none_free = none_free | (to_provision & ~possible)
            if (to_provision & possible).any():
                no_space = no_space | (to_provision & possible & ~self._spacious(claim))
        masks = out_of_reach, none_free, no_space, vanished
        return list(map(Objection, (_OUT_OF_REACH, _NONE_FREE, _NO_SPACE, _VANISHED), masks))

    def _options(self, pod: Applicant) -> list[_Options]:
        """The smallest claim chooses first, so that it takes no volume that a larger one needs."""

        def options() -> list[_Options]:
            claims = {name_of(c): c for c in self.claims(pod) if not matching.is_fully_bound(c)}
            found: list[_Options] = []
            for claim in sorted(claims.values(), key=self._turn):
                found.append(self._choose(claim, found))
            return found

        return pod.once((self, "options"), options)

    def _turn(self, claim: Object) -> int:
        return 0 if self._selected_node(claim) else requested_storage(claim).nanos

    def _choose(self, claim: Object, earlier: list[_Options]) -> _Options:
        volumes = [] if self._selected_node(claim) else self._volumes_for(claim)
        best, wanting = np.full(len(self.nodes), -1, np.intp), self.nodes.present
        indexes = [({name_of(v): i for i, v in enumerate(o.volumes)}, o.best) for o in earlier]
        for index, volume in enumerate(volumes):
            serves = wanting & self._reach(volume)
            for theirs, their_best in indexes:
                serves &= their_best != theirs.get(name_of(volume), -2)
            best[serves], wanting = index, wanting & ~serves
            if not wanting.any():
                break
        return _Options(claim, volumes, best)

    def _volumes_for(self, claim: Object) -> list[Object]:
        informer, reserved = self.world.informers[PERSISTENT_VOLUMES], self.reserved()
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
        own: Choice | None = self.reserved().get(key_of(claim))
        if own and not own.volume:
            return own.node
        return annotations_of(claim).get(matching.SELECTED_NODE, "")

    def _reach(self, volume: Object) -> Mask:
        required = dig(volume, "spec", "nodeAffinity", "required")
        return self.nodes.present if required is None else selected_by(self.nodes, required)

    def _provisionable(self, claim: Object) -> Mask:
        storage_class = self.class_of(claim)
        if storage_class is None or storage_class["provisioner"] == matching.NO_PROVISIONER:
            return np.zeros_like(self.nodes.present)
        terms = [
            {
                "matchExpressions": [
                    each | {"operator": "In"} for each in term.get("matchLabelExpressions", ())
                ]
            }
            for term in storage_class.get("allowedTopologies", ())
        ]
        return (
            selected_by(self.nodes, {"nodeSelectorTerms": terms}) if terms else self.nodes.present
        )

    def _spacious(self, claim: Object) -> Mask:
        """The nodes that have room for the claim, if its driver tells how much room there is."""
        informers = self.world.informers
        driver = informers[CSI_DRIVERS].get(("", dig(self.class_of(claim), "provisioner")))
        if not dig(driver, "spec", "storageCapacity"):
            return self.nodes.present
        spacious = np.zeros_like(self.nodes.present)
        for each in informers[CSI_STORAGE_CAPACITIES].find(_by_class, storage_class_of(claim)):
            largest = each.get("maximumVolumeSize", each.get("capacity"))
            if largest and parse_quantity(largest) >= requested_storage(claim):
                spacious |= self.nodes.matching(selector_from(each.get("nodeTopology")))
        return spacious


def _by_class(capacity: Object) -> Iterable[Hashable]:
    return (capacity["storageClassName"],)
