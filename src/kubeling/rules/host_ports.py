"""The ports of its node that a pod takes."""

from collections.abc import Iterator

from kubeling.machinery.objects import Object
from kubeling.rules.pods import is_sidecar

EVERY_ADDRESS = "0.0.0.0"

HostPort = tuple[str, int, str]
"""Protocol, number and address."""


def host_ports(spec: Object) -> Iterator[HostPort]:
    for container in (*filter(is_sidecar, spec.get("initContainers", ())), *spec["containers"]):
        for port in container.get("ports", ()):
            if "hostPort" in port:
                yield port["protocol"], port["hostPort"], port.get("hostIP", EVERY_ADDRESS)


def clash(one: HostPort, other: HostPort) -> bool:
    return one[:2] == other[:2] and (one[2] == other[2] or EVERY_ADDRESS in (one[2], other[2]))
