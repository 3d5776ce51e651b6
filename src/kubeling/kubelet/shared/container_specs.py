"""Looks things up in the spec of one of a pod's containers."""

from kubeling.machinery.objects import EMPTY, Object, dig
from kubeling.rules.pods import all_containers

POST_START, PRE_STOP = "postStart", "preStop"


def container_spec(pod: Object, name: str) -> Object:
    """The main, init or ephemeral container of this name. It is empty if the pod has none."""
    return next((each for each in all_containers(pod["spec"]) if each["name"] == name), EMPTY)


def hook_of(spec: Object, purpose: str) -> Object | None:
    """The container's handler for `POST_START` or `PRE_STOP`."""
    hook: Object | None = dig(spec, "lifecycle", purpose)
    return hook
