"""What a pod is to a Service that selects it: addresses, ports and a name.

A `targetPort` may be a name, which each pod resolves for itself. So two pods of one Service may
serve it on different ports, as in a rollout that moves the port.

Upstream: `podToEndpoint`, in staging/src/k8s.io/endpointslice.
"""

from functools import lru_cache
from typing import NamedTuple

from kubeling.machinery.addresses import family_of, parse_address
from kubeling.machinery.objects import Object, labels_of, name_of, namespace_of, uid_of, updated
from kubeling.rules.pods import is_finished, target_port

HEADLESS_LABEL = "service.kubernetes.io/headless"


class Port(NamedTuple):
    name: str
    number: int | None
    protocol: str
    app_protocol: str | None

    @classmethod
    def of(cls, port: Object) -> "Port":
        name, protocol = port.get("name", ""), port["protocol"]
        return cls(name, port.get("port"), protocol, port.get("appProtocol"))

    def wire_form(self) -> Object:
        fields = {"name": self.name, "protocol": self.protocol}
        return updated(fields, port=self.number, appProtocol=self.app_protocol)


def selector_of(service: Object | None) -> dict[str, str] | None:
    """The Service's selector, or None if its endpoints are somebody else's to write."""
    if service is None or service["spec"].get("type") == "ExternalName":
        return None
    return service["spec"].get("selector") or None


def is_headless(service: Object) -> bool:
    return service["spec"].get("clusterIP") in (None, "None")


def inherited_labels(service: Object) -> dict[str, str]:
    """The labels that a Service passes on to its Endpoints and its slices."""
    return updated(labels_of(service), {HEADLESS_LABEL: "" if is_headless(service) else None})


def addresses_of(pod: Object) -> dict[str, str]:
    """The pod's address in each IP family. A finished pod has given its own up."""
    if is_finished(pod):
        return {}
    return dict(filter(None, (classify(each["ip"]) for each in pod["status"].get("podIPs", ()))))


@lru_cache(maxsize=4096)
def classify(text: str) -> tuple[str, str] | None:
    """The family of an address, and its usual spelling."""
    address = parse_address(text)
    return (family_of(address), str(address)) if address else None


def ports_of(service: Object, pod: Object) -> tuple[Port, ...]:
    """The Service's ports with this pod's numbers. A named port that it lacks is left out."""
    ports = (
        Port.of(port)._replace(number=target_port(port, pod["spec"]))
        for port in service["spec"].get("ports", ())
    )
    return tuple(port for port in ports if port.number)


def identity_of(service: Object, pod: Object) -> Object:
    """The fields that an endpoint and an address of Endpoints have in common."""
    spec = pod["spec"]
    target = {"kind": "Pod", "namespace": namespace_of(pod), "name": name_of(pod)}
    identity: Object = {"targetRef": target | {"uid": uid_of(pod)}}
    if "nodeName" in spec:
        identity["nodeName"] = spec["nodeName"]
    if "hostname" in spec and spec.get("subdomain") == name_of(service):
        identity["hostname"] = spec["hostname"]
    return identity
