"""Makes sure that a container's image is on the node, by its pull policy.

`Always` asks the registry at each start, `IfNotPresent` only for a missing image, and `Never` fails
instead. A pull runs as a background task, and tries each of the pod's pull secrets that fits the
image.

Upstream: `EnsureImageExists`, in pkg/kubelet/images/image_manager.go.
Differs: the pulls of different pods always run in parallel, and there are no credential providers.
"""

from functools import partial

from kubeling.kubelet.containers import keyring
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.machinery.objects import Object, namespace_of
from kubeling.machinery.resources import SECRETS
from kubeling.machinery.times import go_duration
from kubeling.runtime.image_names import is_image_name
from kubeling.runtime.protocol import PullCredential, RuntimeFailure
from kubeling.runtime.state import PodRef


async def ensure_image(deps: Dependencies, pod: Object, spec: Object) -> bool:
    """Returns False while the image is being pulled. The end of the pull wakes the pod."""
    name, image, policy = spec["name"], spec["image"], spec["imagePullPolicy"]
    ref = PodRef.of(pod)
    task_name = "pull", name, image
    if deps.runtime.host_resources and not is_image_name(image):
        why = f'couldn\'t parse image name "{image}": invalid reference format'
        message = f'Failed to apply default image tag "{image}": {why}'
        deps.warn(pod, name, "InspectFailed", message)
        raise RuntimeFailure("InvalidImageName", message)
    if policy != "Always" and not deps.tasks.has(ref, task_name):
        if await deps.runtime.has_image(pod, spec):
            deps.event(pod, name, "Pulled", f'Container image "{image}" already present on machine')
            return True
        if policy == "Never":
            message = f'Container image "{image}" is not present with pull policy of Never'
            deps.warn(pod, name, "ErrImageNeverPull", message)
            raise RuntimeFailure("ErrImageNeverPull", message)
    return bool(await deps.tasks.outcome(ref, task_name, partial(_pull, deps, pod, spec)))


async def _pull(deps: Dependencies, pod: Object, spec: Object) -> bool:
    name, image, begun_at = spec["name"], spec["image"], deps.now()
    deps.event(pod, name, "Pulling", f'Pulling image "{image}"')
    credentials: list[PullCredential | None] = [*await _credentials(deps, pod, image)]
    failures = []
    for credential in credentials or [None]:
        try:
            size = await deps.runtime.pull_image(pod, spec, credential)
        except RuntimeFailure as failure:
            failures.append(str(failure))
        else:
            took = go_duration(round(deps.now() - begun_at, 3))
            figures = f"in {took} ({took} including waiting). Image size: {size} bytes."
            deps.event(pod, name, "Pulled", f'Successfully pulled image "{image}" {figures}')
            return True
    why = ", ".join(dict.fromkeys(failures))
    deps.warn(pod, name, "Failed", f'Failed to pull image "{image}": {why}')
    raise RuntimeFailure("ErrImagePull", why)


async def _credentials(deps: Dependencies, pod: Object, image: str) -> list[PullCredential]:
    """The pod's credentials for the image, the most specific first."""
    entries: list[keyring.KeyringEntry] = []
    unusable = []
    for reference in pod["spec"].get("imagePullSecrets", ()):
        if name := reference.get("name"):
            secret = await deps.sources.get(pod, SECRETS, (namespace_of(pod), name))
            try:
                entries += keyring.entries_of(secret)
            except ValueError:
                unusable.append(name)
    if unusable:
        message = f"Unable to retrieve some image pull secrets ({', '.join(unusable)}); "
        message += "attempting to pull the image may not succeed."
        deps.warn(pod, "", "FailedToRetrieveImagePullSecret", message)
    return keyring.credentials_for(image, entries)
