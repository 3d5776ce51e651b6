"""Turns quota around for scarce things: a namespace gets none unless a quota grants some.

Without a quota a namespace may use anything. So anybody could give a pod the highest priority, or
claim the dearest storage. What `limitedResources` names is refused where no quota counts it.

Upstream: `CheckRequest`, in staging/src/k8s.io/apiserver/pkg/admission/plugin/resourcequota.
"""

from typing import Literal

from kubeling.machinery import errors
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import RESOURCE_QUOTAS, Resource
from kubeling.machinery.settings import BadSetting, Settings
from kubeling.registry.admission.attributes import object_of, refusal
from kubeling.registry.admission.resource_quota import ResourceQuota, may_use_more
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry
from kubeling.rules.quota.scopes import charge, is_in_scope, scopes_of
from kubeling.rules.quota.usage import excess, usage_of


class Scope(Settings, frozen=True):
    scope_name: Literal[
        "Terminating",
        "NotTerminating",
        "BestEffort",
        "NotBestEffort",
        "PriorityClass",
        "CrossNamespacePodAffinity",
        "VolumeAttributesClass",
    ]
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", ""] = ""
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.scope_name.endswith("Class") and not self.operator:
            raise BadSetting("operator", "required")

    def __str__(self) -> str:
        return f"{{{self.scope_name} {self.operator} [{' '.join(self.values)}]}}"

    def holds(self, resource: Resource, obj: Object) -> bool:
        term = {"scopeName": self.scope_name, "operator": self.operator, "values": self.values}
        return is_in_scope(term, resource, obj)


class LimitedResource(Settings, frozen=True):
    resource: str
    api_group: str = ""
    match_contains: tuple[str, ...] = ()
    """Parts of the names by which quotas count, such as `.storageclass.storage.k8s.io/`."""
    match_scopes: tuple[Scope, ...] = ()

    def __post_init__(self) -> None:
        if not self.resource:
            raise BadSetting("resource", "required")


class ResourceQuotaConfiguration(Settings, frozen=True):
    limited_resources: tuple[LimitedResource, ...] = ()


class LimitingResourceQuota(ResourceQuota):
    def __init__(self, registry: Registry, settings: ResourceQuotaConfiguration) -> None:
        super().__init__(registry)
        self._limits = settings.limited_resources

    def applies(self, request: Request) -> bool:
        return bool(request.namespace)

    async def validate(self, attributes: AdmissionAttributes) -> None:
        if may_use_more(attributes):
            self._check_granted(attributes)
        await super().validate(attributes)

    def _check_granted(self, attributes: AdmissionAttributes) -> None:
        request, now = attributes.request, self.registry.clock.now()
        resource, obj, old = request.resource, object_of(attributes), attributes.old
        usage = usage_of(resource, obj, now)
        if not excess(usage, usage_of(resource, old, now) if old else {}):
            return  # what is older than the limit may stay as it is
        quotas = self.registry.table(RESOURCE_QUOTAS).scan(request.namespace)

        parts = [
            part
            for limit in self._limits
            if (limit.api_group, limit.resource) == (resource.group, resource.plural)
            for part in limit.match_contains
        ]
        scarce = {name for name in excess(usage, {}) if any(part in name for part in parts)}
        counted = {name for quota in quotas for name in charge(quota, resource, obj, now)}
        if lacking := sorted(scarce - counted):
            raise refusal(attributes, f"insufficient quota to consume: {','.join(lacking)}")

        terms = (term for quota in quotas for term in scopes_of(quota))
        granted = {term["scopeName"] for term in terms if is_in_scope(term, resource, obj)}
        scopes = (scope for limit in self._limits for scope in limit.match_scopes)
        if denied := [s for s in scopes if s.scope_name not in granted and s.holds(resource, obj)]:
            listed = " ".join(map(str, denied))
            raise errors.ApiError(f"insufficient quota to match these scopes: [{listed}]")
