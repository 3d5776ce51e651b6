"""The defaults of a pod's spec, in a pod or in a template."""

from kubeling.model.objects import EMPTY, Object, filled, updated
from kubeling.model.schema.defaulting import Default
from kubeling.model.sharing import once_per_value
from kubeling.registry.kinds.pod.resources import round_requirements

_FILE_MODE = 0o644


def _constants(**values: object) -> Default:
    return lambda struct: filled(struct, **values)


def pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    floating = tag == "latest" or (image and not tag and not digest)
    return "Always" if floating else "IfNotPresent"


def _container(container: Object) -> Object:
    return filled(
        container,
        imagePullPolicy=pull_policy(container.get("image", "")),
        terminationMessagePath="/dev/termination-log",
        terminationMessagePolicy="File",
    )


def _spec(spec: Object) -> Object:
    account = spec.get("serviceAccountName") or spec.get("serviceAccount")
    if account and not spec.get("serviceAccountName") == spec.get("serviceAccount") == account:
        spec = updated(spec, serviceAccountName=account, serviceAccount=account)
    return filled(
        spec,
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
    return filled(spec, enableServiceLinks=True)


def _pod(pod: Object) -> Object:
    spec = _spec_in_pod(pod["spec"])
    return pod if spec is pod["spec"] else pod | {"spec": spec}


TEMPLATE_DEFAULTS: dict[str, Default] = {
    "core.v1.PodSpec": _spec,
    "core.v1.Container": _container,
    "core.v1.EphemeralContainer": _container,
    "core.v1.ResourceRequirements": round_requirements,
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
POD_DEFAULTS = TEMPLATE_DEFAULTS | {"core.v1.Pod": _pod}
