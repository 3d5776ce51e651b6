"""Marks a ServiceCIDR ready, and keeps it for as long as a Service's address depends on it.

A ServiceCIDR is a range from which Services get their cluster IPs. Deleting one that is in use
would leave those addresses in no range at all. So each has a finalizer, which is removed only when
every IPAddress in it is gone or also lies in another range.

That other range must not be terminating too, or two that overlap would each let the other go.

Upstream: `Controller`, in pkg/controller/servicecidrs.
Differs: Kubernetes also waits a grace period before it removes the finalizer, for every API server
to stop allocating from the range.
"""

from kubeling.client.identity import controller_identity
from kubeling.machinery.addresses import parse_address, parse_network
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import (
    Object,
    finalizers_of,
    is_terminating,
    labels_of,
    name_of,
    with_metadata,
)
from kubeling.machinery.resources import IP_ADDRESSES, SERVICE_CIDRS
from kubeling.machinery.times import timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Apply, Plan, Update

_APPLIER = controller_identity("service-cidrs-controller", "service-cidr-controller")
_FINALIZER = "networking.k8s.io/service-cidr-finalizer"
_READY = {"status": "True", "reason": "", "message": "Kubernetes Service CIDR is ready"}
_IN_USE = {"status": "False", "reason": "Terminating"}
_IN_USE["message"] = (
    "There are still IPAddresses referencing the ServiceCIDR, please remove them or create a new "
    "ServiceCIDR"
)


class ServiceCidrController(Controller[str]):
    name = "service-cidr-controller"
    identity = controller_identity("service-cidrs-controller")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._ranges = manager.informer(SERVICE_CIDRS)
        self.watch(SERVICE_CIDRS, lambda obj: [name_of(obj), *self._terminating()])
        self._addresses = self.watch(IP_ADDRESSES, lambda _: self._terminating())

    def plan(self, key: str, now: float) -> Plan:
        stored = self._ranges.get(("", key))
        if stored is None:
            return NOTHING_TO_DO
        is_going, finalizers = is_terminating(stored), finalizers_of(stored)
        if not is_going and _FINALIZER not in finalizers:
            held = with_metadata(stored, finalizers=[*finalizers, _FINALIZER])
            return Plan([Update(SERVICE_CIDRS, held)])
        if is_going and not self._is_needed(stored):
            others = [name for name in finalizers if name != _FINALIZER]
            freed = with_metadata(stored, finalizers=others or None)
            return Plan([Update(SERVICE_CIDRS, freed)]) if others != finalizers else NOTHING_TO_DO
        if condition_holds(stored, "Ready") == (not is_going):
            return NOTHING_TO_DO
        condition = {"type": "Ready"} | (_IN_USE if is_going else _READY)
        status = {"conditions": [condition | {"lastTransitionTime": timestamp(now)}]}
        return Plan([Apply(SERVICE_CIDRS, stored, {"status": status}, _APPLIER, "status")])

    def _terminating(self) -> list[str]:
        return sorted(name_of(each) for each in self._ranges.all() if is_terminating(each))

    def _is_needed(self, going: Object) -> bool:
        staying = [each for each in self._ranges.all() if not is_terminating(each)]
        return any(
            _contains(going, name_of(address))
            and not any(_contains(s, name_of(address)) for s in staying)
            for address in self._addresses.all()
            if labels_of(address).get("ipaddress.kubernetes.io/managed-by") == "ipallocator.k8s.io"
        )


def _contains(service_cidr: Object, ip: str) -> bool:
    address, networks = parse_address(ip), map(parse_network, service_cidr["spec"]["cidrs"])
    return any(address and network and address in network for network in networks)
