"""Works out the most that an expression can cost, before it ever runs.

`self.all(x, x.contains("a"))` costs the length of the list times the length of a string. The schema
bounds both, by `maxItems` and `maxLength` or else by the size of a request. A CRD whose rule might
cost too much is refused, which is why its author is told to add such bounds.

The estimate follows Kubernetes' own, quirks included: a higher one would refuse CRDs that work
there.

Upstream: `checker.Cost`, in the library cel-go, and `CostEstimator`, in
staging/src/k8s.io/apiserver/pkg/cel/library/cost.go.
"""

from collections.abc import Mapping
from dataclasses import replace

from kubeling.cel import types
from kubeling.cel.library.declaring import UNBOUNDED, Bound, Overload
from kubeling.cel.syntax import Node
from kubeling.cel.types import Type
from kubeling.cel.values import size_of

LIST_COST, MAP_COST = 10, 30
LOOP_COSTS = {
    # once, and for each item: what the steps cost that Kubernetes expands the loop to
    "all": (1, 3),
    "exists": (1, 4),
    "one": (2, 2),
    "collect": (LIST_COST + 1, LIST_COST + 2),
    "remap": (MAP_COST + 1, 3),
    "gather": (MAP_COST + 1, 2),
}
_SCALARS = (types.BOOL, types.INT, types.UINT, types.DOUBLE, types.DURATION, types.TIMESTAMP)
_LOST = Type("", size=UNBOUNDED)
"""The place of a value whose path leads out of the schema."""

Scope = Mapping[str, Bound]


def estimate(root: Node, variables: Mapping[str, Type], *, entries_as_fields: bool) -> int:
    """The worst cost. `entries_as_fields` gives `map.key` the size that `map['key']` has."""
    places = {n: t.item if t.name == "optional_type" else t for n, t in variables.items()}
    estimator = _Estimator(next(iter(places.values()), _LOST), entries_as_fields)
    scope = {name: Bound(place.size, place=place) for name, place in places.items()}
    return min(UNBOUNDED, estimator.visit(root, scope)[0])


class _Estimator:
    def __init__(self, first: Type, entries_as_fields: bool) -> None:
        self._first, self._entries_as_fields = first, entries_as_fields

    def visit(self, node: Node, scope: Scope) -> tuple[int, Bound]:
        """The cost of the node, and what is known of its value."""
        cost, bound = self._visit(node, scope)
        scalar = node.type.item if node.type.name == "optional_type" else node.type
        size = 1 if bound.size >= UNBOUNDED and scalar in _SCALARS else min(bound.size, UNBOUNDED)
        return cost, replace(bound, size=size, type=node.type)

    def _visit(self, node: Node, scope: Scope) -> tuple[int, Bound]:
        if node.form == "literal":
            if isinstance(node.value, Type):  # a name, as Kubernetes counts it
                return 1, Bound(self._first.size)
            return 0, Bound(size_of(node.value), literal=node.value)
        if node.form == "name":
            return 1, scope[node.name]
        if node.form == "let":
            cost, bound = self.visit(node.parts[0], scope)
            rest, result = self.visit(node.parts[1], {**scope, node.variables[0]: bound})
            # Where the parser names the receiver of `optMap`, Kubernetes writes it out twice.
            cost += cost - 2 if node.variables[0].startswith("@") else LIST_COST
            return cost + rest, replace(result, place=None)
        if node.form in LOOP_COSTS:
            return self._loop(node, scope)
        visited = [self.visit(part, scope) for part in node.parts]
        costs, bounds = [cost for cost, _ in visited], [bound for _, bound in visited]
        sizes = [bound.size for bound in bounds]
        match node.form:
            case "has":
                return costs[0], Bound()
            case "select":
                owner = bounds[0].type
                reading = owner.name == "map" or owner.fields is not None
                return costs[0] + reading, self._under(bounds[0], node.name)
            case "list":
                return LIST_COST + sum(costs), Bound(len(sizes), entries=(1, max(sizes, default=0)))
            case "map":
                entries = max(sizes[::2], default=0), max(sizes[1::2], default=0)
                return MAP_COST + sum(costs), Bound(len(sizes) // 2, entries=entries)
        return self._call(node, costs, bounds)

    def _under(self, owner: Bound, step: str) -> Bound:
        """A field, or the `@keys`, `@items` or `@indices` of a collection."""
        if (place := owner.place) is None:
            # Kubernetes sizes the parts of a computed value as it does the first variable itself.
            # Rules in use depend on that to stay within their limit.
            place = self._first
        elif step == "@items" and place.parameters:
            place = place.item
        elif step == "@keys" and place.name == "map":
            place = place.parameters[0]
        elif self._entries_as_fields and place.name == "map":
            place = place.item
        else:
            place = (place.fields or {}).get(step, _LOST)
        if place is _LOST and owner.entries and step.startswith("@"):
            return Bound(owner.entries[step == "@items"], place=place)
        return Bound(place.size, place=place)

    def _call(self, node: Node, costs: list[int], bounds: list[Bound]) -> tuple[int, Bound]:
        match node.name:
            case "_&&_" | "_||_":
                return sum(costs), Bound()
            case "_?_:_":
                size = max(bounds[1].size, bounds[2].size)
                return costs[0] + max(costs[1:]), Bound(size, entries=_entries(*bounds[1:]))
            case "dyn":
                return costs[0] + 1, replace(bounds[0], place=None)
            case "_[_]" if bounds[0].type.name != "optional_type":
                item = self._under(bounds[0], "@items")
                size = bounds[0].entries[1] if bounds[0].entries else item.size
                return sum(costs) + 1, replace(item, size=size)
        if bounds and bounds[0].type.name == "list":
            item = self._under(bounds[0], "@items") if bounds[0].place else Bound()
            bounds[0] = replace(bounds[0], item_size=item.size)
        estimates = [_of_overload(overload, bounds) for overload in node.overloads]
        sizes = [size for _, size in estimates if size is not None]
        entries = _entries(*bounds) if node.name == "_+_" else None
        cost = sum(costs) + max(cost for cost, _ in estimates)
        return cost, Bound(max(sizes, default=UNBOUNDED), entries=entries)

    def _loop(self, node: Node, scope: Scope) -> tuple[int, Bound]:
        cost, range_ = self.visit(node.parts[0], scope)
        is_list = range_.type.name == "list"
        steps = ["@indices" if is_list else "@keys", "@items"]
        if is_list and len(node.variables) == 1:
            steps = ["@items"]
        bound = {n: self._under(range_, s) for n, s in zip(node.variables, steps, strict=False)}
        visited = []
        for part in node.parts[1:]:  # a comprehension would take one more frame for each level
            visited.append(self.visit(part, {**scope, **bound}))
        once, each = LOOP_COSTS[node.form]
        cost += once + range_.size * (each + sum(step for step, _ in visited))
        if node.type == types.BOOL:
            return cost, Bound(1)
        entries = (1, visited[-1][1].size) if node.form == "collect" else None
        return cost, Bound(range_.size, entries=entries)


def _of_overload(overload: Overload, bounds: list[Bound]) -> tuple[int, int | None]:
    if overload.estimate:
        return overload.estimate(*bounds)
    sizes = [bound.size for bound in bounds]
    return overload.cost(*sizes) if overload.cost else 1, overload.size and overload.size(*sizes)


def _entries(*bounds: Bound) -> tuple[int, int] | None:
    known = [bound.entries for bound in bounds if bound.entries]
    return (max(key for key, _ in known), max(item for _, item in known)) if known else None
