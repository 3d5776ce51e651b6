"""The ports of its node that a pod takes. The scheduler and the kubelet both check them.

An ordinary init container has ended by the time that the pod runs, so its ports do not count.

Upstream: `HostPortInfo`, in pkg/scheduler/framework.
"""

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
    """Whether two have the same protocol and number, on addresses that overlap."""
    return one[:2] == other[:2] and (one[2] == other[2] or EVERY_ADDRESS in (one[2], other[2]))
