"""DynamicResources: a pod goes where its ResourceClaims have devices, or can get them.

A claim asks for "one GPU with 40 GB", and drivers list their devices in ResourceSlices. The
scheduler matches the two. A claim that is allocated holds the pod to the nodes that reach its
devices. For the others, the filter searches each node's free devices. The binding cycle then writes
the allocation into the claim, and adds the pod to its `reservedFor`.

Until that write shows, the devices are reserved in memory, so that the next pod cannot get them
too. A claim may also have been allocated where its pod no longer fits. If nobody else uses it,
`post_filter` frees it for another try.

The plugin is here. `pools` reads the slices, and `allocator` searches them.

Upstream: `DynamicResources`, in pkg/scheduler/framework/plugins/dynamicresources.
Differs: `filterTimeout` bounds the steps of the search, at 2,000 for each second, so that the
answer is the same on every machine.
"""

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
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import Plugin, PluginError, PodInfo, Rejection, Unresolvable
from kubeling.scheduler.memory import Reservation
from kubeling.scheduler.plugins.dynamic_resources import allocator
from kubeling.scheduler.plugins.dynamic_resources.pools import DeviceId, by_node, pools_for
from kubeling.scheduler.plugins.node_affinity import selected_by
from kubeling.scheduler.table.columns import Column, Mask
from kubeling.scheduler.table.view import TableView

_FINALIZER = "resource.kubernetes.io/delete-protection"
_MOST_CONSUMERS = 256
_STEPS_A_SECOND = 2000
_FITS, _LACKS, _TIMED_OUT, _ERROR = range(4)


@dataclass
class _Progress:
    """How far the plugin got in one scheduling cycle, which `post_filter` needs to know."""

    began: bool = False
    has_claims: bool = False
    stranded: dict[str, Object] = field(default_factory=dict)
    """The claims whose devices keep the pod off a node."""


