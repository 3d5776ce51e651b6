"""The `ephemeralcontainers` subresource, through which `kubectl debug` adds a container.

The list can only grow: what was added can be neither changed nor removed.

Upstream: podEphemeralContainersStrategy, in pkg/registry/core/pod/strategy.go.
"""

from kubeling.machinery.objects import Object, with_metadata, with_spec
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.kinds.pod.validation import check_pod
from kubeling.registry.rest.kind import View
from kubeling.registry.validation.checks import Field
from kubeling.rules.pod_references import MIRROR_ANNOTATION


def _absorb(body: Object, stored: Object) -> Object:
    pod = with_spec(stored, ephemeralContainers=body["spec"].get("ephemeralContainers"))
    return with_metadata(pod, managedFields=body["metadata"].get("managedFields"))


def _validate(pod: Field) -> None:
    if pod["metadata"]["annotations"].key(MIRROR_ANNOTATION).value is not None:
        pod.key("").forbidden("static pods do not support ephemeral containers")
        return
    check_pod(pod)
    containers = pod["spec"]["ephemeralContainers"]
    present = {container["name"]: container for container in containers.value or ()}
    for old in containers.old or ():
        if present.get(old["name"]) != old:
            fate = "changed" if old["name"] in present else "removed"
            containers.forbidden(
                f'existing ephemeral containers "{old["name"]}" may not be {fate}\n'
            )


EPHEMERAL_VIEW = View("ephemeralcontainers", _absorb, _validate, prepare=drop_disabled_fields)
