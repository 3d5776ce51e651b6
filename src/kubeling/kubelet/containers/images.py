"""Sees to it that a container's image is here, by its pull policy and with its pod's secrets."""

from functools import partial

from kubeling.kubelet.containers import keyring
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.machinery.objects import Object, namespace_of
from kubeling.machinery.resources import SECRETS
from kubeling.machinery.times import go_duration
from kubeling.runtime.image_names import is_image_name
from kubeling.runtime.protocol import PullCredential, RuntimeFailure
from kubeling.runtime.state import PodRef


async def image_is_here(kit: Dependencies, pod: Object, spec: Object) -> bool:
    """False while it is being pulled. The end of the pull wakes the pod."""
    ref, name, image, policy = PodRef.of(pod), spec["name"], spec["image"], spec["imagePullPolicy"]
    errand = ("pull", name, image)
    if kit.runtime.host_resources and not is_image_name(image):
        why = f'couldn\'t parse image name "{image}": invalid reference format'
        message = f'Failed to apply default image tag "{image}": {why}'
        kit.warn(pod, name, "InspectFailed", message)
        raise RuntimeFailure("InvalidImageName", message)
    if policy != "Always" and not kit.errands.has(ref, errand):
        if await kit.runtime.has_image(pod, spec):
            kit.tell(pod, name, "Pulled", f'Container image "{image}" already present on machine')
            return True
        if policy == "Never":
            message = f'Container image "{image}" is not present with pull policy of Never'
            kit.warn(pod, name, "ErrImageNeverPull", message)
            raise RuntimeFailure("ErrImageNeverPull", message)
    return bool(await kit.errands.outcome(ref, errand, partial(_pull, kit, pod, spec)))


async def _pull(kit: Dependencies, pod: Object, spec: Object) -> bool:
    name, image, begun_at = spec["name"], spec["image"], kit.now()
    kit.tell(pod, name, "Pulling", f'Pulling image "{image}"')
    credentials: list[PullCredential | None] = [*await _credentials(kit, pod, image)]
    failures = []
    for credential in credentials or [None]:
        try:
            size = await kit.runtime.pull_image(pod, spec, credential)
        except RuntimeFailure as failure:
            failures.append(str(failure))
        else:
            took = go_duration(round(kit.now() - begun_at, 3))
            figures = f"in {took} ({took} including waiting). Image size: {size} bytes."
            kit.tell(pod, name, "Pulled", f'Successfully pulled image "{image}" {figures}')
            return True
    why = ", ".join(dict.fromkeys(failures))
    kit.warn(pod, name, "Failed", f'Failed to pull image "{image}": {why}')
    raise RuntimeFailure("ErrImagePull", why)


async def _credentials(kit: Dependencies, pod: Object, image: str) -> list[PullCredential]:
    """Those that are meant for the image, the most specific first."""
    entries: list[keyring.KeyringEntry] = []
    unusable = []
    for reference in pod["spec"].get("imagePullSecrets", ()):
        if name := reference.get("name"):
            secret = await kit.sources.get(SECRETS, (namespace_of(pod), name))
            try:
                entries += keyring.entries_of(secret)
            except ValueError:
                unusable.append(name)
    if unusable:
        message = f"Unable to retrieve some image pull secrets ({', '.join(unusable)}); "
        message += "attempting to pull the image may not succeed."
        kit.warn(pod, "", "FailedToRetrieveImagePullSecret", message)
    return keyring.credentials_for(image, entries)
