"""Keeps the Endpoints of each Service that has a selector, for clients that read no slices.

Endpoints is one object, with its Service's name, that lists the ready and the unready pods. It is
rewritten whole for each change, and holds 1,000 addresses at most.

It has no owner reference, so the garbage collector does not remove it. This controller does, when
it sees the Service go. But Endpoints with no Service may just be ahead of it, as in a restore, so a
missing Service alone is no reason to delete, except at the start of the control plane.

Upstream: `Controller`, in pkg/controller/endpoint.
Differs: of more than 1,000 addresses the first 1,000 ready pods by name stay, where Kubernetes
trims each subset in proportion. At the start, only Endpoints that this controller made are deleted.
"""

from collections.abc import Iterable

from kubeling.client.identity import controller_identity
from kubeling.controllers.endpoints import backends
from kubeling.controllers.endpoints.following import Changes, ServiceFollower
from kubeling.controllers.endpoints.stamps import Stamp
from kubeling.controllers.endpoints.subsets import MOST_ADDRESSES, Subset, regrouped
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import (
    Key,
    Object,
    is_terminating,
    key_of,
    labels_of,
    updated,
    with_annotations,
)
from kubeling.machinery.resources import ENDPOINTS, SERVICES
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Confirm, Create, Delete, Plan, Update

_MANAGED = {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}
_OVER_CAPACITY = "endpoints.kubernetes.io/over-capacity"


class EndpointsController(ServiceFollower):
    name = "endpoints-controller"
    identity = controller_identity("endpoint-controller")
    event_source = "endpoint-controller"
    longest_wait = 0.5

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._endpoints = manager.informer(ENDPOINTS)
        self._endpoints.on_change(self._on_endpoints)
        if not any(queue.is_open for queue in manager.queues):
            self._note_leftovers()

    def plan_changes(self, key: Key, changes: Changes) -> Plan:
        service, stored = self.services.get(key), self._endpoints.get(key)
        if service is None and stored and changes.service_deleted:
            gone = Confirm(SERVICES, key[0], lambda found: not found, key[1])
            return Plan([gone, Delete(ENDPOINTS, stored)])
        selector = backends.selector_of(service)
        if service is None or selector is None:
            return NOTHING_TO_DO
        old = stored or ENDPOINTS.type_meta | {"metadata": {"namespace": key[0], "name": key[1]}}
        new = _listing(old, _backends(service, self.pods.labelled(key[0], selector)))
        stamp = Stamp(backends.inherited_labels(service) | _MANAGED, changes.since)
        if stored is None:
            why = f"Failed to create endpoint for service {'/'.join(key)}"
            return Plan(
                [Create(ENDPOINTS, stamp.put_on(new))],
                on_error=lambda e: [Event(service, "FailedToCreateEndpoint", f"{why}: {e}", True)],
            )
        if new == stored and stamp.is_on(stored):
            return NOTHING_TO_DO
        why = f"Failed to update endpoint {'/'.join(key)}"
        return Plan(
            [Update(ENDPOINTS, stamp.put_on(new))],
            on_error=lambda e: [Event(stored, "FailedToUpdateEndpoint", f"{why}: {e}", True)],
        )

    def _note_leftovers(self) -> None:
        """A Service may have gone while the control plane was down.

        This is only for its start. Later, Endpoints without a Service are ahead of it, as in a
        restore, even if they are what made this controller load.
        """
        for key in sorted(key_of(each) for each in self._endpoints.all() if _is_managed(each)):
            if self.services.get(key) is None:
                self.note_deletion(key)

    def _on_endpoints(self, old: Object | None, new: Object | None) -> None:
        """As in Kubernetes, somebody's edit stands until the Service or a pod changes."""
        if old and new is None:
            self.queue.add(key_of(old))
        elif new and old is None and _is_managed(new):
            self.queue.add(key_of(new))


def _is_managed(endpoints: Object) -> bool:
    return _MANAGED.items() <= labels_of(endpoints).items()


def _backends(service: Object, pods: Iterable[Object]) -> list[Subset]:
    """A subset for each pod, ready ones first. It stops once it has more than can be listed."""
    spec = service["spec"]
    lenient = spec.get("publishNotReadyAddresses", False)
    found: dict[bool, list[Subset]] = {True: [], False: []}
    for pod in pods:
        ready = lenient or condition_holds(pod, "Ready")
        if len(found[ready]) > MOST_ADDRESSES or (is_terminating(pod) and not lenient):
            continue
        ip = backends.addresses_of(pod).get(spec["ipFamilies"][0])
        ports = backends.ports_of(service, pod)
        if ip and (ports or "ports" not in spec):
            listed = [{"ip": ip} | backends.identity_of(service, pod)]
            found[ready].append(Subset(ports, listed, []) if ready else Subset(ports, [], listed))
        if len(found[True]) > MOST_ADDRESSES:
            break
    return found[True] + found[False]


def _listing(endpoints: Object, found: list[Subset]) -> Object:
    subsets = [subset.wire_form() for subset in regrouped(found[:MOST_ADDRESSES])]
    mark = "truncated" if len(found) > MOST_ADDRESSES else None
    return updated(with_annotations(endpoints, {_OVER_CAPACITY: mark}), subsets=subsets or None)
