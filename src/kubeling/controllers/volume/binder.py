"""Pairs each PersistentVolumeClaim with a PersistentVolume, and reclaims volumes afterwards.

A binding is two pointers, the volume's `claimRef` and the claim's `volumeName`, and no write covers
both. The volume's is written first, so that of two claims that want it, one fails with a conflict.
A crash, or a user, may leave either pointer alone. Whichever half is found, the other is completed
or the first undone.

This module says which claims and volumes a change wakes. `claims.py` plans a claim, and `phases.py`
a volume.

Upstream: `PersistentVolumeController`, in pkg/controller/volume/persistentvolume.
Differs: a pending claim is looked at when something changes, not every 15 seconds. A `hostPath`
volume is deleted by a pod on a node, not by the controller itself.
"""

from collections.abc import Hashable, Iterable, Iterator

from kubeling.client.identity import controller_identity
from kubeling.controllers.volume.claims import plan_claim
from kubeling.controllers.volume.phases import plan_volume
from kubeling.controllers.volume.recycler import volume_reclaimed_by
from kubeling.controllers.volume.storage import Storage, claims_of
from kubeling.machinery import resources as r
from kubeling.machinery.objects import Key, Object, key_of, name_of, text_at
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan
from kubeling.rules.volume_matching import by_claimant_or_class, claimant_of, free_volumes
from kubeling.rules.volumes import storage_class_of


class PersistentVolumeController(Controller[Key]):
    """A key with a namespace is a claim's, and one without is a volume's."""

    name = "persistentvolume-binder-controller"
    identity = controller_identity("persistent-volume-binder")
    event_source = "persistentvolume-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._storage = Storage(manager)
        self.watch(r.PERSISTENT_VOLUME_CLAIMS, self._around_claim)
        self.watch(r.PERSISTENT_VOLUMES, self._around_volume)
        self.watch(r.STORAGE_CLASSES, self._around_class)
        self.watch(r.PODS, self._around_pod)

    def plan(self, key: Key, now: float) -> Plan:
        if key[0] and (claim := self._storage.claims.get(key)):
            return Plan(plan_claim(claim, self._storage))
        if volume := self._storage.volumes.get(key):
            return plan_volume(volume, self._storage, now)
        return NOTHING_TO_DO

    def _around_claim(self, claim: Object) -> list[Key]:
        reserved = self._storage.volumes.find(by_claimant_or_class, key_of(claim))
        return [key_of(claim), *map(key_of, reserved)]

    def _around_volume(self, volume: Object) -> Iterator[Key]:
        claims = self._storage.claims
        yield key_of(volume)
        yield from map(key_of, claims.find(_by_request, key_of(volume)))
        if claimant := claimant_of(volume):
            yield claimant
        elif volume["status"]["phase"] == "Available":
            waiting = claims.find(_by_request, storage_class_of(volume))
            yield from (key_of(claim) for claim in waiting if free_volumes(claim, [volume]))

    def _around_class(self, class_: Object) -> list[Key]:
        """The claims of this class, and those of none, since it may be the default."""
        claims = self._storage.claims
        return [key_of(c) for name in (name_of(class_), "") for c in claims.find(_by_request, name)]

    def _around_pod(self, pod: Object) -> Iterator[Key]:
        if not self._storage.claims.all() and not self._storage.volumes.all():
            return
        if reclaimed := volume_reclaimed_by(pod):
            yield "", reclaimed
        for key in claims_of(pod):
            claim = self._storage.claims.get(key)
            if claim is None:
                yield from map(key_of, self._storage.volumes.find(by_claimant_or_class, key))
            elif claim["status"]["phase"] == "Pending":
                yield key


def _by_request(claim: Object) -> Iterable[Hashable]:
    """Indexes a claim by the key of the volume that it names, or else by its class."""
    volume = text_at(claim, "spec", "volumeName")
    return (("", volume) if volume else storage_class_of(claim),)
