"""The defaults that a pod gets beyond those of a template.

A container with a limit but no request asks for its limit, and on the host's network a container
port is a host port. A template keeps these open, so that they follow when it is edited.

Upstream: SetDefaults_Pod, in pkg/apis/core/v1/defaults.go.
"""

from kubeling.machinery.objects import EMPTY, Object, filled, updated
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.kinds.pod.amounts import is_huge_pages, may_overcommit
from kubeling.registry.kinds.pod.resources import is_pod_level
from kubeling.rules.pods import container_totals
from kubeling.rules.template_defaults import TEMPLATE_DEFAULTS


def _container_in_pod(container: Object, host_network: bool) -> Object:
    resources = container["resources"]
    if resources.get("limits", EMPTY).keys() - resources.get("requests", EMPTY).keys():
        requests = resources["limits"] | resources.get("requests", EMPTY)
        container = container | {"resources": resources | {"requests": requests}}
    if host_network and "ports" in container:
        ports = [
            filled(port, hostPort=port["containerPort"] or None) for port in container["ports"]
        ]
        container = container | {"ports": ports}
    return container


@once_per_value
def _spec_in_pod(spec: Object) -> Object:
    """What a pod's spec gets, but a template's does not."""
    for field in ("containers", "initContainers"):
        before = spec.get(field) or []
        after = [_container_in_pod(each, spec.get("hostNetwork", False)) for each in before]
        if after != before:
            spec = spec | {field: after}
    if spec.get("resources") and (resources := _pod_level_resources(spec)) != spec["resources"]:
        spec = spec | {"resources": resources}
    if spec.get("terminationGracePeriodSeconds", 0) < 0:
        spec = spec | {"terminationGracePeriodSeconds": 1}
    return filled(spec, enableServiceLinks=True)


def _pod_level_resources(spec: Object) -> Object:
    """What the pod's own budget leaves open follows from its containers, or from its limits."""
    limits, requests = (spec["resources"].get(side, EMPTY) for side in ("limits", "requests"))
    if not limits and not requests:
        return dict(spec["resources"])
    pages = container_totals(spec, "limits").items()
    limits = {n: str(q) for n, q in pages if is_huge_pages(n) and n not in requests} | limits
    if limits:
        summed = container_totals(spec, "requests").items()
        implied = limits | {name: str(amount) for name, amount in summed if may_overcommit(name)}
        requests = {name: text for name, text in implied.items() if is_pod_level(name)} | requests
    return updated(spec["resources"], limits=limits or None, requests=requests or None)


def _status(status: Object) -> Object:
    """The single address is the older field, so it prevails over the list."""
    first = status["podIPs"][0]["ip"] if "podIPs" in status else None
    if "podIP" in status and status["podIP"] != first:
        return status | {"podIPs": [{"ip": status["podIP"]}]}
    return filled(status, podIP=first or None)


def _pod(pod: Object) -> Object:
    spec = _spec_in_pod(pod["spec"])
    return pod if spec is pod["spec"] else pod | {"spec": spec}


POD_DEFAULTS = TEMPLATE_DEFAULTS | {"core.v1.Pod": _pod, "core.v1.PodStatus": _status}
