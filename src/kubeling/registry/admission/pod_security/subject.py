"""A pod or a template under examination, and the phrases in which its parts are blamed."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from kubeling.machinery.field_errors import shown
from kubeling.machinery.objects import Object, dig
from kubeling.rules.pods import all_containers


class Violation(NamedTuple):
    reason: str
    detail: str


class Finding(NamedTuple):
    culprits: list[str]
    """Phrases, such as `pod` and `containers "a", "b"`."""
    values: list[Any]

    def __bool__(self) -> bool:
        return bool(self.culprits)

    @property
    def who(self) -> str:
        return " and ".join(self.culprits)


class Subject:
    def __init__(self, annotations: Object, spec: Object, minor: int) -> None:
        self.annotations = annotations
        self.spec = spec
        self.minor = minor
        """Of the version of the standard."""
        self.containers = list(all_containers(spec))

    def offenders(self, offences: Callable[[Object], Iterable[Any]]) -> tuple[list[str], list[Any]]:
        """The names of the containers that have offences, and all of these."""
        found = [(each["name"], list(offences(each))) for each in self.containers]
        return [name for name, bad in found if bad], [value for _, bad in found for value in bad]

    def find(self, path: str, is_bad: Callable[[Any], Any]) -> Finding:
        """Who sets a field of the security context to a bad value."""

        def offences(holder: Object) -> list[Any]:
            value = setting(holder, path)
            return [value] if value is not None and is_bad(value) else []

        own, (names, values) = offences(self.spec), self.offenders(offences)
        return Finding(["pod"] * len(own) + [containers(names)] * bool(names), own + values)

    def lacking(self, path: str) -> list[str]:
        """The containers that neither set a field of the security context nor inherit it."""
        if setting(self.spec, path) is not None:
            return []
        return [each["name"] for each in self.containers if setting(each, path) is None]


def setting(holder: Object, path: str) -> Any:
    return dig(holder, "securityContext", *path.split("."))


def quoted(words: Iterable[str]) -> str:
    return ", ".join(f'"{word}"' for word in words)


def distinct(words: Iterable[str]) -> list[str]:
    return sorted(set(words))


def plural(noun: str, items: Sequence[object]) -> str:
    return noun if len(items) == 1 else f"{noun}s"


def listed(noun: str, names: Sequence[str]) -> str:
    return f"{plural(noun, names)} {quoted(names)}"


def containers(names: Sequence[str]) -> str:
    return listed("container", names)


def use(noun: str, names: Sequence[str]) -> str:
    return f"{listed(noun, names)} {'uses' if len(names) == 1 else 'use'}"


def assignments(annotations: Iterable[tuple[str, str]]) -> list[str]:
    return distinct(f"{key}={shown(value)}" for key, value in annotations)
