"""Lists of resource amounts, and a container's requests and limits."""

from kubeling.model import names
from kubeling.model.objects import Object
from kubeling.model.quantity import Quantity, parse_quantity
from kubeling.registry.checks import Field

_OVERCOMMITTED = ("cpu", "memory", "ephemeral-storage")


def rounded(amounts: dict[str, str]) -> dict[str, str]:
    """Nothing is counted more finely than in thousandths."""
    parsed = {name: parse_quantity(text) for name, text in amounts.items()}
    result = {name: str(Quantity(q.milli * 10**6, q.style)) for name, q in parsed.items()}
    return amounts if result == amounts else result


def round_requirements(requirements: Object) -> Object:
    sides = {s: rounded(requirements[s]) for s in ("limits", "requests") if s in requirements}
    return requirements if requirements | sides == requirements else requirements | sides


def is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def check_amount(name: str, amount: Field) -> None:
    quantity = parse_quantity(amount.value)
    if quantity.nanos < 0:
        amount.invalid("must be greater than or equal to 0")
    if (is_extended(name) or name == "pods") and quantity.milli % 1000:
        amount.invalid("must be an integer")


def check_requirements(resources: Field) -> None:
    limits, requests = resources["limits"], resources["requests"]
    for side in (limits, requests):
        for name, amount in side.entries():
            amount.holding(name).must_match(names.qualified_name)
            if "/" not in name and name not in _OVERCOMMITTED and not name.startswith("hugepages-"):
                amount.holding(name).invalid("must be a standard resource for containers")
            check_amount(name, amount)
    for name, request in requests.entries():
        exact = is_extended(name) or name.startswith("hugepages-")
        if not (limit := limits.key(name).value):
            if exact:
                limits.missing("Limit must be set for non overcommitable resources")
        elif exact and parse_quantity(request.value) != parse_quantity(limit):
            requests.holding(request.value).invalid(f"must be equal to {name} limit of {limit}")
        elif parse_quantity(request.value) > parse_quantity(limit):
            demand = f"must be less than or equal to {name} limit of {limit}"
            requests.holding(request.value).invalid(demand)
