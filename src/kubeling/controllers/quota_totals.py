"""A running sum of what a quota charges, so that no change costs a count of its whole namespace."""

from collections import Counter

from kubeling.clock.turns import in_slices
from kubeling.model.objects import Object, is_terminating
from kubeling.model.pods import Amounts, add_amounts
from kubeling.model.quantity import Quantity, Style
from kubeling.model.quota.scopes import charge
from kubeling.model.resources import PODS, Resource

_CHARGED_AT_ONCE = 250


class Totals:
    """A terminating pod is left out, since time alone can end its charge."""

    def __init__(self) -> None:
        self._nanos: Counter[tuple[str, Style]] = Counter()

    async def count(self, quota: Object, resource: Resource, objects: list[Object]) -> None:
        async for some in in_slices(objects, _CHARGED_AT_ONCE):
            for obj in some:
                self.add(resource, obj, charge(quota, resource, obj, now=0), 1)

    def add(self, resource: Resource, obj: Object | None, charged: Amounts, times: int) -> None:
        if obj and not (resource == PODS and is_terminating(obj)):
            for name, amount in charged.items():
                self._nanos[name, amount.style] += times * amount.nanos

    def amounts(self) -> Amounts:
        total: Amounts = {}
        for (name, style), nanos in sorted(self._nanos.items()):
            total = add_amounts(total, {name: Quantity(nanos, style)})
        return total
