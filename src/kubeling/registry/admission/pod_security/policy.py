"""Reads the `pod-security.kubernetes.io/` labels of a namespace.

There are three modes: `enforce`, `warn` and `audit`. Each has a label for its level and one for its
version, such as `enforce: baseline` and `enforce-version: v1.30`. Without a `warn` label, what a
label enforces is also warned of.

Upstream: `PolicyToEvaluate`, in staging/src/k8s.io/pod-security-admission/api.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from kubeling.machinery import field_errors
from kubeling.machinery.field_errors import FieldError
from kubeling.machinery.release import Release
from kubeling.machinery.sharing import once_per_value

LEVELS = ("privileged", "baseline", "restricted")
PREFIX = "pod-security.kubernetes.io/"


class Standard(NamedTuple):
    """A level of the Pod Security Standards, as it was in one version of Kubernetes."""

    level: str = "privileged"
    version: str = "latest"

    def __str__(self) -> str:
        return f"{self.level}:{self.version}"

    @property
    def strictness(self) -> int:
        """Zero allows everything."""
        return LEVELS.index(self.level)

    def minor_in(self, release: Release) -> int:
        """The minor version whose checks apply. It is never newer than the cluster's."""
        if self.version == "latest":
            return release.minor
        return min(int(self.version.removeprefix("v1.")), release.minor)


class Policy(NamedTuple):
    """The standard of each mode, and what is wrong with the labels that name them."""

    enforce: Standard
    audit: Standard
    warn: Standard
    problems: list[FieldError]

    @property
    def demands(self) -> dict[str, Standard]:
        """The standards by their mode, without those that allow everything."""
        modes = {"enforce": self.enforce, "audit": self.audit, "warn": self.warn}
        return {mode: standard for mode, standard in modes.items() if standard.strictness}


@once_per_value
def policy_from(labels: Mapping[str, str]) -> Policy:
    """In a cluster that has no defaults."""
    return policy_over(Policy(Standard(), Standard(), Standard(), []), labels)


def policy_over(defaults: Policy, labels: Mapping[str, str]) -> Policy:
    found: list[FieldError] = []
    # A label that cannot be read must not open the namespace up.
    enforce = _standard(labels, "enforce", defaults.enforce, "restricted", found)
    audit = _standard(labels, "audit", defaults.audit, "privileged", found)
    warn = _standard(labels, "warn", defaults.warn, "privileged", found)
    only_enforces = f"{PREFIX}enforce" in labels and f"{PREFIX}warn" not in labels
    if only_enforces and enforce.strictness > warn.strictness:
        own_version = f"{PREFIX}warn-version" in labels
        warn = Standard(enforce.level, warn.version) if own_version else enforce
    return Policy(enforce, audit, warn, found)


def _standard(
    labels: Mapping[str, str], mode: str, default: Standard, fallback: str, found: list[FieldError]
) -> Standard:
    def complain(key: str, detail: str) -> None:
        found.append(field_errors.invalid(f"metadata.labels[{key}]", labels[key], detail))

    level_key, version_key = f"{PREFIX}{mode}", f"{PREFIX}{mode}-version"
    level, version = labels.get(level_key, default.level), labels.get(version_key, default.version)
    if level not in LEVELS:
        complain(level_key, f"must be one of {', '.join(LEVELS)}")
        level = fallback
    if not re.fullmatch(r"latest|v1\.(0|[1-9][0-9]{0,17})", version):
        complain(version_key, 'must be "latest" or "v1.x"')
        version = "latest"
    return Standard(level, version)