class DynamicResources(Plugin):
    events_to_register = (
        *(RESOURCE_CLAIMS, RESOURCE_SLICES, DEVICE_CLASSES),
        *(Cause.NODE_LABELS, Cause.RESERVATION_ENDED),
    )

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        if event.cause is not RESOURCE_CLAIMS:
            return True
        claim = event.objects[0]
        if namespace_of(claim) == namespace_of(pod) and name_of(claim) in dict(_claim_names(pod)):
            return True
        return bool(_allocation(event.old) and not _allocation(event.new))  # devices were freed

    def observe(self, event: ClusterEvent) -> None:
        slices = event.objects if event.cause is RESOURCE_SLICES else []
        for pool in (pool for claim in event.objects for pool in _by_pool(claim)):
            slices += self.informers[RESOURCE_SLICES].find(_by_own_pool, pool)
        for each in slices:
            self.table.touch(each["spec"].get("nodeName", ""))

    def pre_enqueue(self, pod: PodInfo) -> bool:
        try:
            self._claims(pod)
        except Unresolvable:
            return False
        return True

    def pre_filter(self, pod: PodInfo) -> None:
        progress = self._progress(pod)
        progress.began = True
        for claim, allocation in self._claims(pod):
            consumers = _consumers(claim)
            if len(consumers) >= _MOST_CONSUMERS and uid_of(pod.pod) not in consumers:
                raise Unresolvable("resourceclaim in use")
            for request in () if allocation else allocator.requests_of(claim):
                for names, spec in allocator.alternatives(request):
                    if not self._class_named(spec["deviceClassName"]):
                        missing = f"device class {spec['deviceClassName']} does not exist"
                        raise Unresolvable(f"request {names[-1]}: {missing}")
        progress.has_claims = bool(self._claims(pod))

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        if "resourceClaims" not in pod.spec:
            return
        for claim, allocation in self._claims(pod):
            if selector := allocation.get("nodeSelector"):
                out_of_reach = among & ~selected_by(self.nodes, selector)
                if out_of_reach.any():
                    self._progress(pod).stranded[name_of(claim)] = claim
                    among = among & ~out_of_reach
                    yield Rejection("resourceclaim not available on the node", out_of_reach)
        if unallocated := [claim for claim, allocation in self._claims(pod) if not allocation]:
            outcomes = pod.once((self, "outcomes"), partial(self._outcomes, unallocated))
            # A column holds no text, so the first node with an error is tried again to raise it.
            for row in np.flatnonzero(among & (outcomes == _ERROR))[:1].tolist():
                try:
                    self._allocate(unallocated, row, self.reserved())
                except PluginError as error:
                    raise PluginError(f'running "{self.name}" filter plugin: {error}') from None
            yield Rejection("timed out trying to allocate devices", outcomes == _TIMED_OUT)
            yield Rejection("cannot allocate all claims", outcomes != _FITS)

    def post_filter(self, pod: PodInfo) -> tuple[str, Sequence[Update]]:
        """A claim that nobody else uses gives up devices that the pod cannot get at."""
        progress = self._progress(pod)
        if not progress.began:
            raise Unresolvable(
                "not found"
            )  # Kubernetes' words when an earlier plugin rejects a pod
        if not progress.has_claims:
            return "no new claims to deallocate", ()
        for claim in progress.stranded.values():
            if _allocation(claim) and _consumers(claim) in ([], [uid_of(pod.pod)]):
                freed = with_status(claim, allocation=None, reservedFor=None, devices=None)
                update = Update(RESOURCE_CLAIMS, freed, "status")
                return "deallocation of ResourceClaim completed", [update]
        return "still not schedulable", ()

    def reserve(self, pod: PodInfo, row: int) -> Reservation:
        if not (claims := self._claims(pod)):
            return {}
        unallocated = [claim for claim, allocation in claims if not allocation]
        fresh = self._allocate(unallocated, row, self.reserved()) or []
        allocations = [*claims, *zip(unallocated, fresh, strict=True)]
        return {key_of(claim): (uid_of(claim), allocation) for claim, allocation in allocations}

    def pre_bind(self, pod: Object, node: str, reservation: Reservation) -> Sequence[Update] | None:
        updates = []
        for key, (uid, allocation) in reservation.items():
            claim = self.informers[RESOURCE_CLAIMS].get(key)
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

    def _claims(self, pod: PodInfo) -> list[tuple[Object, Object]]:
        """The pod's claims, each with its allocation, which may be in flight for another pod."""
        if "resourceClaims" not in pod.spec:
            return []
        return pod.once((self, "claims"), lambda: list(self._find_claims(pod.pod)))

    def _find_claims(self, pod: Object) -> Iterator[tuple[Object, Object]]:
        reserved = self.reserved()
        for name, must_own in dict(_claim_names(pod)).items():
            claim = self.informers[RESOURCE_CLAIMS].get((namespace_of(pod), name))
            if claim is None or is_terminating(claim):
                raise Unresolvable(f'could not find ResourceClaim "{namespace_of(pod)}/{name}"')
            if must_own and dig(controller_of(claim), "uid") != uid_of(pod):
                raise Unresolvable(f"ResourceClaim {name} was not created for this pod")
            _, in_flight = reserved.get(key_of(claim), ("", EMPTY))
            yield claim, _allocation(claim) or in_flight

    def _progress(self, pod: PodInfo) -> _Progress:
        return pod.once(self, _Progress)

    def _outcomes(self, claims: list[Object]) -> Column:
        """For each node, whether the claims can be allocated there."""
        reserved = self.reserved()

        def outcome(row: int) -> int:
            try:
                fits = self.nodes.present[row] and self._allocate(claims, row, reserved) is not None
            except allocator.OutOfSteps:
                return _TIMED_OUT
            except PluginError:
                return _ERROR
            return _FITS if fits else _LACKS

        informers = self.informers
        if informers[RESOURCE_SLICES].count(by_node, ""):  # any node may take what another wants
            return np.fromiter(map(outcome, range(len(self.nodes))), np.int64)
        demands = canonical([claim["spec"] for claim in claims])
        classes = canonical(sorted(informers[DEVICE_CLASSES].all(), key=name_of))
        return self.table.track_each((self, demands, classes), outcome)

    def _allocate(
        self, claims: list[Object], row: int, reserved: Reservation
    ) -> list[Object] | None:
        informers = self.informers
        pools = pools_for(self.nodes.at(row), informers[RESOURCE_SLICES])
        allocations = [allocation for _, allocation in reserved.values()]
        for pool in pools:
            allocations += map(_allocation, informers[RESOURCE_CLAIMS].find(_by_pool, pool[:2]))
        taken = {device for allocation in allocations for device in _held(allocation)}
        steps = int(self.args.filter_timeout * _STEPS_A_SECOND)
        return allocator.Allocator(pools, taken, self._class_named, steps).allocate(claims)

    def _class_named(self, name: str) -> Object:
        return self.informers[DEVICE_CLASSES].get(("", name)) or EMPTY


def _claim_names(pod: Object) -> Iterator[tuple[str, bool]]:
    """Yields each claim's name, and whether it comes from a template.

    The name is empty for a claim that has yet to be made.
    """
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
    """The devices that an allocation keeps from other claims."""
    for result in dig(allocation, "devices", "results", default=()):
        if not result.get("adminAccess"):
            yield result["driver"], result["pool"], result["device"]


def _by_pool(claim: Object) -> Iterable[Hashable]:
    return list(dict.fromkeys(device[:2] for device in _held(_allocation(claim))))


def _by_own_pool(resource_slice: Object) -> Iterable[Hashable]:
    return [(resource_slice["spec"]["driver"], resource_slice["spec"]["pool"]["name"])]
