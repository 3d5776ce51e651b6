"""Lists of resource amounts, such as `{cpu: 500m}`: which names and which quantities they may have.

A name without a domain must be one that Kubernetes knows, and which those are depends on whether a
container, a quota or a LimitRange uses it.

Upstream: ValidateResourceQuantityValue, in pkg/apis/core/validation/validation.go;
pkg/apis/core/helper/helpers.go.
"""

from kubeling.machinery import names
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.registry.validation.checks import Field

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_COUNTED = (
    "pods",
    "resourcequotas",
    "services",
    "services.nodeports",
    "services.loadbalancers",
    "replicationcontrollers",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
)


def quantity_of(amount: Field) -> Quantity:
    return parse_quantity(amount.value or "0")


def is_huge_pages(name: str) -> bool:
    return name.startswith("hugepages-")


def may_overcommit(name: str) -> bool:
    """Whether a request for the resource may be lower than its limit."""
    return names.is_native_resource(name) and not is_huge_pages(name)


def is_quota_resource(name: str) -> bool:
    """Whether a quota may limit it under this unqualified name."""
    requested = name.removeprefix("requests.")
    if name in _COUNTED or name == "requests.storage" or is_huge_pages(requested):
        return True
    return requested in _COMPUTE or name.removeprefix("limits.") in _COMPUTE


def resource_name(name: str) -> list[str]:
    if complaints := names.qualified_name(name):
        return list(complaints)
    known = "/" in name or name == "storage" or is_quota_resource(name)
    return [] if known else ["must be a standard resource type or fully qualified"]


def container_resource_name(name: str) -> list[str]:
    if "/" not in name and name not in _COMPUTE and not is_huge_pages(name):
        return [*resource_name(name), "must be a standard resource for containers"]
    if not names.is_native_resource(name) and not names.is_extended_resource(name):
        return [*resource_name(name), "doesn't follow extended resource name standard"]
    return resource_name(name)


def check_amount(name: str, amount: Field) -> None:
    quantity = quantity_of(amount)
    if quantity.nanos < 0:
        amount.invalid("must be greater than or equal to 0")
    if quantity.milli % 1000 and (name in _COUNTED or names.is_extended_resource(name)):
        amount.invalid("must be an integer")


def check_amounts(amounts: Field, name_rule: names.Rule) -> None:
    for name, amount in amounts.entries():
        amount.holding(name).must_match(name_rule)
        check_amount(name, amount)


def check_sizes(sizes: Field) -> None:
    for _, size in sizes.entries():
        if quantity_of(size).nanos < 0:
            size.holding(quantity_of(size).value).invalid("must be a valid resource quantity")


def check_positive(amount: Field) -> None:
    if quantity_of(amount).nanos <= 0:
        amount.invalid("must be greater than zero")
