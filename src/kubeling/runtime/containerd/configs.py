"""A pod and its containers as CRI wants them.

The labels and annotations written here are how Kubeling knows its containers again. A later version
reads them from containers that still run, so their names and forms must not change.

Upstream: `generatePodSandboxConfig` and `generateContainerConfig`, in pkg/kubelet/kuberuntime, and
pkg/kubelet/kuberuntime/labels.go.
"""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from kubeling.machinery.objects import Object, annotations_of, dig
from kubeling.machinery.quantity import parse_quantity
from kubeling.rules.pod_references import MIRROR_ANNOTATION
from kubeling.rules.pods import all_containers, qos_class
from kubeling.runtime.containerd.cgroups import CPU_PERIOD, Cgroups, Limits
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.security import container_security, sandbox_security
from kubeling.runtime.protocol import Launch, Mount
from kubeling.runtime.state import PodRef

POD_LABELS = ("io.kubernetes.pod.namespace", "io.kubernetes.pod.name", "io.kubernetes.pod.uid")
IMAGE_ANNOTATION, BACKOFF_ANNOTATION = "io.kubeling.image", "io.kubeling.back-off"
RESOURCES_ANNOTATION, MESSAGE_ANNOTATION = "io.kubeling.resources", "io.kubeling.message-policy"
STOPPING_ANNOTATION = "io.kubeling.stopping"

_PROPAGATIONS = ("None", "HostToContainer", "Bidirectional")
_NEVER_KILLED, _KILLED_FIRST = -997, 1000


def log_name(container: str, attempt: int) -> str:
    return f"{container}.{attempt}.log"


def unsupported_features(spec: Object, offered: Any) -> Iterator[str]:
    """What the pod asks for and would not get. It is refused, not run without.

    `offered` is CRI's status. It must be consulted, since containerd ignores in silence the fields
    that it does not know.
    """
    if spec.get("hostUsers") is False:
        yield "hostUsers: false"
    is_strict = spec["securityContext"].get("supplementalGroupsPolicy") == "Strict"
    if is_strict and not offered.features.supplemental_groups_policy:
        yield "supplementalGroupsPolicy: Strict before containerd 2"
    recurses = any(each.features.recursive_read_only_mounts for each in offered.runtime_handlers)
    for container in all_containers(spec):
        mounts = container.get("volumeMounts", ())
        if not recurses and any(each.get("recursiveReadOnly") == "Enabled" for each in mounts):
            yield "recursiveReadOnly: Enabled before containerd 2"


def sandbox_config(
    layout: Layout, cgroups: Cgroups, pod: Object, attempt: int, host_name: str
) -> Object:
    ref = PodRef.of(pod)
    return {
        "metadata": ref._asdict() | {"attempt": attempt},
        "hostname": host_name,
        "log_directory": str(layout.logs(ref.uid)),
        "labels": dict(zip(POD_LABELS, ref, strict=True)),
        "annotations": {STOPPING_ANNOTATION: json.dumps(_for_stopping(pod))},
        "linux": {
            "cgroup_parent": f"/{cgroups.of_pod(pod)}" if cgroups.are_available else "",
            "security_context": sandbox_security(pod["spec"]),
        },
    }


def _for_stopping(pod: Object) -> Object:
    """As much of the pod as it takes to stop it properly when there is no API to ask."""
    spec = _only(pod["spec"], "terminationGracePeriodSeconds", "priority")
    for field in ("initContainers", "containers"):
        containers = pod["spec"].get(field, ())
        spec[field] = [_only(c, "name", "restartPolicy", "lifecycle", "ports") for c in containers]
    marks = _only(annotations_of(pod), MIRROR_ANNOTATION)
    return {"metadata": _only(pod["metadata"], "uid") | {"annotations": marks}, "spec": spec}


def _only(obj: Object, *fields: str) -> Object:
    return {field: obj[field] for field in fields if field in obj}


