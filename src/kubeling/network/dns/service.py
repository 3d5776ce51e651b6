"""Keeps the Service `kube-dns`, and an EndpointSlice that leads to this node's DNS server.

Our nodes need neither, since each sends its pods to its own server. But tools look for that
Service, it holds the DNS address against other Services, and a node with a real kube-proxy reaches
DNS through it.

With `--disable dns` the slice is deleted. The Service is never changed or deleted, since it may be
another DNS server's by then.

Upstream: `EnsureDNSAddon`, in cmd/kubeadm/app/phases/addons/dns.
Differs: the Service has no selector, and is made again if it is deleted.
"""

from kubeling.client.identity import add_on_identity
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
    identity = add_on_identity("kube-dns")

    def __init__(self, manager: Manager, site: NetworkSite, listeners: Listeners) -> None:
        super().__init__(manager)
        self._serves = bool(listeners)
        self._wanted = {SERVICES: _service(site), ENDPOINT_SLICES: _slice(site, listeners)}
        for resource in self._wanted:
            self._watch_ours(resource)

    def plan(self, key: Resource, now: float) -> Plan:
        wanted = self._wanted[key]
        stored = self.manager.informer(key).get(key_of(wanted))
        if not self._serves:  # the Service may be another DNS server's by now
            return Plan([Delete(key, stored)] if stored and key == ENDPOINT_SLICES else [])
        if stored is None:
            return Plan([Create(key, wanted)])
        current = wanted | {"metadata": stored["metadata"]}
        if key == SERVICES or current == stored:
            return NOTHING_TO_DO
        return Plan([Update(key, current)])

    def _watch_ours(self, resource: Resource) -> None:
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
