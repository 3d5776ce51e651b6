"""Sees to it that a container's image is here, by its pull policy and with its pod's secrets."""

import base64
import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial

from kubeling.kubelet.kit import Kit
from kubeling.kubelet.sources import contents
from kubeling.model.objects import Object, namespace_of
from kubeling.model.resources import SECRETS
from kubeling.model.times import go_duration
from kubeling.runtime.image_names import full_name, is_image_name, without_tag
from kubeling.runtime.protocol import Credential, RuntimeFailure
from kubeling.runtime.state import PodRef

_DOCKER_HUB = ("index.docker.io", "registry-1.docker.io")


async def image_is_here(kit: Kit, pod: Object, spec: Object) -> bool:
    """False while it is being pulled. The end of the pull wakes the pod."""
    ref, name, image, policy = PodRef.of(pod), spec["name"], spec["image"], spec["imagePullPolicy"]
    errand = ("pull", name, image)
    if kit.runtime.premises and not is_image_name(image):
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


async def _pull(kit: Kit, pod: Object, spec: Object) -> bool:
    name, image, begun_at = spec["name"], spec["image"], kit.now()
    kit.tell(pod, name, "Pulling", f'Pulling image "{image}"')
    credentials: list[Credential | None] = [*await _credentials(kit, pod, image)]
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


async def _credentials(kit: Kit, pod: Object, image: str) -> list[Credential]:
    """Those that are meant for the image, the most specific first."""
    entries: list[tuple[str, Credential]] = []
    unusable = []
    for reference in pod["spec"].get("imagePullSecrets", ()):
        if name := reference.get("name"):
            try:
                entries += _entries(await kit.sources.get(SECRETS, (namespace_of(pod), name)))
            except (ValueError, LookupError, TypeError, AttributeError):
                unusable.append(name)
    if unusable:
        message = f"Unable to retrieve some image pull secrets ({', '.join(unusable)}); "
        message += "attempting to pull the image may not succeed."
        kit.warn(pod, "", "FailedToRetrieveImagePullSecret", message)
    repository = without_tag(full_name(image))
    entries.sort(key=lambda entry: -len(entry[0]))
    return [credential for scope, credential in entries if _covers(scope, repository)]


def _entries(secret: Object | None) -> Iterator[tuple[str, Credential]]:
    if secret is None:
        raise LookupError
    files = contents(SECRETS, secret)
    if secret["type"] == "kubernetes.io/dockerconfigjson":
        registries = json.loads(files[".dockerconfigjson"]).get("auths") or {}
    else:
        registries = json.loads(files[".dockercfg"])
    for url, entry in registries.items():
        user, password = entry.get("username", ""), entry.get("password", "")
        if joined := entry.get("auth"):
            user, _, password = base64.b64decode(f"{joined}==").decode().partition(":")
        tokens = entry.get("identitytoken", ""), entry.get("registrytoken", "")
        yield _scope(url), Credential(*map(str, (user, password, *tokens)))


def _scope(url: str) -> str:
    """`https://index.docker.io/v1/` stands for all of `docker.io`."""
    host, _, path = url.rpartition("://")[2].partition("/")
    path = path[3:] if f"{path}/".startswith(("v1/", "v2/")) else path
    return f"{'docker.io' if host in _DOCKER_HUB else host}/{path}"


def _covers(scope: str, repository: str) -> bool:
    """A `*` stands for no more than one label of the host's name."""
    (pattern, _, prefix), (host, _, path) = scope.partition("/"), repository.partition("/")
    (pattern, _, wanted_port), (host, _, port) = pattern.partition(":"), host.partition(":")
    patterns, labels = pattern.split("."), host.split(".")
    same_host = len(patterns) == len(labels) and all(map(fnmatchcase, labels, patterns))
    return same_host and port == wanted_port and path.startswith(prefix)
