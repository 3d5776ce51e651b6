"""What a pod and its containers ask for: requests, limits, overhead and claims on devices.

A request is at most its limit. For huge pages and extended resources, which cannot be
overcommitted, the two must be equal.

Upstream: validateResourceRequirements, in pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.kinds.pod.amounts import (
    check_amounts,
    container_resource_name,
    is_huge_pages,
    may_overcommit,
    quantity_of,
    resource_name,
)
from kubeling.registry.validation.checks import Field, Seen, passes_once
from kubeling.rules.pods import container_totals

_CLAIM_SOURCES = ("resourceClaimName", "resourceClaimTemplateName")


def is_pod_level(name: str) -> bool:
    """Whether the resource may stand in the pod's own `spec.resources`."""
    return name in ("cpu", "memory") or is_huge_pages(name)


@passes_once
def check_requirements(resources: Field) -> None:
    _check_requirements(resources, container_resource_name)


def check_overhead(overhead: Field) -> None:
    _check_requirements(overhead.holding({"limits": overhead.value}), container_resource_name)


def _check_requirements(resources: Field, name_rule: names.Rule) -> None:
    limits, requests = resources["limits"], resources["requests"]
    check_amounts(limits, name_rule)
    check_amounts(requests, name_rule)
    for name, request in requests.entries():
        limit, blamed = limits.key(name), requests.holding(request.value)
        if not limit:
            if not may_overcommit(name):
                limits.missing("Limit must be set for non overcommitable resources")
        elif not may_overcommit(name) and quantity_of(request) != quantity_of(limit):
            blamed.invalid(f"must be equal to {name} limit of {limit.value}")
        elif quantity_of(request) > quantity_of(limit):
            blamed.invalid(f"must be less than or equal to {name} limit of {limit.value}")
    given = [*limits.entries(), *requests.entries()]
    pages = [(name, amount) for name, amount in given if is_huge_pages(name)]
    for name, amount in pages:
        if not _is_whole_pages(name, amount):
            amount.invalid(f"{amount.value} is not positive integer multiple of {name}")
    if pages and not any(name in ("cpu", "memory") for name, _ in given):
        resources.forbidden("HugePages require cpu or memory")


def _is_whole_pages(name: str, amount: Field) -> bool:
    try:
        page = parse_quantity(name.removeprefix("hugepages-"))
    except ValueError:
        return False
    return page.nanos > 0 and page.milli % 1000 == 0 and quantity_of(amount).value % page.value == 0


def check_pod_resources(spec: Field) -> None:
    """Checks `spec.resources`, the budget that all of a pod's containers share."""
    resources = spec["resources"]
    if spec["os"]["name"].value == "windows":
        resources.forbidden("may not be set for a windows pod")
        return
    resources["claims"].absent("claims may not be set for Resources at pod-level")
    check_container_claims(resources["claims"], spec["resourceClaims"])
    _check_requirements(resources, resource_name)
    for side in ("limits", "requests"):
        needed = container_totals(spec.value, side)
        for name, amount in resources[side].entries():
            if not is_pod_level(name) and not resource_name(name):
                amount.holding(name).unsupported("cpu", "hugepages-", "memory")
            summed = side == "requests" or is_huge_pages(name)
            if summed and name in needed and needed[name] > quantity_of(amount):
                amount.invalid(
                    f"must be greater than or equal to aggregate container {side} of {needed[name]}"
                )
    for index, container in enumerate(spec["containers"]):
        for name, limit in container["resources"]["limits"].entries():
            shared = resources["limits"].key(name)
            if shared and quantity_of(limit) > quantity_of(shared):
                blamed = resources["containers"][index].key(name)["limits"].holding(limit.value)
                blamed.invalid(f"must be less than or equal to pod limits of {shared.value}")


def check_pod_claims(claims: Field) -> None:
    seen: Seen = set()
    for claim in claims:
        claim["name"].required().unique(seen).matches(names.dns_label)
        given = [claim[source] for source in _CLAIM_SOURCES if source in claim.value]
        if not given:
            claim.invalid("must specify one of: `resourceClaimName`, `resourceClaimTemplateName`")
        elif len(given) > 1:
            claim.invalid(
                "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified"
            )
        for source in given:
            source.matches_if_given(names.dns_subdomain)


@once_per_value
def _claim_names(claims: list[Object] | None) -> set[str]:
    return {claim["name"] for claim in claims or ()} - {""}


def check_container_claims(claims: Field, of_pod: Field) -> None:
    declared = _claim_names(of_pod.value)
    requests_by_name: dict[str, set[str]] = {}
    for claim in claims:
        name, request = claim["name"].value, claim["request"].value or ""
        if not name:
            claim.missing()
            continue
        # The whole claim overlaps with each of its requests.
        used = requests_by_name.setdefault(name, set())
        whole = not request or "" in used
        if used and (whole or request in used):
            claim.holding(name if whole else f"{name}/{request}").duplicate()
        claim["request"].matches(names.dns_label)
        used.add(request)
        if name not in declared:
            choices = f": {', '.join(sorted(declared))}" if declared else " which is empty"
            hint = f"must be one of the names in pod.spec.resourceClaims{choices}"
            claim.holding(name).not_found(hint)


def check_resize_policies(policies: Field, restart_policy: str) -> None:
    seen: Seen = set()
    for policy in policies:
        resource, restart = policy["resourceName"].value, policy["restartPolicy"].value
        policy.holding(resource).unique(seen)
        policies.holding(resource).required().one_of("cpu", "memory")
        policies.holding(restart).required().one_of("NotRequired", "RestartContainer")
        if restart_policy == "Never" and restart != "NotRequired":
            policies.holding(restart).invalid(
                "must be 'NotRequired' when `restartPolicy` is 'Never'"
            )
