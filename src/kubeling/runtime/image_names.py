"""The names of images, such as `registry.example:5000/team/web:1`.

A short name implies a registry, a folder and a tag. Its first part is a registry only if it has a
dot or a colon, or is `localhost`.

Upstream: `ParseImageName`, in pkg/util/parsers.
"""

import re

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?"
_REFERENCE = rf"{_HOST}(?:/{_PART})+(?::\w[\w.-]{{0,127}})?(?:@[a-z0-9]+:[0-9a-f]{{32,}})?"
_LONGEST = 512

DOCKER_HUB = "docker.io"
_OLD_DOCKER_HUB = "index.docker.io"


def with_registry(name: str) -> str:
    """`web` and `docker.io/web` are `docker.io/library/web`, as containerd reads them."""
    registry, slash, path = name.partition("/")
    if not slash or (registry != "localhost" and not re.search("[.:]", registry)):
        registry, path = DOCKER_HUB, name
    if registry not in (DOCKER_HUB, _OLD_DOCKER_HUB):
        return name
    return f"{DOCKER_HUB}/{path}" if "/" in path else f"{DOCKER_HUB}/library/{path}"


def full_name(name: str) -> str:
    """`web` is `docker.io/library/web:latest`."""
    name = with_registry(name)
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def without_tag(name: str) -> str:
    """The name with neither its tag nor its digest."""
    folder, slash, last = name.partition("@")[0].rpartition("/")
    return folder + slash + last.partition(":")[0]


def is_image_name(name: str) -> bool:
    return len(name) <= _LONGEST and bool(re.fullmatch(_REFERENCE, full_name(name), re.ASCII))
