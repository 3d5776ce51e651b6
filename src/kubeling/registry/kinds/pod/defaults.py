"""The defaults of a pod's spec, in a pod or in a template."""

import re

from kubeling.model.objects import EMPTY, Object, filled, updated
from kubeling.model.pods import container_totals
from kubeling.model.schema.defaulting import Default
from kubeling.model.sharing import once_per_value
from kubeling.registry.kinds.pod.amounts import is_huge_pages, may_overcommit, rounding
from kubeling.registry.kinds.pod.claim_spec import CLAIM_DEFAULTS
from kubeling.registry.kinds.pod.resources import is_pod_level

_FILE_MODE = 0o644
_HOST_LABEL = "[A-Za-z0-9]+(-+[A-Za-z0-9]+)*"
_PATH_STEP = r"[a-z0-9]+((__|[._]|-+)[a-z0-9]+)*"
_IMAGE = (
    rf"(({_HOST_LABEL}(\.{_HOST_LABEL})*|\[[0-9a-fA-F:]+\])(:[0-9]+)?/)?"
    rf"(?P<path>{_PATH_STEP}(/{_PATH_STEP})*)(:(?P<tag>\w[\w.-]{{0,127}}))?"
    r"(?P<digest>@sha(256:[0-9a-f]{64}|384:[0-9a-f]{96}|512:[0-9a-f]{128}))?"
)
_round_overhead = rounding("overhead")


def _constants(**values: object) -> Default:
    return lambda struct: filled(struct, **values)


def pull_policy(image: str) -> str:
    """Always for an image whose tag floats. What is no reference at all has no such tag."""
    found = re.fullmatch(_IMAGE, image, re.ASCII)
    if not found or len(found["path"]) > 255 or re.fullmatch("[0-9a-f]{64}", image):
        return "IfNotPresent"
    floating = found["tag"] == "latest" or not (found["tag"] or found["digest"])
    return "Always" if floating else "IfNotPresent"


def _container(container: Object) -> Object:
    if "imagePullPolicy" not in container:
        container = container | {"imagePullPolicy": pull_policy(container.get("image", ""))}
    return filled(
        container, terminationMessagePath="/dev/termination-log", terminationMessagePolicy="File"
    )


def _spec(spec: Object) -> Object:
    account = spec.get("serviceAccountName") or spec.get("serviceAccount")
    if account and not spec.get("serviceAccountName") == spec.get("serviceAccount") == account:
        spec = updated(spec, serviceAccountName=account, serviceAccount=account)
    return filled(
        _round_overhead(spec),
        dnsPolicy="ClusterFirst",
        restartPolicy="Always",
        securityContext=EMPTY,
        terminationGracePeriodSeconds=30,
        schedulerName="default-scheduler",
    )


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


TEMPLATE_DEFAULTS: dict[str, Default] = {
    **CLAIM_DEFAULTS,
    "core.v1.PodSpec": _spec,
    "core.v1.Container": _container,
    "core.v1.EphemeralContainer": _container,
    "core.v1.ResourceRequirements": rounding("limits", "requests"),
    "core.v1.Probe": _constants(
        timeoutSeconds=1, periodSeconds=10, successThreshold=1, failureThreshold=3
    ),
    "core.v1.HTTPGetAction": _constants(path="/", scheme="HTTP"),
    "core.v1.ObjectFieldSelector": _constants(apiVersion="v1"),
    "core.v1.Volume": lambda volume: filled(volume, emptyDir=EMPTY if len(volume) == 1 else None),
    "core.v1.HostPathVolumeSource": _constants(type=""),
    "core.v1.ConfigMapVolumeSource": _constants(defaultMode=_FILE_MODE),
    "core.v1.SecretVolumeSource": _constants(defaultMode=_FILE_MODE),
    "core.v1.DownwardAPIVolumeSource": _constants(defaultMode=_FILE_MODE),
    "core.v1.ProjectedVolumeSource": _constants(defaultMode=_FILE_MODE),
    "core.v1.ServiceAccountTokenProjection": _constants(expirationSeconds=3600),
}
POD_DEFAULTS = TEMPLATE_DEFAULTS | {"core.v1.Pod": _pod, "core.v1.PodStatus": _status}
