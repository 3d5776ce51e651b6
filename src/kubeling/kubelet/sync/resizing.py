"""In-place resize: compares the `resources` that a pod's containers ask for and have.

A container has three sizes: what its spec asks for, what the node has allocated, and what the
runtime enforces. A resize moves from the first to the last, and may wait at each step.

Upstream: `computePodResizeAction`, in pkg/kubelet/kuberuntime/kuberuntime_manager.go.
"""

from collections.abc import Mapping

from kubeling.machinery.objects import Object, dig
from kubeling.rules.pods import container_statuses
from kubeling.runtime.state import Container

_LISTS = ("initContainers", "containers")

Sizes = Mapping[str, Object]
"""The `resources` of containers, by name."""


def sizes_of(spec: Object) -> Sizes:
    return {each["name"]: each["resources"] for field in _LISTS for each in spec.get(field, ())}


def reported_sizes(pod: Object) -> Sizes:
    """The sizes that the pod's status shows as in force."""
    return {s["name"]: s["resources"] for s in container_statuses(pod) if "resources" in s}


def with_sizes(spec: Object, sizes: Sizes) -> Object:
    """The spec with these sizes. If it has them already it is not copied, so `is` tells."""
    if all(sizes.get(name, asked) == asked for name, asked in sizes_of(spec).items()):
        return spec
    return spec | {
        field: [c | {"resources": sizes.get(c["name"], c["resources"])} for c in spec[field]]
        for field in _LISTS
        if field in spec
    }


def has_resized(before: Object, after: Object) -> bool:
    """Whether it is this change of status that shows the pod at the size that it asks for."""
    if "containerStatuses" not in before["status"]:
        return False
    spec = after["spec"]
    was_short = with_sizes(spec, reported_sizes(before)) is not spec
    return was_short and with_sizes(spec, reported_sizes(after)) is spec


def needs_restart(container: Object, run: Container) -> bool:
    """Whether its resize policy forbids the change to its size while it runs."""
    return any(
        dig(container["resources"], side, policy["resourceName"])
        != dig(run.resources, side, policy["resourceName"])
        for policy in container.get("resizePolicy", ())
        if policy["restartPolicy"] == "RestartContainer"
        for side in ("requests", "limits")
    )
