"""Arithmetic, comparison and indexing.

An operator is a function with a name such as `_+_`. Integers have 64 bits, overflow is an error,
and division rounds towards zero, none of which holds for Python's own.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

from kubeling.cel.errors import EvaluationError
from kubeling.cel.library.declaring import Bound, afford, declare, scan
from kubeling.cel.values import UInt, Unordered, equal, lookup, select

ORDERED = ("int", "uint", "double", "bool", "duration", "timestamp", "string", "bytes")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def int64(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise EvaluationError("integer overflow")
    return number


def uint64(number: int) -> UInt:
    if not 0 <= number < 2**64:
        raise EvaluationError("unsigned integer overflow")
    return UInt(number)


def _quotient(left: int, right: int) -> int:
    if not right:
        raise EvaluationError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> int:
    if not right:
        raise EvaluationError("modulus by zero")
    return left - right * int64(_quotient(left, right)) if left < 0 else left % abs(right)


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _concatenate(left: list[Any], right: list[Any]) -> list[Any]:
    afford(len(left) + len(right))
    return left.merged(right) if isinstance(left, Unordered) else left + right


def _within(fit: Callable[[int], int], run: Callable[[int, int], int]) -> Callable[..., int]:
    return lambda left, right: fit(run(left, right))


def _shorter(left: int, right: int) -> int:
    return scan(min(left, right))


def _estimate_equality(left: Bound, right: Bound) -> tuple[int, None]:
    from_a_library = left.type == right.type and left.type.name.startswith(("kubernetes.", "net."))
    return 1 if from_a_library else _shorter(left.size, right.size), None


_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
for _symbol, _run in (_ARITHMETIC | {"/": _quotient, "%": _remainder}).items():
    declare(f"_{_symbol}_(int, int) int", _within(int64, _run))
    declare(f"_{_symbol}_(uint, uint) uint", _within(uint64, _run))
for _symbol, _run in (_ARITHMETIC | {"/": _divide}).items():
    declare(f"_{_symbol}_(double, double) double", _run)
declare("-_(int) int", lambda number: int64(-number))
declare("-_(double) double", operator.neg)
declare("_+_(list<A>, list<A>) list<A>", _concatenate, size=operator.add)
for _type in ("string", "bytes"):
    _signature = f"_+_({_type}, {_type}) {_type}"
    declare(_signature, operator.add, cost=lambda a, b: scan(a + b), size=operator.add)

for _symbol, _run in _COMPARISONS.items():
    for _type in ORDERED:
        _cost = _shorter if _type in ("string", "bytes") else None
        declare(f"_{_symbol}_({_type}, {_type}) bool", _run, cost=_cost)
    for _left, _right in itertools.permutations(ORDERED[:3], 2):
        declare(f"_{_symbol}_({_left}, {_right}) bool", _run)
declare("_==_(A, A) bool", equal, cost=_shorter, estimate=_estimate_equality)
declare("_!=_(A, A) bool", lambda left, right: not equal(left, right), cost=_shorter)

declare("!_(bool) bool", operator.not_)
# The evaluator runs these three itself, since they may leave an operand out.
declare("_&&_(bool, bool) bool", operator.and_)
declare("_||_(bool, bool) bool", operator.or_)
declare("_?_:_(bool, A, A) A", lambda condition, yes, no: yes if condition else no)

declare("_[_](list<A>, int) A", select)
declare("_[_](map<A,B>, A) B", select)
for _owner, _key in (("list<B>", "int"), ("map<A,B>", "A")):
    declare(f"_[_](optional<{_owner}>, {_key}) optional<B>", lookup)
    declare(f"_[?_](optional<{_owner}>, {_key}) optional<B>", lookup)
    declare(f"_[?_]({_owner}, {_key}) optional<B>", lookup)
declare("_?._(dyn, string) dyn", lookup)
declare(
    "@in(A, list<A>) bool",
    lambda value, items: any(equal(value, item) for item in items),
    cost=lambda _, count: count,
)
declare("@in(A, map<A,B>) bool", lambda key, entries: lookup(entries, key).present)
