"""The PodSecurityConfiguration document: the standards of unlabelled namespaces, and exemptions.

Upstream: `PodSecurityConfiguration`, in staging/src/k8s.io/pod-security-admission/admission/api.
"""

from msgspec import field
from msgspec.structs import astuple

from kubeling.machinery import names
from kubeling.machinery.settings import BadSetting, Settings
from kubeling.registry.admission.pod_security.policy import PREFIX, Policy, policy_from


class Defaults(Settings, frozen=True, rename="kebab"):
    enforce: str = ""
    enforce_version: str = ""
    audit: str = ""
    audit_version: str = ""
    warn: str = ""
    warn_version: str = ""

    def __post_init__(self) -> None:
        for problem in self.as_policy().problems:
            raise BadSetting(problem.path.removesuffix("]").rpartition("/")[2], problem.message)

    def as_policy(self) -> Policy:
        """They read as a namespace's labels do, but `warn` does not follow `enforce`."""
        fields = zip(self.__struct_encode_fields__, astuple(self), strict=True)
        labels = {PREFIX + name: value for name, value in fields if value}
        return policy_from({f"{PREFIX}warn": "privileged"} | labels)


class Exemptions(Settings, frozen=True):
    usernames: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    runtime_classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check("usernames", self.usernames, lambda name: [] if name else ["must not be empty"])
        _check("namespaces", self.namespaces, names.dns_label)
        _check("runtimeClasses", self.runtime_classes, names.dns_subdomain)


class PodSecurityConfiguration(Settings, frozen=True):
    defaults: Defaults = field(default_factory=Defaults)
    exemptions: Exemptions = field(default_factory=Exemptions)


def _check(path: str, listed: tuple[str, ...], rule: names.Rule) -> None:
    seen = set()
    for index, name in enumerate(listed):
        if complaints := ["is given twice"] if name in seen else rule(name):
            raise BadSetting(f"{path}[{index}]", f"{name!r}: {complaints[0]}")
        seen.add(name)
