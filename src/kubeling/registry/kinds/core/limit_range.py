"""LimitRange: the default, least and most resources for each pod, container or claim.

Missing defaults follow from one another: the limit from `max`, and the request from the limit or
else from `min`. The LimitRanger admission plugin applies them.

Upstream: pkg/registry/core/limitrange/strategy.go; ValidateLimitRange, in
pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import EMPTY, Object, uid_of, updated, with_metadata
from kubeling.machinery.resources import LIMIT_RANGES
from kubeling.registry.kinds.pod.amounts import (
    container_resource_name,
    may_overcommit,
    quantity_of,
    resource_name,
)
from kubeling.registry.rest.columns import NAME, Column, value_at
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.validation.checks import Field, Seen
from kubeling.rules.template_defaults import rounding

_BOUNDS = ("max", "min", "default", "defaultRequest", "maxLimitRequestRatio")
_ORDER = (
    # The lesser, the greater, and the one under whose path a wrong order is reported.
    ("min", "max", "min"),
    ("min", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "max", "defaultRequest"),
    ("defaultRequest", "default", "defaultRequest"),
    ("min", "default", "default"),
    ("default", "max", "default"),
)


def _default_item(item: Object) -> Object:
    if item["type"] == "Container":
        limits = item.get("max", EMPTY) | item.get("default", EMPTY)
        requests = item.get("min", EMPTY) | limits | item.get("defaultRequest", EMPTY)
        item = updated(item, default=limits or None, defaultRequest=requests or None)
    return rounding(*_BOUNDS)(item)


def _prepare(limit_range: Object, _: Object | None, request: Request) -> Object:
    """Alone among the kinds, it is given a name if it has none."""
    if request.name:
        return limit_range
    request.name = uid_of(limit_range)
    return with_metadata(limit_range, name=request.name)


def _type_name(name: str) -> list[str]:
    if complaints := names.qualified_name(name):
        return list(complaints)
    known = "/" in name or name in ("Pod", "Container", "PersistentVolumeClaim")
    return [] if known else ["must be a standard limit type or fully qualified"]


def _validate(limit_range: Field) -> None:
    types: Seen = set()
    for item in limit_range["spec"]["limits"]:
        type_ = item["type"].must_match(_type_name).unique(types).value
        rule = container_resource_name if type_ in ("Pod", "Container") else resource_name
        resources: dict[str, None] = {}
        bounds = [b for b in _BOUNDS if type_ != "Pod" or not b.startswith("default")]
        for bound in _BOUNDS:
            if bound not in bounds:
                item[bound].absent("may not be specified when `type` is 'Pod'")
                continue
            for name, amount in item[bound].entries():
                amount.holding(name).must_match(rule)
                resources[name] = None
        bounds_storage = item["min"]["storage"] or item["max"]["storage"]
        if type_ == "PersistentVolumeClaim" and not bounds_storage:
            item["limits"].missing(
                "either minimum or maximum storage value is required, but neither was provided"
            )
        for name in resources:
            _check_bounds(name, {bound: item[bound].key(name) for bound in bounds})


def _check_bounds(name: str, bounds: dict[str, Field]) -> None:
    given = {bound: quantity_of(amount) for bound, amount in bounds.items() if amount}
    for low, high, blamed in _ORDER:
        if low in given and high in given and given[low] > given[high]:
            words = {"defaultRequest": "default request"}
            if low == "defaultRequest":
                words["default"] = "default limit"
            lesser, greater = (f"{words.get(b, b)} value {given[b]}" for b in (low, high))
            other = high if blamed == low else low
            shown = bounds[other if blamed == "default" else blamed].value
            bounds[blamed].holding(shown).invalid(f"{lesser} is greater than {greater}")
    if (ratio := given.get("maxLimitRequestRatio")) is not None:
        if ratio.milli < 1000:
            bounds["maxLimitRequestRatio"].invalid(f"ratio {ratio} is less than 1")
        if given.get("min") and "max" in given:
            widest = given["max"].milli / given["min"].milli
            if ratio.milli / 1000 > widest:
                complaint = f"ratio {ratio} is greater than max/min = {widest:f}"
                bounds["maxLimitRequestRatio"].invalid(complaint)
    limit, request = given.get("default"), given.get("defaultRequest")
    if not may_overcommit(name) and None not in (limit, request) and limit != request:
        bounds["defaultRequest"].invalid(
            f"default value {limit} must equal to defaultRequest value {request} in {name}"
        )


LIMIT_RANGE = Kind(
    LIMIT_RANGES,
    short_names=("limits",),
    defaults={"core.v1.LimitRangeItem": _default_item},
    prepare=_prepare,
    validate=_validate,
    columns=[NAME, Column("Created At", value_at("metadata.creationTimestamp"), type="date")],
    creates_on_update=True,
)
