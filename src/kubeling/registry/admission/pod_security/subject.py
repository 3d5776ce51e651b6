"""The pod or template that is being checked, and the ways in which checks search it.

Most settings can be made in the pod's `securityContext` and in each container's. A violation names
all who are at fault: `pod and containers "a", "b" must not set runAsUser=0`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from kubeling.machinery.objects import Object, dig
from kubeling.registry.admission.pod_security.words import listed
from kubeling.rules.pods import all_containers


class Violation(NamedTuple):
    reason: str
    detail: str


class Finding(NamedTuple):
    """Who has set a field to a forbidden value, and those values. False if nobody has."""

    culprits: list[str]
    """Phrases, such as `pod` and `containers "a", "b"`."""
    values: list[Any]

    def __bool__(self) -> bool:
        return bool(self.culprits)

    @property
    def who(self) -> str:
        return " and ".join(self.culprits)


class Subject:
    """A pod or a template, with the version of the standard that it is held to."""

    def __init__(self, annotations: Object, spec: Object, minor: int) -> None:
        self.annotations = annotations
        self.spec = spec
        self.minor = minor
        """The 30 of `v1.30`. For `latest` it is the cluster's own."""
        self.containers = list(all_containers(spec))

    def offenders(self, offences: Callable[[Object], Iterable[Any]]) -> tuple[list[str], list[Any]]:
        """The names of the containers in which `offences` finds anything, and all that it finds."""
        found = [(each["name"], list(offences(each))) for each in self.containers]
        return [name for name, bad in found if bad], [value for _, bad in found for value in bad]

    def find(self, path: str, is_bad: Callable[[Any], Any]) -> Finding:
        """Who sets a field of the security context to a bad value."""

        def offences(holder: Object) -> list[Any]:
            value = setting(holder, path)
            return [value] if value is not None and is_bad(value) else []

        own = offences(self.spec)
        names, values = self.offenders(offences)
        culprits = ["pod"] if own else []
        culprits += [containers(names)] if names else []
        return Finding(culprits, own + values)

    def lacking(self, path: str) -> list[str]:
        """The containers that neither set a field of the security context nor inherit it."""
        if setting(self.spec, path) is not None:
            return []
        return [each["name"] for each in self.containers if setting(each, path) is None]


def setting(holder: Object, path: str) -> Any:
    """The value at a dotted path in the `securityContext` of a pod's spec or of a container."""
    return dig(holder, "securityContext", *path.split("."))


def containers(names: Sequence[str]) -> str:
    return listed("container", names)
