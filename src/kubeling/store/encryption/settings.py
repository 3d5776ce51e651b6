"""The EncryptionConfiguration document: which resources are encrypted, and with which keys.

No complaint here may quote a key, since it may end in a log that lies beside the data.

Upstream: `EncryptionConfiguration`, in
staging/src/k8s.io/apiserver/pkg/apis/apiserver/v1/types_encryption.go.
"""

import base64
from typing import Any, NamedTuple

from kubeling.machinery.settings import BadSetting, Settings

_KEY_SIZES = {"aescbc": (16, 24, 32), "aesgcm": (16, 24, 32), "secretbox": (32,)}
_NOT_SERVED = ("apiserveripinfo", "serviceipallocations", "servicenodeportallocations")


class ResourcePattern(NamedTuple):
    """A name such as `deployments.apps`, in which either part may be `*`."""

    plural: str
    group: str

    @classmethod
    def parse(cls, text: str) -> "ResourcePattern":
        plural, _, group = text.partition(".")
        return cls(plural, group)

    def wildcards(self) -> list["ResourcePattern"]:
        """Those that cover it, the narrower one first."""
        return [ResourcePattern("*", self.group), ResourcePattern("*", "*")]


class NamedKey(Settings, frozen=True):
    name: str
    secret: str

    def __post_init__(self) -> None:
        if not self.name:
            raise BadSetting("name", "required")
        try:
            self.material()
        except ValueError:
            raise BadSetting("secret", "must be in base64") from None

    def __repr__(self) -> str:
        return f"NamedKey({self.name!r})"

    def material(self) -> bytes:
        """Line breaks are skipped, as Go's decoder does."""
        return base64.b64decode(self.secret.replace("\r", "").replace("\n", ""), validate=True)


class KeyList(Settings, frozen=True):
    keys: tuple[NamedKey, ...] = ()

    def __post_init__(self) -> None:
        if not self.keys:
            raise BadSetting("keys", "at least one is required")


class NoKeys(Settings, frozen=True):
    """The `{}` of the provider `identity`."""


class Provider(Settings, frozen=True):
    aescbc: KeyList | None = None
    aesgcm: KeyList | None = None
    secretbox: KeyList | None = None
    identity: NoKeys | None = None
    kms: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.kms is not None:
            raise BadSetting("kms", "Kubeling has no KMS; use aesgcm, aescbc or secretbox")
        if len(named := self._named()) > 1:
            raise BadSetting("", f"has {' and '.join(named)}; give each a list item of its own")
        if not named:
            raise BadSetting("", "needs one of aesgcm, aescbc, secretbox and `identity: {}`")
        for index, key in enumerate(self.keys):
            if (size := len(key.material())) not in (sizes := _KEY_SIZES[self.name]):
                wanted = " or ".join(map(str, sizes))
                path = f"{self.name}.keys[{index}].secret"
                raise BadSetting(path, f"must be {wanted} bytes in base64, but is {size}")

    @property
    def name(self) -> str:
        return self._named()[0]

    @property
    def keys(self) -> tuple[NamedKey, ...]:
        listed = self.aescbc or self.aesgcm or self.secretbox
        return listed.keys if listed else ()

    def _named(self) -> list[str]:
        return [name for name in (*_KEY_SIZES, "identity") if getattr(self, name) is not None]


class ResourceRule(Settings, frozen=True):
    resources: tuple[str, ...] = ()
    providers: tuple[Provider, ...] = ()

    def __post_init__(self) -> None:
        for field in ("resources", "providers"):
            if not getattr(self, field):
                raise BadSetting(field, "at least one is required")
        patterns = self.patterns
        for index, (text, pattern) in enumerate(zip(self.resources, patterns, strict=True)):
            complaint = _complaint_about(text, pattern)
            others = patterns[:index] + patterns[index + 1 :]
            if not complaint and any(each in others for each in (pattern, *pattern.wildcards())):
                complaint = "overlaps with another item of this list"
            if complaint:
                raise BadSetting(f"resources[{index}]", f"{text!r} {complaint}")

    @property
    def patterns(self) -> list[ResourcePattern]:
        return [ResourcePattern.parse(each) for each in self.resources]


class EncryptionConfiguration(Settings, frozen=True):
    resources: tuple[ResourceRule, ...] = ()

    def __post_init__(self) -> None:
        if not self.resources:
            raise BadSetting("resources", "at least one is required")
        earlier: set[ResourcePattern] = set()
        for index, rule in enumerate(self.resources):
            for text, pattern in zip(rule.resources, rule.patterns, strict=True):
                if not earlier.isdisjoint(pattern.wildcards()):
                    complaint = f"{text!r} is masked by an earlier wildcard; put it before that"
                    raise BadSetting(f"resources[{index}].resources", complaint)
            earlier.update(rule.patterns)


def _complaint_about(text: str, pattern: ResourcePattern) -> str:
    if text != text.lower():
        return "must have no capital letters"
    if text == "*":
        return "is ambiguous; write '*.' for the core group, or '*.*' for all resources"
    if text in _NOT_SERVED:
        return "is no resource of the API"
    if pattern.group == "events.k8s.io":
        return "is stored as 'events'; write that"
    if pattern.group == "extensions":
        return "is in a group that has been removed"
    if pattern.group == "*" and pattern.plural != "*":
        return "must name its group"
    return ""
