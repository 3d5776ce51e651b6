"""Copies Endpoints that users write, for a Service without a selector, into EndpointSlices.

A Service can lead to a database outside the cluster, if somebody writes its Endpoints by hand.
Proxies read only slices, so this controller makes slices that say the same, and deletes them when
the Endpoints go.

A Service that gains a selector gets its slices from the EndpointSlice controller, and must not have
both. Each controller labels its slices as its own, and this one then deletes its copies. Endpoints
with the label `endpointslice.kubernetes.io/skip-mirror` are not copied.

Upstream: `Controller`, in pkg/controller/endpointslicemirroring.
Differs: it packs slices with the same code as the EndpointSlice controller, where Kubernetes has a
second reconciler.
"""

from collections.abc import Iterator

from kubeling.client.identity import controller_identity
from kubeling.controllers.endpoints.backends import classify
from kubeling.controllers.endpoints.packing import (
    MANAGER_LABEL,
    SERVICE_LABEL,
    SliceShape,
    is_owned,
    pack,
    service_of,
    writes,
)
from kubeling.controllers.endpoints.stamps import TRIGGER_TIME, Stamp
from kubeling.controllers.endpoints.subsets import MOST_ADDRESSES, Subset, regrouped
from kubeling.controllers.endpoints.tracker import SliceTracker
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    filled,
    key_of,
    labels_of,
    updated,
)
from kubeling.machinery.resources import ENDPOINT_SLICES, ENDPOINTS, SERVICES
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Delete, Plan, Step

_MANAGER = "endpointslicemirroring-controller.k8s.io"
_SKIP_LABEL = "endpointslice.kubernetes.io/skip-mirror"
_LEADER_ANNOTATION = "control-plane.alpha.kubernetes.io/leader"
_NOT_COPIED = dict.fromkeys((TRIGGER_TIME, "kubectl.kubernetes.io/last-applied-configuration"))


class MirroringController(Controller[Key]):
    name = "endpointslice-mirroring-controller"
    identity = controller_identity("endpointslicemirroring-controller")
    event_source = "endpoint-slice-mirroring-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._services = self.watch(SERVICES, lambda service: [key_of(service)])
        self._endpoints = self.watch(ENDPOINTS, lambda endpoints: [key_of(endpoints)])
        self._slices = self.watch(ENDPOINT_SLICES, _by_source)
        self._tracker = SliceTracker(manager, _MANAGER)

    def plan(self, key: Key, now: float) -> Plan:
        source, slices = self._endpoints.get(key), self._slices.find(_by_source, key)
        if source is None or not _is_mirrored(source, self._services.get(key)):
            self._tracker.forget(key)
            return Plan([Delete(ENDPOINT_SLICES, each) for each in slices])
        version = source["metadata"]["resourceVersion"]
        if self._tracker.are_as_left(key, slices, version):
            return NOTHING_TO_DO
        subsets = regrouped(map(Subset.of, source.get("subsets", ())))
        wanted = [each for subset in subsets for each in _endpoints_in(subset)]
        skipped = sum(len(subset.ready) + len(subset.unready) for subset in subsets) - len(wanted)
        drafts = pack(wanted, [each for each in slices if is_owned(each, source)], MOST_ADDRESSES)
        labels = labels_of(source) | {SERVICE_LABEL: key[1], MANAGER_LABEL: _MANAGER}
        stamp = Stamp(labels, annotations=updated(annotations_of(source), _NOT_COPIED))
        steps: list[Step] = writes(drafts, source, stamp)
        if steps and skipped:
            message = (
                f"A max of {MOST_ADDRESSES} addresses can be mirrored to EndpointSlices per "
                f"Endpoints subset. {skipped} addresses were skipped"
            )
            steps.append(Event(source, "TooManyAddressesToMirror", message, warning=True))
        steps += [Delete(ENDPOINT_SLICES, each) for each in slices if not is_owned(each, source)]
        return Plan(self._tracker.tracking(key, slices, steps, version))


def _by_source(slice_: Object) -> list[Key]:
    return service_of(slice_, _MANAGER)


def _is_mirrored(source: Object, service: Object | None) -> bool:
    if labels_of(source).get(_SKIP_LABEL) == "true" or _LEADER_ANNOTATION in annotations_of(source):
        return False
    return service is not None and not service["spec"].get("selector")


def _endpoints_in(subset: Subset) -> Iterator[tuple[SliceShape, Object]]:
    listed = [(each, True) for each in subset.ready] + [(each, False) for each in subset.unready]
    for address, ready in listed[:MOST_ADDRESSES]:
        if found := classify(address["ip"]):
            copied = {name: address.get(name) for name in ("hostname", "nodeName", "targetRef")}
            endpoint = {"addresses": [found[1]], "conditions": {"ready": ready}}
            yield SliceShape(found[0], subset.ports), filled(endpoint, **copied)
