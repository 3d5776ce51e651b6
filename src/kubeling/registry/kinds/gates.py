"""Drops the fields whose feature gate is off.

The schema knows every field of the release, even those of unfinished features. A Deployment whose
template sets `hostnameOverride` is therefore accepted without a warning, but while the gate
HostnameOverride is off, it is stored without that field.

The table says, for each gate, what to remove from which type. It applies wherever that type occurs,
so a pod and the template in a CronJob are treated alike. The walk is the one that fills in
defaults: it skips what an update left alone, and works on a spec that many pods share only once.
A claim's `dataSourceRef` depends on the stored claim, so core/persistent_volume_claim.py drops it.

Upstream: DropDisabledPodFields, in pkg/api/pod/util.go, and the like of it in each strategy.
Differs: a gate that is on only keeps its fields. Validation and the components know just the
features that are on by default.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import filterfalse

from kubeling.machinery.objects import Object, updated
from kubeling.machinery.release import Release
from kubeling.machinery.schema.catalog import type_named, type_of
from kubeling.machinery.schema.defaulting import Default, Defaulter
from kubeling.registry.rest.kind import Request
from kubeling.rules.pods import CONTAINER_LISTS, is_sidecar

_POD_SPEC = "core.v1.PodSpec"
_CONTAINERS = ("core.v1.Container", "core.v1.EphemeralContainer")
_BINDING = ("bindingConditions", "bindingFailureConditions")


def _without(*fields: str) -> Default:
    removals = dict.fromkeys(fields)
    return lambda struct: struct if struct.keys().isdisjoint(fields) else updated(struct, removals)


def _without_stop_signal(container: Object) -> Object:
    if "stopSignal" not in container.get("lifecycle", ()):
        return container
    return updated(container, lifecycle=updated(container["lifecycle"], stopSignal=None) or None)


def _with_containers(spec: Object, edit: Callable[[Object, str], Object]) -> Object:
    """`edit` takes a container and the name of its list. What it leaves alone stays shared."""
    for field in CONTAINER_LISTS:
        before = spec.get(field) or []
        if (after := [edit(container, field) for container in before]) != before:
            spec = spec | {field: after}
    return spec


def _without_restart_rules(container: Object, field: str) -> Object:
    """Only a sidecar keeps a restart policy of its own."""
    keeps_policy = field == "initContainers" and is_sidecar(container)
    policy = "Always" if keeps_policy else None
    return updated(container, restartPolicy=policy, restartPolicyRules=None)


def _without_image_volumes(spec: Object) -> Object:
    """They take their mounts with them."""
    images = {volume["name"] for volume in spec.get("volumes", ()) if "image" in volume}
    if not images:
        return spec

    def without_images(holder: Object, field: str) -> Object:
        kept = [each for each in holder.get(field, ()) if each["name"] not in images]
        return updated(holder, {field: kept or None})

    spec = _with_containers(spec, lambda container, _: without_images(container, "volumeMounts"))
    return without_images(spec, "volumes")


DROPPED: dict[str, dict[str, Default]] = {
    "ClusterTrustBundleProjection": {"core.v1.VolumeProjection": _without("clusterTrustBundle")},
    "ContainerRestartRules": {_POD_SPEC: partial(_with_containers, edit=_without_restart_rules)},
    "ContainerStopSignals": dict.fromkeys(_CONTAINERS, _without_stop_signal),
    "CoordinatedLeaderElection": {
        "coordination.v1.LeaseSpec": _without("strategy", "preferredHolder")
    },
    "DRAConsumableCapacity": {
        "resource.v1.AllocatedDeviceStatus": _without("shareID"),
        "resource.v1.Device": _without("allowMultipleAllocations"),
        "resource.v1.DeviceCapacity": _without("requestPolicy"),
        "resource.v1.DeviceRequestAllocationResult": _without("shareID", "consumedCapacity"),
        "resource.v1.DeviceSubRequest": _without("capacity"),
        "resource.v1.ExactDeviceRequest": _without("capacity"),
    },
    "DRADeviceBindingConditions": {
        "resource.v1.AllocationResult": _without("allocationTimestamp"),
        "resource.v1.Device": _without(*_BINDING, "bindsToNode"),
        "resource.v1.DeviceRequestAllocationResult": _without(*_BINDING),
    },
    "DRADeviceTaints": {"resource.v1.Device": _without("taints")},
    "DRAExtendedResource": {
        "core.v1.PodStatus": _without("extendedResourceClaimStatus"),
        "resource.v1.DeviceClassSpec": _without("extendedResourceName"),
    },
    "DRAPartitionableDevices": {
        "resource.v1.Device": _without("consumesCounters", "nodeName", "nodeSelector", "allNodes"),
        "resource.v1.ResourceSliceSpec": _without("perDeviceNodeSelection", "sharedCounters"),
    },
    "DeploymentReplicaSetTerminatingReplicas": {
        "apps.v1.DeploymentStatus": _without("terminatingReplicas"),
        "apps.v1.ReplicaSetStatus": _without("terminatingReplicas"),
    },
    "EnvFiles": {"core.v1.EnvVarSource": _without("fileKeyRef")},
    "HPAConfigurableTolerance": {"autoscaling.v2.HPAScalingRules": _without("tolerance")},
    "HostnameOverride": {_POD_SPEC: _without("hostnameOverride")},
    "ImageVolume": {_POD_SPEC: _without_image_volumes},
    "MaxUnavailableStatefulSet": {
        "apps.v1.RollingUpdateStatefulSetStrategy": _without("maxUnavailable")
    },
    "MutableCSINodeAllocatableCount": {
        "storage.v1.CSIDriverSpec": _without("nodeAllocatableUpdatePeriodSeconds"),
        "storage.v1.VolumeError": _without("errorCode"),
    },
    "PodCertificateRequest": {"core.v1.VolumeProjection": _without("podCertificate")},
    "ResourceHealthStatus": {"core.v1.ContainerStatus": _without("allocatedResourcesStatus")},
}


def drop_disabled_fields(obj: Object, old: Object | None, request: Request) -> Object:
    """Drops them all over an object. It can serve as the `prepare` of a kind or of a view."""
    type_ = type_of(obj["apiVersion"], obj["kind"])
    result: Object = _walker(request.release).apply(type_, obj, old)
    return result


@cache
def dropping(type_name: str, release: Release) -> Default:
    """Drops them from one type alone. Pods are written so often that the shorter walk counts."""
    return partial(_walker(release).apply, type_named(type_name))


@cache
def _walker(release: Release) -> Defaulter:
    rules: dict[str, Default] = {}
    for gate in filterfalse(release.is_on, DROPPED):
        for name, rule in DROPPED[gate].items():
            rules[name] = _both(rules[name], rule) if name in rules else rule
    return Defaulter(rules)


def _both(first: Default, second: Default) -> Default:
    return lambda struct: second(first(struct))
