"""Functions of lists, of lists taken as sets, and of optionals.

Upstream: `Lists`, in staging/src/k8s.io/apiserver/pkg/cel/library/lists.go, and cel-go's `Sets` and
`OptionalTypes`.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from kubeling.cel.errors import EvaluationError, no_such_overload
from kubeling.cel.library.declaring import OVERLOADS, Bound, declare, first, scan
from kubeling.cel.library.operators import ORDERED
from kubeling.cel.moments import CelDuration
from kubeling.cel.values import NONE, Optional, UInt, equal, fingerprint, lookup

_ZEROS = {"int": 0, "uint": UInt(0), "double": 0.0, "duration": CelDuration(0)}


def _apply(operator: str, *operands: Any) -> Any:
    """The type of a list's items shows only in the items."""
    for overload in OVERLOADS[operator]:
        if overload.accepts(operands):
            return overload.run(*operands)
    raise no_such_overload()


def _extreme(name: str, beats: str) -> Callable[[list[Any]], Any]:
    def find(items: list[Any]) -> Any:
        if not items:
            raise EvaluationError(f"{name} called on empty list")
        return functools.reduce(lambda best, it: it if _apply(beats, it, best) else best, items)

    return find


def _summer(zero: Any) -> Callable[[list[Any]], Any]:
    return lambda items: functools.reduce(functools.partial(_apply, "_+_"), items or [zero])


def _is_sorted(items: list[Any]) -> bool:
    return not any(_apply("_>_", *pair) for pair in itertools.pairwise(items))


def _index(numbered: Iterable[tuple[int, Any]], value: Any) -> int:
    return next((index for index, item in numbered if equal(item, value)), -1)


def _estimate_walk(items: Bound, *_: Bound) -> tuple[int, None]:
    if items.type.name != "list":
        return scan(items.size), None
    textual = items.type.item.name in ("string", "bytes")
    return items.size * (1 + textual * scan(items.item_size)), None


def _declare_walk(signature: str, run: Callable[..., Any]) -> None:
    declare(signature, run, cost=first, estimate=_estimate_walk)


def _declare_relation(name: str, holds: Callable[[set[Any], set[Any]], bool], passes: int) -> None:
    declare(
        f"sets.{name}(list<A>, list<A>) bool",
        lambda left, right: holds(set(map(fingerprint, left)), set(map(fingerprint, right))),
        cost=lambda left, right: 1 + passes * left * right,
    )


def _value(optional: Optional) -> Any:
    if not optional.present:
        raise EvaluationError("optional.none() dereference")
    return optional.value


def _of_non_zero(value: Any) -> Optional:
    return Optional(True, value) if value and value != CelDuration(0) else NONE


def _unwrap(optionals: list[Any]) -> list[Any]:
    if not all(isinstance(each, Optional) for each in optionals):
        raise no_such_overload()
    return [each.value for each in optionals if each.present]


for _type in ("string", "bytes", "list<A>", "map<A,B>"):
    declare(f"size({_type}) int", len)
    declare(f"{_type}.size() int", len)
for _type in ORDERED:
    _declare_walk(f"list<{_type}>.isSorted() bool", _is_sorted)
    _declare_walk(f"list<{_type}>.min() {_type}", _extreme("min", "_<_"))
    _declare_walk(f"list<{_type}>.max() {_type}", _extreme("max", "_>_"))
for _type, _zero in _ZEROS.items():
    _declare_walk(f"list<{_type}>.sum() {_type}", _summer(_zero))
_declare_walk("list<A>.indexOf(A) int", lambda items, value: _index(enumerate(items), value))
_declare_walk(
    "list<A>.lastIndexOf(A) int", lambda items, value: _index([*enumerate(items)][::-1], value)
)

_declare_relation("contains", set.issuperset, 1)
_declare_relation("intersects", lambda left, right: not left.isdisjoint(right), 1)
_declare_relation("equivalent", lambda left, right: left == right, 2)

declare("optional.of(A) optional<A>", lambda value: Optional(True, value))
declare("optional.ofNonZeroValue(A) optional<A>", _of_non_zero)
declare("optional.none() optional<A>", lambda: NONE)
declare("optional.unwrap(list<optional<A>>) list<A>", _unwrap)
declare("list<optional<A>>.unwrapOpt() list<A>", _unwrap)
declare("list<A>.first() optional<A>", lambda items: lookup(items, 0))
declare("list<A>.last() optional<A>", lambda items: lookup(items, len(items) - 1))
declare("optional<A>.hasValue() bool", lambda optional: optional.present)
declare("optional<A>.value() A", _value)
# The evaluator runs these two itself, since they may leave the argument out.
declare("optional<A>.or(optional<A>) optional<A>", lambda a, b: a if a.present else b)
declare("optional<A>.orValue(A) A", lambda a, b: a.value if a.present else b)
