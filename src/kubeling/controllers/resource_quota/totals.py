"""A running sum of what a quota charges, so that no change costs a count of its whole namespace.

A terminating pod stops counting when its grace period is over, though no object changes then. So
each amount is kept with the time until which it counts.
"""

import math
from collections import Counter

from kubeling.clock.turns import in_turns
from kubeling.machinery.objects import Object
from kubeling.machinery.quantity import Quantity, Style
from kubeling.machinery.resources import PODS, Resource
from kubeling.rules.pods import Amounts, add_amounts
from kubeling.rules.quota.scopes import charge
from kubeling.rules.quota.usage import counts_until

_CHARGED_AT_ONCE = 250
_LASTING = "count/pods"


def full_charge(quota: Object, resource: Resource, obj: Object | None) -> Amounts:
    """What the object costs by the quota's spec, before any grace period has run out."""
    return charge(quota | {"status": {"hard": quota["spec"].get("hard", ())}}, resource, obj, now=0)


class Totals:
    def __init__(self) -> None:
        self._nanos: Counter[tuple[str, Style, float]] = Counter()
        """By limit, the style of the quantity, and the time until which it counts."""

    async def count(self, quota: Object, resource: Resource, objects: list[Object]) -> None:
        def add(obj: Object) -> None:
            self.add(resource, obj, full_charge(quota, resource, obj), 1)

        await in_turns(add, objects, _CHARGED_AT_ONCE)

    def add(self, resource: Resource, obj: Object | None, charged: Amounts, times: int) -> None:
        """Adds the amounts, or with `times=-1` takes them off again."""
        until = counts_until(obj) if obj and resource == PODS else math.inf
        for name, amount in charged.items():
            entry = name, amount.style, math.inf if name == _LASTING else until
            self._nanos[entry] += times * amount.nanos
            if not self._nanos[entry]:
                del self._nanos[entry]

    def amounts(self, now: float) -> Amounts:
        total: Amounts = {}
        for (name, style, until), nanos in sorted(self._nanos.items()):
            if now <= until:
                total = add_amounts(total, {name: Quantity(nanos, style)})
        return total

    def lapses(self) -> list[float]:
        """The times at which an amount stops counting."""
        return [until + 1 for _, _, until in self._nanos if until < math.inf]