def container_config(
    layout: Layout, cgroups: Cgroups, launch: Launch, image: Any, mounts: Sequence[Mount]
) -> Object:
    spec, labels = launch.spec, dict(zip(POD_LABELS, PodRef.of(launch.pod), strict=True))
    resources = cri_resources(cgroups, launch.pod, Limits.of_container(spec["resources"]))
    return {
        "metadata": {"name": spec["name"], "attempt": launch.attempt},
        "image": {"image": image.id},
        "command": launch.command,
        "args": launch.arguments,
        "working_dir": spec.get("workingDir", ""),
        "envs": [{"key": key, "value": value} for key, value in launch.environment.items()],
        "mounts": list(map(_mount, mounts)),
        "devices": list(_devices(launch)),
        "labels": labels | {"io.kubernetes.container.name": spec["name"]},
        "annotations": {
            IMAGE_ANNOTATION: spec["image"],
            BACKOFF_ANNOTATION: str(launch.restart_delay),
            RESOURCES_ANNOTATION: json.dumps(spec["resources"]),
            MESSAGE_ANNOTATION: spec["terminationMessagePolicy"],
        },
        "log_path": log_name(spec["name"], launch.attempt),
        "stdin": spec.get("stdin", False),
        "stdin_once": spec.get("stdinOnce", False),
        "tty": spec.get("tty", False),
        "linux": {
            "resources": resources | {"oom_score_adj": _oom_score(launch)},
            "security_context": container_security(layout, launch, image),
        },
    }


def cri_resources(cgroups: Cgroups, pod: Object, limits: Limits) -> Object:
    """A container gets no swap, as with the kubelet's default `NoSwap`.

    Version 1 of cgroups limits only the sum of memory and swap, so there a container without a
    memory limit may still swap. Asking a kernel that does not count swap would fail the start.
    """
    if not cgroups.are_available:
        return {}
    resources: Object = {
        "cpu_period": CPU_PERIOD,
        "cpu_quota": limits.quota,
        "cpu_shares": limits.shares,
        "memory_limit_in_bytes": limits.memory,
    }
    if not cgroups.is_unified:
        with_swap = limits.memory if cgroups.counts_swap(pod) else 0
        return resources | {"memory_swap_limit_in_bytes": with_swap}
    # The kernel can then kill all of a container's processes at once, as Kubernetes asks.
    files = {"memory.oom.group": "1"}
    if cgroups.counts_swap(pod):
        files["memory.swap.max"] = "0"
    return resources | {"unified": files}


def _mount(mount: Mount) -> Object:
    return {
        "host_path": mount.source,
        "container_path": mount.target,
        "readonly": mount.read_only,
        "propagation": _PROPAGATIONS.index(mount.propagation),
        "recursive_read_only": mount.recursive,
    }


def _devices(launch: Launch) -> Iterator[Object]:
    for wanted in launch.spec.get("volumeDevices", ()):
        path, read_only, _ = launch.mounted[wanted["name"]]
        target, permissions = os.path.join("/", wanted["devicePath"]), "r" if read_only else "mrw"
        yield {"container_path": target, "host_path": path, "permissions": permissions}


def _oom_score(launch: Launch) -> int:
    """Whom the kernel kills first when the machine is out of memory: the highest score.

    Best-effort containers go first and guaranteed ones last. A burstable one goes the later, the
    more memory it requests.
    """
    spec = launch.pod["spec"]
    if qos_class(spec) == "Guaranteed" or spec.get("priorityClassName") == "system-node-critical":
        return _NEVER_KILLED
    if qos_class(spec) == "BestEffort":
        return _KILLED_FIRST
    requested = parse_quantity(dig(launch.spec, "resources", "requests", "memory", default="0"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    score = _KILLED_FIRST - _KILLED_FIRST * requested.value // memory
    return min(_KILLED_FIRST - 1, max(_KILLED_FIRST + _NEVER_KILLED, score))
