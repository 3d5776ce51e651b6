"""The `resize` subresource, through which a running pod's CPU and memory change.

Only the containers' resources and resize policies are taken from the body. The pod's QoS class must
stay the same, and no request or limit can be removed.

Upstream: podResizeStrategy, in pkg/registry/core/pod/strategy.go; ValidatePodResize, in
pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery.objects import EMPTY, Object, dig, updated, with_metadata, with_spec
from kubeling.registry.kinds.pod.validation import check_pod
from kubeling.registry.rest.kind import View
from kubeling.registry.validation.checks import Field
from kubeling.rules.pod_references import MIRROR_ANNOTATION
from kubeling.rules.pods import is_sidecar, qos_class

_LISTS = ("containers", "initContainers")
_SIDES = ("requests", "limits")


def _resized(asked: list[Object], stored: list[Object]) -> list[Object] | None:
    """Containers that do not line up are kept as they were sent, for validation to refuse."""
    if [container["name"] for container in asked] != [container["name"] for container in stored]:
        return asked or None
    return [
        updated(old, resources=new["resources"], resizePolicy=new.get("resizePolicy"))
        for new, old in zip(asked, stored, strict=True)
    ] or None


def _absorb(body: Object, stored: Object) -> Object:
    asked, spec = body["spec"], stored["spec"]
    lists = {name: _resized(asked.get(name) or [], spec.get(name) or []) for name in _LISTS}
    pod = with_spec(stored, **lists)
    return with_metadata(pod, managedFields=body["metadata"].get("managedFields"))


def _why_not_resizable(pod: Field) -> str:
    if pod["metadata"]["annotations"].key(MIRROR_ANNOTATION).value is not None:
        return "static pods cannot be resized"
    if pod["spec"]["os"]["name"].value == "windows":
        return "windows pods cannot be resized"
    if pod["spec"]["resources"].value:
        return "pods with pod-level resources cannot be resized"
    return ""


def _validate(pod: Field) -> None:
    if why := _why_not_resizable(pod):
        pod.key("").forbidden(why)
        return
    check_pod(pod)
    spec, status = pod["spec"], pod.value["status"]
    if qos_class(spec.value) != status["qosClass"]:
        spec.holding(status["qosClass"]).invalid(
            "Pod QOS Class may not change as a result of resizing"
        )
    running = [each for each in status.get("containerStatuses", ()) if "running" in each["state"]]
    if running and "resources" not in running[0]:
        spec.forbidden("Pod running on node without support for resize")
    aligned = [_lines_up(spec[name], name) for name in _LISTS]
    if all(aligned):
        for container in spec["containers"]:
            _check_resize(container, spec)
        for container in spec["initContainers"]:
            if is_sidecar(container.value):
                _check_resize(container, spec)
            elif container.changed:
                spec.forbidden("resources for non-sidecar init containers are immutable")


def _lines_up(containers: Field, name: str) -> bool:
    if len(containers.value or ()) != len(containers.old or ()):
        containers.forbidden(f"{name} may not be added or removed on resize")
        return False
    moved = [container["name"] for container in containers if container["name"].changed]
    for field in moved:
        field.forbidden(f"{name} may not be renamed or reordered on resize")
    return not moved


def _check_resize(container: Field, spec: Field) -> None:
    resources = container["resources"]
    for side in _SIDES:
        if (resources[side].old or EMPTY).keys() - (resources[side].value or EMPTY).keys():
            resources[side].forbidden(f"resource {side} cannot be removed")
    if _fixed_part(resources.value) != _fixed_part(resources.old):
        spec.forbidden("only cpu and memory resources are mutable")


def _fixed_part(resources: Object) -> Object:
    sides = {s: updated(dig(resources, s, default=EMPTY), cpu=None, memory=None) for s in _SIDES}
    return resources | sides


RESIZE_VIEW = View("resize", _absorb, _validate, untracked=("status",))
