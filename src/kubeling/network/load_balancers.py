"""Gives each Service of type LoadBalancer an address, for which every node's proxy then answers.

Without a cloud, such a Service would show `<pending>` for ever, and a chart that waits for it would
hang. This controller takes an address from the range after that of the cluster IPs, and writes it
to the Service's status. Nothing else records which addresses are taken.

So two Services may be given one address at the same moment. Each change to a Service also queues
the others that have its address. The first by name keeps it, and the rest move.

Upstream: `Controller`, in staging/src/k8s.io/cloud-provider/controllers/service.
Differs: upstream asks a cloud provider for a real balancer. Here there is only an address, which is
not announced to other machines.
"""

from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network

from kubeling.client.identity import controller_identity
from kubeling.machinery.addresses import ipv4_addresses, ipv4_networks
from kubeling.machinery.objects import Key, Object, dig, is_terminating, key_of, with_status
from kubeling.machinery.resources import SERVICE_CIDRS, SERVICES
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, Update
from kubeling.rules.ranges import Ranges

_RETRY_SECONDS = 5


def _ingress(service: Object) -> list[Object]:
    ingress: list[Object] = dig(service, "status", "loadBalancer", "ingress", default=[])
    return ingress


def _by_address(service: Object) -> list[str]:
    return [entry["ip"] for entry in _ingress(service) if "ip" in entry]


def _is_ours(service: Object) -> bool:
    return service["spec"]["type"] == "LoadBalancer" and "loadBalancerClass" not in service["spec"]


class LoadBalancerController(Controller[Key]):
    name = "service-lb-controller"
    identity = controller_identity("service-controller")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._ranges = manager.informer(SERVICE_CIDRS)
        self._services = manager.informer(SERVICES)
        self.watch(SERVICES, self._concerned)

    def plan(self, key: Key, now: float) -> Plan:
        service = self._services.get(key)
        if service is None or not _is_ours(service) or is_terminating(service):
            return NOTHING_TO_DO
        pool = self._pool()
        held = [a for a in ipv4_addresses(_by_address(service)) if IPv4Address(a) in pool]
        if _ingress(service) and not held:
            return NOTHING_TO_DO  # another balancer has taken it on
        asked = ipv4_addresses([service["spec"].get("loadBalancerIP", "")])
        candidates = _candidates(pool, service, [*asked, *held])
        address = next((each for each in candidates if self._may_have(service, each)), None)
        if address is None:
            full = Event(service, "SyncLoadBalancerFailed", f"{pool} is full", warning=True)
            return Plan([full], now + _RETRY_SECONDS)
        if [address] == held:
            return NOTHING_TO_DO
        ingress = [{"ip": address, "ipMode": "VIP"}]
        balanced = with_status(service, loadBalancer={"ingress": ingress})
        event = Event(service, "EnsuredLoadBalancer", "Ensured load balancer")
        if asked and asked != [address]:
            why = f"{asked[0]} is not a free address of {pool}, so the Service has {address}"
            event = Event(service, "LoadBalancerIPUnavailable", why, warning=True)
        return Plan([Update(SERVICES, balanced, "status"), event])

    def _concerned(self, service: Object) -> list[Key]:
        """The Service, and any other that has the same address."""
        rivals = (s for a in _by_address(service) for s in self._services.find(_by_address, a))
        return [key_of(each) for each in (service, *rivals) if _is_ours(each)]

    def _may_have(self, service: Object, address: str) -> bool:
        holders = self._services.find(_by_address, address)
        return not holders or holders[0] is service

    def _pool(self) -> IPv4Network:
        default = dig(self._ranges.get(("", "kubernetes")), "spec", "cidrs", default=())
        found = ipv4_networks(default)
        return (Ranges(services=found[0]) if found else Ranges()).load_balancers


def _candidates(pool: IPv4Network, service: Object, preferred: list[str]) -> Iterator[str]:
    """The addresses to try, in order.

    After those preferred, the search starts at the same offset as the Service's cluster IP has in
    its own range. That offset is unique, so the address is nearly always free.
    """
    yield from (each for each in preferred if pool[0] < IPv4Address(each) < pool[-1])
    start = sum(int(IPv4Address(a)) for a in ipv4_addresses(service["spec"].get("clusterIPs", ())))
    size = pool.num_addresses
    offsets = ((start + step) % size for step in range(size))
    yield from (str(pool[offset]) for offset in offsets if 0 < offset < size - 1)
