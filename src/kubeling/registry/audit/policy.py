"""An `audit.k8s.io/v1` Policy, which says how much of each request is written down.

The first rule that matches decides, so a Policy starts with its exceptions: nothing for health
probes, only metadata for Secrets. Whatever a rule leaves out matches everything. A request that
matches no rule is not written down.

Upstream: `policyRuleEvaluator`, in staging/src/k8s.io/apiserver/pkg/audit/policy/checker.go.
"""

from typing import Literal, NamedTuple

from msgspec import field

from kubeling.machinery import names
from kubeling.machinery.objects import Object
from kubeling.machinery.settings import BadSetting, Settings
from kubeling.registry.auth.attributes import AuthorizationAttributes

Level = Literal["None", "Metadata", "Request", "RequestResponse"]
Stage = Literal["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"]


class Detail(NamedTuple):
    """What a Policy wants of one request."""

    level: Level
    omitted_stages: tuple[Stage, ...]
    omits_managed_fields: bool


class GroupResources(Settings, frozen=True):
    group: str = ""
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.group and (complaints := names.dns_subdomain(self.group)):
            raise BadSetting("group", complaints[0])
        if self.resource_names and not self.resources:
            raise BadSetting("resourceNames", "using resourceNames requires at least one resource")

    def matches(self, asked: AuthorizationAttributes) -> bool:
        """`pods` means pods alone, and not `pods/log`. `pods/*` means both."""
        if self.group != asked.group or not _allows(self.resource_names, asked.name):
            return False
        spellings = {"*", asked.permission.resource, f"{asked.resource}/*"}
        if asked.subresource:
            spellings.add(f"*/{asked.subresource}")
        return not self.resources or not spellings.isdisjoint(self.resources)


class Rule(Settings, frozen=True):
    level: Level
    users: tuple[str, ...] = ()
    user_groups: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()
    resources: tuple[GroupResources, ...] = ()
    namespaces: tuple[str, ...] = ()
    """The empty string stands for what lies in no namespace."""
    non_resource_urls: tuple[str, ...] = field(default=(), name="nonResourceURLs")
    omit_stages: tuple[Stage, ...] = ()
    omit_managed_fields: bool | None = None

    def __post_init__(self) -> None:
        for index, url in enumerate(self.non_resource_urls):
            if url != "*" and (not url.startswith("/") or "*" in url[:-1]):
                complaint = "must begin with '/', and may have '*' only as its last character"
                raise BadSetting(f"nonResourceURLs[{index}]", complaint)
        if self.non_resource_urls and (self.resources or self.namespaces):
            complaint = "rules cannot apply to both regular resources and non-resource URLs"
            raise BadSetting("nonResourceURLs", complaint)

    def matches(self, asked: AuthorizationAttributes) -> bool:
        if not (_allows(self.users, asked.user.name) and _allows(self.verbs, asked.verb)):
            return False
        if self.user_groups and set(self.user_groups).isdisjoint(asked.user.groups):
            return False
        if self.non_resource_urls:
            return not asked.resource and any(
                _covers(url, asked.path) for url in self.non_resource_urls
            )
        if not asked.resource:
            return not (self.namespaces or self.resources)
        is_named = not self.resources or any(each.matches(asked) for each in self.resources)
        return is_named and _allows(self.namespaces, asked.namespace)


class Policy(Settings, frozen=True):
    rules: tuple[Rule, ...]
    omit_stages: tuple[Stage, ...] = ()
    omit_managed_fields: bool = False
    metadata: Object | None = None

    def __post_init__(self) -> None:
        if not self.rules:
            raise BadSetting("rules", "must have at least one rule")

    def detail_for(self, asked: AuthorizationAttributes) -> Detail | None:
        """None if the request is not to be written down."""
        rule = next((each for each in self.rules if each.matches(asked)), None)
        if rule is None or rule.level == "None":
            return None
        omits = rule.omit_managed_fields
        if omits is None:
            omits = self.omit_managed_fields
        return Detail(rule.level, self.omit_stages + rule.omit_stages, omits)


def _allows(listed: tuple[str, ...], value: str) -> bool:
    return not listed or value in listed


def _covers(url: str, path: str) -> bool:
    return path.startswith(url[:-1]) if url.endswith("*") else path == url
