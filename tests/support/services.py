"""Services whose endpoints a test writes itself."""

from tests.support.objects import named

SERVICES = "/api/v1/namespaces/default/services"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"


def ports(number, **fields):
    return [{"name": p.lower(), "protocol": p, "port": number, **fields} for p in ("TCP", "UDP")]


def service(name, **spec):
    return {"apiVersion": "v1", "kind": "Service", "spec": {"ports": ports(80)} | spec} | named(
        name
    )


def endpoint(address, node=None, hostname=None, hints=None, **conditions):
    fields = {"nodeName": node, "hostname": hostname, "hints": hints, "conditions": conditions}
    return {"addresses": [address]} | {name: value for name, value in fields.items() if value}


def endpoint_slice(name, endpoints, port=8080):
    """For the Service of the same name."""
    body = {"addressType": "IPv4", "endpoints": list(endpoints), "ports": ports(port)}
    meta = named(name, labels={"kubernetes.io/service-name": name})
    return {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice"} | meta | body
