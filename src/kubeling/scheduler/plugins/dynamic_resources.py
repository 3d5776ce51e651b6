"""Dynamic resource allocation: a pod goes where its claims have devices, or can get them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kubeling.machinery.objects import (
    EMPTY,
    Object,
    canonical,
    controller_of,
    dig,
    finalizers_of,
    is_terminating,
    key_of,
    name_of,
    namespace_of,
    uid_of,
    with_metadata,
    with_status,
)
from kubeling.machinery.resources import DEVICE_CLASSES, RESOURCE_CLAIMS, RESOURCE_SLICES
from kubeling.reconcile.plan import Update
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.memory import Reservation
from kubeling.scheduler.plugin import Applicant, Objection, Plugin, PluginError, Rejected
from kubeling.scheduler.plugins.device_allocation import (
    Allocator,
    TooHard,
    alternatives,
    requests_of,
)
from kubeling.scheduler.plugins.device_pools import DeviceId, by_node, pools_for
from kubeling.scheduler.plugins.node_affinity import selected_by
from kubeling.scheduler.table.columns import Column, Mask
from kubeling.scheduler.table.view import TableView

_FINALIZER = "resource.kubernetes.io/delete-protection"
_MOST_CONSUMERS = 256
_STEPS_A_SECOND = 2000
_FITS, _LACKS, _TOO_HARD, _FAULTY = range(4)


@dataclass
class _Progress:
    """How far one attempt has come."""

    began: bool = False
    has_claims: bool = False
    stranded: dict[str, Object] = field(default_factory=dict)
    """The claims whose devices keep the pod off a node."""


class DynamicResources(Plugin):
    wakes_on = (
        *(RESOURCE_CLAIMS, RESOURCE_SLICES, DEVICE_CLASSES),
        *(Cause.NODE_LABELS, Cause.RESERVATION_ENDED),
    )

    def may_help(self, pod: Object, change: ClusterEvent) -> bool:
        if change.cause is not RESOURCE_CLAIMS:
            return True
        claim = change.objects[0]
        is_own = namespace_of(claim) == namespace_of(pod) and name_of(claim) in dict(_names(pod))
        return is_own or bool(_allocation(change.old) and not _allocation(change.new))

    def observe(self, change: ClusterEvent) -> None:
        slices = change.objects if change.cause is RESOURCE_SLICES else []
        for pool in (pool for claim in change.objects for pool in _by_pool(claim)):
            slices += self.world.informers[RESOURCE_SLICES].find(_by_own_pool, pool)
        for each in slices:
            self.table.touch(each["spec"].get("nodeName", ""))

    def admits(self, pod: Applicant) -> bool:
        try:
            self._claims(pod)
        except Rejected:
            return False
        return True

    def pre_filter(self, pod: Applicant) -> None:
        progress = self._progress(pod)
        progress.began = True
        for claim, allocation in self._claims(pod):
            consumers = _consumers(claim)
            if len(consumers) >= _MOST_CONSUMERS and uid_of(pod.pod) not in consumers:
                raise Rejected("resourceclaim in use")
            for request in () if allocation else requests_of(claim):
                for names, spec in alternatives(request):
                    if not self._class_named(spec["deviceClassName"]):
                        missing = f"device class {spec['deviceClassName']} does not exist"
                        raise Rejected(f"request {names[-1]}: {missing}")
        progress.has_claims = bool(self._claims(pod))

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        if "resourceClaims" not in pod.spec:
            return
        for claim, allocation in self._claims(pod):
            if selector := allocation.get("nodeSelector"):
                out_of_reach = among & ~selected_by(self.nodes, selector)
                if out_of_reach.any():
                    self._progress(pod).stranded[name_of(claim)] = claim
                    among = among & ~out_of_reach
                    yield Objection("resourceclaim not available on the node", out_of_reach)
        if wanting := [claim for claim, allocation in self._claims(pod) if not allocation]:
            outcomes = pod.once((self, "outcomes"), partial(self._outcomes, wanting))
            for row in np.flatnonzero(among & (outcomes == _FAULTY))[:1].tolist():
                try:
                    self._allocate(wanting, row, self.reserved())
                except PluginError as fault:
                    raise PluginError(f'running "{self.name}" filter plugin: {fault}') from None
            yield Objection("timed out trying to allocate devices", outcomes == _TOO_HARD)
            yield Objection("cannot allocate all claims", outcomes != _FITS)

    def post_filter(self, pod: Applicant) -> tuple[str, Sequence[Update]]:
        """A claim that nobody else uses gives up devices that the pod cannot get at."""
        progress = self._progress(pod)
        if not progress.began:
            raise Rejected("not found")  # Kubernetes' words when an earlier plugin rejects a pod
        if not progress.has_claims:
            return "no new claims to deallocate", ()
        for claim in progress.stranded.values():
            if _allocation(claim) and _consumers(claim) in ([], [uid_of(pod.pod)]):
                freed = with_status(claim, allocation=None, reservedFor=None, devices=None)
                update = Update(RESOURCE_CLAIMS, freed, "status")
                return "deallocation of ResourceClaim completed", [update]
        return "still not schedulable", ()

    def reserve(self, pod: Applicant, row: int) -> Reservation:
        if not (claims := self._claims(pod)):
            return {}
        wanting = [claim for claim, allocation in claims if not allocation]
        fresh = self._allocate(wanting, row, self.reserved()) or []
        allocations = [*claims, *zip(wanting, fresh, strict=True)]
        return {key_of(claim): (uid_of(claim), allocation) for claim, allocation in allocations}

    def pre_bind(self, pod: Object, node: str, reservation: Reservation) -> Sequence[Update] | None:
        updates = []
        for key, (uid, allocation) in reservation.items():
            claim = self.world.informers[RESOURCE_CLAIMS].get(key)
            if claim is None or uid_of(claim) != uid or is_terminating(claim):
                raise PluginError(f"claim {'/'.join(key)} got deleted in the meantime")
            if list(_held(_allocation(claim) or allocation)) != list(_held(allocation)):
                raise PluginError(f"claim {'/'.join(key)} got allocated elsewhere in the meantime")
            if not _allocation(claim) and _FINALIZER not in finalizers_of(claim):
                guarded = with_metadata(claim, finalizers=[*finalizers_of(claim), _FINALIZER])
                updates.append(Update(RESOURCE_CLAIMS, guarded))
            elif uid_of(pod) not in _consumers(claim):
                consumer = {"resource": "pods", "name": name_of(pod), "uid": uid_of(pod)}
                consumers = [*dig(claim, "status", "reservedFor", default=()), consumer]
                status = {"allocation": _allocation(claim) or allocation, "reservedFor": consumers}
                updates.append(Update(RESOURCE_CLAIMS, with_status(claim, **status), "status"))
        return updates or None

    def _claims(self, pod: Applicant) -> list[tuple[Object, Object]]:
        """Each with its allocation, which may be one that is on its way for another pod."""
        if "resourceClaims" not in pod.spec:
            return []
        return pod.once((self, "claims"), lambda: list(self._find_claims(pod.pod)))

    def _find_claims(self, pod: Object) -> Iterator[tuple[Object, Object]]:
        reserved = self.reserved()
        for name, must_own in dict(_names(pod)).items():
            claim = self.world.informers[RESOURCE_CLAIMS].get((namespace_of(pod), name))
            if claim is None or is_terminating(claim):
                raise Rejected(f'could not find ResourceClaim "{namespace_of(pod)}/{name}"')
            if must_own and (controller_of(claim) or EMPTY).get("uid") != uid_of(pod):
                raise Rejected(f"ResourceClaim {name} was not created for this pod")
            yield claim, _allocation(claim) or reserved.get(key_of(claim), ("", EMPTY))[1]

    def _progress(self, pod: Applicant) -> _Progress:
        return pod.once(self, _Progress)

    def _outcomes(self, claims: list[Object]) -> Column:
        reserved = self.reserved()

        def outcome(row: int) -> int:
            try:
                fits = self.nodes.present[row] and self._allocate(claims, row, reserved) is not None
            except TooHard:
                return _TOO_HARD
            except PluginError:
                return _FAULTY
            return _FITS if fits else _LACKS

        informers = self.world.informers
        if informers[RESOURCE_SLICES].count(by_node, ""):  # any node may take what another wants
            return np.fromiter(map(outcome, range(len(self.nodes))), np.int64)
        demands = canonical([claim["spec"] for claim in claims])
        classes = canonical(sorted(informers[DEVICE_CLASSES].all(), key=name_of))
        return self.table.track_each((self, demands, classes), outcome)

    def _allocate(
        self, claims: list[Object], row: int, reserved: Reservation
    ) -> list[Object] | None:
        informers = self.world.informers
        pools = pools_for(self.nodes.at(row), informers[RESOURCE_SLICES])
        allocations = [allocation for _, allocation in reserved.values()]
        for pool in pools:
            allocations += map(_allocation, informers[RESOURCE_CLAIMS].find(_by_pool, pool[:2]))
        taken = {device for allocation in allocations for device in _held(allocation)}
        steps = int(self.args.filter_timeout * _STEPS_A_SECOND)
        return Allocator(pools, taken, self._class_named, steps).allocate(claims)

    def _class_named(self, name: str) -> Object:
        return self.world.informers[DEVICE_CLASSES].get(("", name)) or EMPTY


def _names(pod: Object) -> Iterator[tuple[str, bool]]:
    """Of its claims, and whether each is made from a template. One yet to be made has none."""
    made = {each["name"]: each for each in pod["status"].get("resourceClaimStatuses", ())}
    for entry in pod["spec"].get("resourceClaims", ()):
        if "resourceClaimName" in entry:
            yield entry["resourceClaimName"], False
        elif entry["name"] not in made:
            yield "", True
        elif name := made[entry["name"]].get("resourceClaimName"):
            yield name, True


def _allocation(claim: Object | None) -> Object:
    allocation: Object = dig(claim, "status", "allocation", default=EMPTY)
    return allocation


def _consumers(claim: Object) -> list[str]:
    return [each["uid"] for each in dig(claim, "status", "reservedFor", default=())]


def _held(allocation: Object) -> Iterator[DeviceId]:
    for result in dig(allocation, "devices", "results", default=()):
        if not result.get("adminAccess"):
            yield result["driver"], result["pool"], result["device"]


def _by_pool(claim: Object) -> Iterable[Hashable]:
    return list(dict.fromkeys(device[:2] for device in _held(_allocation(claim))))


def _by_own_pool(resource_slice: Object) -> Iterable[Hashable]:
    return [(resource_slice["spec"]["driver"], resource_slice["spec"]["pool"]["name"])]
