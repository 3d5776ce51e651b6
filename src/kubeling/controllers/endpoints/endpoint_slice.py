"""Keeps the EndpointSlices of each Service that has a selector.

Every matching pod that has an address is listed, ready or not, with three conditions. `serving` is
the pod's readiness, `terminating` says that it is being deleted, and `ready` is the first without
the second. So a proxy can fall back on a terminating pod when there is no other.

In a Service of 5,000 pods, reading them all for each change would make a rollout quadratic. So a
change to a pod is planned from that pod and the slices that hold it. That is sound only while the
other slices are as the last plan left them. If the Service has changed, a plan has failed, or
somebody else has touched a slice, everything is planned again.

Upstream: `Controller`, in pkg/controller/endpointslice, and `Reconciler`, in
staging/src/k8s.io/endpointslice.
Differs: Kubernetes reads all of a Service's pods each time.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from kubeling.controllers.endpoints import backends, hints, packing
from kubeling.controllers.endpoints.following import Changes, ServiceFollower
from kubeling.controllers.endpoints.packing import SliceShape
from kubeling.controllers.endpoints.stamps import Stamp
from kubeling.controllers.endpoints.tracker import SliceTracker
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Key, Object, is_terminating, key_of, labels_of, name_of
from kubeling.machinery.resources import ENDPOINT_SLICES, NODES
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Delete, Plan, Step
from kubeling.rules.pods import by_node, node_of

_MANAGER = "endpointslice-controller.k8s.io"
_LARGEST_SLICE = 100

_Placed = tuple[SliceShape, Object]


class EndpointSliceController(ServiceFollower):
    name = "endpointslice-controller"
    event_source = "endpoint-slice-controller"
    longest_wait = 0.1

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._slices, self._nodes = manager.informer(ENDPOINT_SLICES), manager.informer(NODES)
        self._tracker = SliceTracker(manager, _MANAGER)
        self._slices.on_change(self._on_slice)
        self._nodes.on_change(self._on_node)
        self._shares: dict[str, float] | None = None
        self._balanced_families: dict[Key, list[str]] = manager.remember("balanced-zones", dict)

    def plan_changes(self, key: Key, changes: Changes) -> Plan:
        service = self.services.get(key)
        selector = backends.selector_of(service)
        if service is None or selector is None:
            self._tracker.forget(key)
            self._balanced_families.pop(key, None)
            return NOTHING_TO_DO
        found = [each for each in self._slices.find(_by_service, key) if not is_terminating(each)]
        everything = changes.everything or not self._tracker.are_as_left(key, found)
        if not everything and not changes.pods:
            return NOTHING_TO_DO
        foreign = [each for each in found if not _may_serve(each, service)]
        slices = [each for each in found if _may_serve(each, service)]
        if everything or foreign or hints.wants_balance(service):
            pods, concerned = self.pods.labelled(key[0], selector), slices
            staying: list[_Placed] = []
        else:
            changed = filter(None, (self.pods.get((key[0], name)) for name in sorted(changes.pods)))
            pods = [pod for pod in changed if selector.items() <= labels_of(pod).items()]
            concerned = self._holding(key, changes.pods, slices)
            held = _contents(concerned)
            staying = [(shape, e) for shape, e in held if packing.target_of(e) not in changes.pods]
        wanted, events = self._endpoints(service, pods)
        if hints.wants_balance(service):
            wanted = self._balanced(service, wanted, slices, events)
        else:
            for family in self._balanced_families.pop(key, ()):
                message = f"Topology Aware Hints has been disabled, addressType: {family}"
                events.append(Event(service, "TopologyAwareHintsDisabled", message, warning=True))
        steps = _rearranged(service, staying + wanted, concerned, slices, changes.since)
        steps += [Delete(ENDPOINT_SLICES, each) for each in foreign]
        steps = self._tracker.tracking(key, found, steps)
        return Plan([*steps, *events], on_error=lambda error: [_failure(service, str(error))])

    def _holding(self, key: Key, pods: set[str], slices: list[Object]) -> list[Object]:
        """The slices that list these pods, and the empty ones, which any change may fill."""
        held = {name_of(each) for pod in pods for each in self._slices.find(_by_pod, (key, pod))}
        return [each for each in slices if name_of(each) in held or not packing.endpoints_of(each)]

    def _endpoints(self, service: Object, pods: list[Object]) -> tuple[list[_Placed], list[Event]]:
        wanted: list[_Placed] = []
        events: list[Event] = []
        for pod in filter(backends.addresses_of, pods):
            node = self._nodes.get(("", node_of(pod)))
            if node or service["spec"].get("publishNotReadyAddresses"):
                wanted += _endpoints_of_pod(service, pod, node)
            elif not events:
                why = f"skipping Pod {name_of(pod)} for Service {'/'.join(key_of(service))}"
                events.append(_failure(service, f"{why}: Node {node_of(pod)} Not Found"))
        return wanted, events

    def _balanced(
        self, service: Object, wanted: list[_Placed], slices: list[Object], events: list[Event]
    ) -> list[_Placed]:
        if self._shares is None:
            self._shares = hints.zone_shares(self._nodes.all())
        result: list[_Placed] = []
        balanced = self._balanced_families[key_of(service)] = []
        hinted = {shape.family for shape, endpoint in _contents(slices) if "hints" in endpoint}
        for family in service["spec"]["ipFamilies"]:
            shapes = [shape for shape, _ in wanted if shape.family == family]
            endpoints = [endpoint for shape, endpoint in wanted if shape.family == family]
            try:
                endpoints = hints.balanced(endpoints, self._shares)
            except hints.Unbalanced as why:
                message = f"{why}, addressType: {family}"
                events.append(Event(service, "TopologyAwareHintsDisabled", message, warning=True))
            else:
                balanced.append(family)
                if family not in hinted:
                    message = f"Topology Aware Hints has been enabled, addressType: {family}"
                    events.append(Event(service, "TopologyAwareHintsEnabled", message))
            result += zip(shapes, endpoints, strict=True)
        return result

    def _on_slice(self, old: Object | None, new: Object | None) -> None:
        for slice_ in filter(None, (old, new)):
            for key in packing.service_of(slice_, _MANAGER):
                self.note(key)

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        if hints.weight_of(old) != hints.weight_of(new):
            self._shares = None
            for service in self.services.find(_by_wish_for_balance, True):
                self.note(key_of(service)).everything = True
        node = new or old
        if node and self.follows_any() and _zone_of(old) != _zone_of(new):
            for pod in self.pods.find(by_node, name_of(node)):
                self.note_pod(pod)


def _endpoints_of_pod(service: Object, pod: Object, node: Object | None) -> Iterator[_Placed]:
    serving, terminating = condition_holds(pod, "Ready"), is_terminating(pod)
    ready = service["spec"].get("publishNotReadyAddresses") or (serving and not terminating)
    conditions = {"ready": ready, "serving": serving, "terminating": terminating}
    endpoint = backends.identity_of(service, pod) | {"conditions": conditions}
    if zone := _zone_of(node):
        endpoint["zone"] = zone
    if preferred := hints.preference_hints(service, endpoint):
        endpoint["hints"] = preferred
    for family, address in backends.addresses_of(pod).items():
        if family in service["spec"]["ipFamilies"]:
            shape = SliceShape(family, backends.ports_of(service, pod))
            yield shape, {"addresses": [address]} | endpoint


def _rearranged(
    service: Object,
    wanted: list[_Placed],
    concerned: list[Object],
    slices: list[Object],
    since: str | None,
) -> list[Step]:
    """The writes that make the `concerned` slices hold what is wanted."""
    names = set(map(name_of, concerned))
    others = [each for each in slices if name_of(each) not in names]
    drafts = packing.pack(wanted, concerned, _LARGEST_SLICE, others)
    served = {shape.family for shape, _ in wanted} | {each["addressType"] for each in others}
    for family in service["spec"]["ipFamilies"]:
        if family not in served:  # an empty slice tells "no endpoints" from "not yet known"
            packing.vacant(drafts, SliceShape(family)).is_placeholder = True
    ours = {packing.SERVICE_LABEL: name_of(service), packing.MANAGER_LABEL: _MANAGER}
    return packing.writes(drafts, service, Stamp(backends.inherited_labels(service) | ours, since))


def _failure(service: Object, why: str) -> Event:
    message = f"Error updating Endpoint Slices for Service {'/'.join(key_of(service))}: {why}"
    return Event(service, "FailedToUpdateEndpointSlices", message, warning=True)


def _may_serve(slice_: Object, service: Object) -> bool:
    has_family = slice_["addressType"] in service["spec"]["ipFamilies"]
    return has_family and packing.is_owned(slice_, service)


def _contents(slices: Sequence[Object]) -> Iterator[_Placed]:
    for slice_ in slices:
        shape = SliceShape.of(slice_)
        yield from ((shape, endpoint) for endpoint in packing.endpoints_of(slice_))


def _zone_of(node: Object | None) -> str | None:
    return labels_of(node).get(hints.ZONE_LABEL, "") if node else None


def _by_service(slice_: Object) -> Iterable[Hashable]:
    return packing.service_of(slice_, _MANAGER)


def _by_pod(slice_: Object) -> Iterable[Hashable]:
    keys = packing.service_of(slice_, _MANAGER)
    pods = [packing.target_of(each) for each in packing.endpoints_of(slice_)] if keys else ()
    return [(key, pod) for key in keys for pod in pods]


def _by_wish_for_balance(service: Object) -> Iterable[Hashable]:
    return (True,) if hints.wants_balance(service) else ()
