"""ResourceQuota: limits on the sum of what a namespace's objects ask for, and on their number.

A scope such as BestEffort narrows which objects count, and allows only the resources that make
sense for it. The ResourceQuota admission plugin enforces the limits.

Upstream: pkg/registry/core/resourcequota/strategy.go; ValidateResourceQuota, in
pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery.objects import EMPTY, Object
from kubeling.machinery.resources import RESOURCE_QUOTAS
from kubeling.registry.kinds.pod.amounts import check_amounts, is_quota_resource, resource_name
from kubeling.registry.rest.columns import AGE, NAME, Cell, Column
from kubeling.registry.rest.kind import Deletion, Kind, status_view
from kubeling.registry.validation.checks import Field
from kubeling.rules.template_defaults import rounding

_OF_PODS = (
    "pods",
    "cpu",
    "memory",
    "limits.cpu",
    "limits.memory",
    "requests.cpu",
    "requests.memory",
)
_RESOURCES_IN_SCOPE = {
    "Terminating": _OF_PODS,
    "NotTerminating": _OF_PODS,
    "BestEffort": ("pods",),
    "NotBestEffort": _OF_PODS,
    "CrossNamespacePodAffinity": _OF_PODS,
    "PriorityClass": _OF_PODS,
    "VolumeAttributesClass": ("persistentvolumeclaims", "requests.storage"),
}
_SCOPES_WITH_VALUES = ("PriorityClass", "VolumeAttributesClass")
_ONLY_EXISTS = (
    "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, "
    "ResourceQuotaScopeNotTerminating, ResourceQuotaScopeBestEffort, "
    "ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity"
)


def _quota_resource_name(name: str) -> list[str]:
    known = "/" in name or is_quota_resource(name)
    return resource_name(name) + ([] if known else ["must be a standard resource for quota"])


def _validate(quota: Field) -> None:
    spec = quota["spec"]
    check_amounts(spec["hard"], _quota_resource_name)
    limited = [name for name in spec["hard"].value or () if is_quota_resource(name)]
    scopes, terms = spec["scopes"], spec["scopeSelector"]["matchExpressions"]
    if any(scope not in _RESOURCES_IN_SCOPE for scope in scopes.value or ()):
        scopes.invalid("unsupported scope")
    _check_scopes_fit(scopes, scopes.value or [], limited)
    _check_scopes_fit(terms, [term["scopeName"] for term in terms.value or ()], limited)
    for term in terms.value or ():
        _check_scope_term(terms.holding(term))
    if scopes.updating and set(scopes.value or ()) != set(scopes.old or ()):
        scopes.invalid("field is immutable")


def _check_scopes_fit(blamed: Field, scopes: list[str], limited: list[str]) -> None:
    known = _RESOURCES_IN_SCOPE.keys() & set(scopes)
    if any(name not in _RESOURCES_IN_SCOPE[scope] for scope in known for name in limited):
        blamed.invalid("unsupported scope applied to resource")
    if any(f"Not{scope}" in scopes for scope in known):
        blamed.invalid("conflicting scopes")


def _check_scope_term(term: Field) -> None:
    scope, operator, values = term["scopeName"], term["operator"], term["values"]
    if scope.value not in _RESOURCES_IN_SCOPE:
        scope.invalid("unsupported scope")
    elif scope.value not in _SCOPES_WITH_VALUES and operator.value != "Exists":
        operator.invalid(_ONLY_EXISTS)
    if operator.value in ("In", "NotIn"):
        values.required(
            "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector"
        )
    elif operator.value not in ("Exists", "DoesNotExist"):
        operator.invalid("not a valid selector operator")
    elif values:
        values.invalid(
            "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector"
        )


def _validate_status(quota: Field) -> None:
    for side in ("hard", "used"):
        check_amounts(quota["status"][side], _quota_resource_name)


def _usage(*, of_limits: bool) -> Cell:
    def cell(quota: Object, _: float) -> str:
        hard, used = (quota["status"].get(side, EMPTY) for side in ("hard", "used"))
        shown = (name for name in sorted(hard) if name.startswith("limits.") == of_limits)
        return ", ".join(f"{name}: {used.get(name, 0)}/{hard[name]}" for name in shown)

    return cell


RESOURCE_QUOTA = Kind(
    RESOURCE_QUOTAS,
    short_names=("quota",),
    defaults={
        "core.v1.ResourceQuotaSpec": rounding("hard"),
        "core.v1.ResourceQuotaStatus": rounding("hard", "used"),
    },
    validate=_validate,
    subresources=[status_view(_validate_status)],
    columns=[
        NAME,
        Column("Request", _usage(of_limits=False)),
        Column("Limit", _usage(of_limits=True)),
        AGE,
    ],
    deletion=Deletion(returns_object=True),
)
