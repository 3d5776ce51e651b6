"""The Service `kube-dns`. Its endpoint serves the nodes that have no DNS server of their own."""

from kubeling.machinery.objects import Object, key_of
from kubeling.machinery.resources import ENDPOINT_SLICES, SERVICES, Resource
from kubeling.network.plan.dns import LABELS, NAMESPACE, PORT, PORT_NAMES, Listeners
from kubeling.network.site import NetworkSite
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Create, Delete, Plan, Update

_NAME = "kube-dns"


class DnsServiceController(Controller[Resource]):
    name = "kube-dns"

    def __init__(self, manager: Manager, site: NetworkSite, listeners: Listeners) -> None:
        super().__init__(manager)
        self._serves = bool(listeners)
        self._wanted = {SERVICES: _service(site), ENDPOINT_SLICES: _slice(site, listeners)}
        for resource in self._wanted:
            self._keep(resource)

    def plan(self, key: Resource, now: float) -> Plan:
        wanted = self._wanted[key]
        stored = self.manager.informer(key).get(key_of(wanted))
        if not self._serves:  # the Service may be another DNS server's by now
            return Plan([Delete(key, stored)] if stored and key == ENDPOINT_SLICES else [])
        if stored is None:
            return Plan([Create(key, wanted)])
        current = wanted | {"metadata": stored["metadata"]}
        return (
            NOTHING_TO_DO if key == SERVICES or current == stored else Plan([Update(key, current)])
        )

    def _keep(self, resource: Resource) -> None:
        ours = key_of(self._wanted[resource])
        self.watch(resource, lambda obj: [resource] if key_of(obj) == ours else [])
        self.queue.add(resource)


def _object(resource: Resource, name: str, labels: dict[str, str], **fields: object) -> Object:
    meta = {"namespace": NAMESPACE, "name": name, "labels": LABELS | labels}
    return resource.type_meta | {"metadata": meta, **fields}


def _port(protocol: str, number: int) -> Object:
    return {"name": PORT_NAMES[protocol], "protocol": protocol.upper(), "port": number}


def _service(site: NetworkSite) -> Object:
    spec = {"clusterIP": site.ranges.dns_address, "ports": [_port(p, PORT) for p in PORT_NAMES]}
    return _object(SERVICES, _NAME, {"kubernetes.io/cluster-service": "true"}, spec=spec)


def _slice(site: NetworkSite, listeners: Listeners) -> Object:
    endpoint = {"addresses": [site.gateway], "conditions": {"ready": True}, "nodeName": site.node}
    ports = [_port(protocol, listener.port) for protocol, listener in listeners.items()]
    labels = {"kubernetes.io/service-name": _NAME}
    fields = {"addressType": "IPv4", "endpoints": [endpoint], "ports": ports}
    return _object(ENDPOINT_SLICES, f"{_NAME}-{site.node}", labels, **fields)
