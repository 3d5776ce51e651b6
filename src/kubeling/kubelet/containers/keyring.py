"""Chooses the passwords in a pod's pull secrets that are meant for an image.

An entry of a secret names a registry, perhaps with a path in it, and its password must go to no
other. People write those names in many ways: `docker login` saves Docker Hub as
`https://index.docker.io/v1/`, whose images are called `docker.io/library/nginx` or just `nginx`,
and are served by `registry-1.docker.io`.

Upstream: `BasicDockerKeyring`, in pkg/credentialprovider/keyring.go.
Differs: an entry for one of Docker Hub's names fits all of them.
"""

import base64
import json
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from kubeling.kubelet.shared.sources import contents
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import SECRETS
from kubeling.runtime.image_names import DOCKER_HUB, with_registry, without_tag
from kubeling.runtime.protocol import PullCredential

_DOCKER_HUB_NAMES = (DOCKER_HUB, "index.docker.io", "registry-1.docker.io")


class KeyringEntry(NamedTuple):
    registry: str
    """A host, with its port if one was given. It may hold `*`."""
    path: str
    """What the paths of the images begin with."""
    credential: PullCredential


def entries_of(secret: Object | None) -> list[KeyringEntry]:
    """Reads a pull secret. Raises ValueError if it is missing, damaged or of another type."""
    if secret is None:
        raise ValueError("no such secret")
    files = contents(SECRETS, secret)
    try:
        if secret["type"] == "kubernetes.io/dockerconfigjson":
            registries = json.loads(files[".dockerconfigjson"]).get("auths") or {}
        else:
            registries = json.loads(files[".dockercfg"])
        return [_entry(url, fields) for url, fields in registries.items()]
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not a Docker configuration") from error


def credentials_for(image: str, entries: Iterable[KeyringEntry]) -> list[PullCredential]:
    """In the order in which to try them: the longest path first, and a name before a pattern."""
    registry, _, path = without_tag(with_registry(image)).partition("/")
    matching = [
        entry
        for entry in entries
        if _is_same_registry(entry.registry, registry.lower()) and path.startswith(entry.path)
    ]
    matching.sort(key=lambda entry: (-len(entry.path), "*" in entry.registry))
    return list(dict.fromkeys(entry.credential for entry in matching))


def _entry(url: str, fields: Object) -> KeyringEntry:
    registry, _, path = url.removeprefix("https://").removeprefix("http://").partition("/")
    version, _, rest = path.partition("/")
    if version in ("v1", "v2"):  # of the registry's API, which is no part of an image's name
        path = rest
    user, password = fields.get("username", ""), fields.get("password", "")
    if joined := fields.get("auth"):
        user, _, password = base64.b64decode(f"{joined}==").decode().partition(":")
    tokens = fields.get("identitytoken", ""), fields.get("registrytoken", "")
    credential = PullCredential(*map(str, (user, password, *tokens)))
    return KeyringEntry(registry.lower(), path, credential)


def _is_same_registry(named: str, registry: str) -> bool:
    """A `*` stands for no more than one label of the host's name, and never for its port."""
    if named == registry or (named in _DOCKER_HUB_NAMES and registry in _DOCKER_HUB_NAMES):
        return True
    pattern, _, named_port = named.partition(":")
    host, _, port = registry.partition(":")
    patterns, labels = pattern.split("."), host.split(".")
    same_host = len(patterns) == len(labels) and all(map(fnmatchcase, labels, patterns))
    return same_host and port == named_port
