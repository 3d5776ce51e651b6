"""Looks up what a user has set for an image, as with `Cluster.script` and `commands`.

One image has many spellings: a chart may write `docker.io/library/busybox:1@sha256:...` where a
test says `busybox`. A key that missed it would leave the container plainly simulated, and the test
would pass without having tried anything. So a key counts if it is any spelling of the image.
"""

import glob
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Generic, TypeVar

from kubeling.runtime.image_names import DOCKER_HUB, full_name, with_registry, without_tag

T = TypeVar("T")


class ByImage(Generic[T]):
    """Its keys are images' names, with or without a tag or digest, or patterns with `*`."""

    def __init__(self, entries: Mapping[str, T] | None = None) -> None:
        self._entries: dict[str, T] = {}
        for key, value in (entries or {}).items():
            self.set(key, value)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def set(self, key: str, value: T) -> None:
        """Replaces the value under any spelling of this key."""
        others = (each for each in self._entries if _normalized(each) != _normalized(key))
        self._entries = {key: value} | {each: self._entries[each] for each in others}

    def get(self, image: str) -> T | None:
        """The value of the key that fits the image best."""
        keys = _keys_for(image, tuple(self._entries))
        return self._entries[keys[0]] if keys else None

    def keys_without_match(self, images: Iterable[str]) -> list[str]:
        keys = tuple(self._entries)
        return sorted(set(keys).difference(*(_keys_for(image, keys) for image in images)))


@lru_cache(maxsize=1024)
def _keys_for(image: str, keys: tuple[str, ...]) -> tuple[str, ...]:
    """Those that match, the best first: names by how much they say, then patterns by length."""
    exact = {with_registry(key): key for key in keys if "*" not in key}
    by_name = {_by_digest(name): key for name, key in exact.items()} | exact
    patterns = [key for key in keys if "*" in key and _matches(key, image)]
    return (
        *(by_name[name] for name in _names_of(full_name(image)) if name in by_name),
        *sorted(patterns, key=lambda pattern: -len(pattern.replace("*", ""))),
    )


def _names_of(name: str) -> list[str]:
    """With both its tag and its digest, then with either, then with neither."""
    return list(dict.fromkeys([name, _by_digest(name), name.partition("@")[0], without_tag(name)]))


def _by_digest(name: str) -> str:
    """Beside a digest, a tag says nothing."""
    _, at, digest = name.partition("@")
    return f"{without_tag(name)}@{digest}" if at else name


def _matches(pattern: str, image: str) -> bool:
    """What a short name implies counts only if the pattern has a `:` or a `/` to ask for it.

    Otherwise `*test*` would match every image with no tag, and `lib*` every official one.
    """
    names = _names_of(full_name(image) if ":" in pattern else with_registry(image))
    if "/" in pattern:
        spellings = [spelling for each in names for spelling in _spellings_of(each)]
    else:
        spellings = [min(_spellings_of(each), key=len) for each in names]
    only_stars = "*".join(map(glob.escape, pattern.split("*")))  # an IPv6 registry has brackets
    return any(fnmatchcase(spelling, only_stars) for spelling in (image, *spellings))


def _spellings_of(name: str) -> list[str]:
    """People leave out Docker Hub, and its folder of official images."""
    if not name.startswith(f"{DOCKER_HUB}/"):
        return [name]
    path = name.removeprefix(f"{DOCKER_HUB}/")
    short = path.removeprefix("library/")
    return [name, path, short, f"{DOCKER_HUB}/{short}"]


def _normalized(key: str) -> str:
    return key if "*" in key else with_registry(key)
