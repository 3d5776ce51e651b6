"""Resource quantities and semantic versions, as in `quantity('1Gi').isLessThan(limit)`.

Upstream: `Quantity` and `SemverLib`, in staging/src/k8s.io/apiserver/pkg/cel/library.
"""

import re
from dataclasses import dataclass
from typing import Any

from kubeling.cel.library.declaring import declare, opaque, scan, succeeds
from kubeling.machinery.quantity import Quantity, parse_quantity

_UNIT = 10**9
_NUMBER = "(0|[1-9][0-9]*)"
_WORDS = r"[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")


@dataclass(frozen=True, order=True, slots=True)
class Semver:
    numbers: tuple[int, ...]
    released: bool
    prerelease: tuple[tuple[bool, int, str], ...]
    """In the form in which they sort: numbers by their value, and before words."""


def parse_semver(text: str, normalize: bool = False) -> Semver:
    if normalize:
        parts = [re.sub("^0+(?=[0-9])", "", p) for p in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    found = _VERSION.fullmatch(text)
    words = found[4].split(".") if found and found[4] else []
    if not found or any(re.fullmatch("0[0-9]+", word) for word in words):
        raise ValueError(f'"{text}" is not a semantic version')
    ranks = tuple((False, int(w), "") if w.isdigit() else (True, 0, w) for w in words)
    return Semver(tuple(map(int, found.groups()[:3])), not words, ranks)


def _is_integer(quantity: Quantity) -> bool:
    return quantity.nanos % _UNIT == 0 and abs(quantity.value) < 2**63


def _as_integer(quantity: Quantity) -> int:
    if not _is_integer(quantity):
        raise ValueError("cannot convert value to integer")
    return quantity.value


def _compare(left: Any, right: Any) -> int:
    return int(left > right) - int(left < right)


QUANTITY = opaque("Quantity", "kubernetes.Quantity", Quantity)
declare("quantity(string) Quantity", parse_quantity, cost=scan)
declare("isQuantity(string) bool", succeeds(parse_quantity), cost=scan)
declare("sign(Quantity) int", lambda quantity: _compare(quantity.nanos, 0))
declare("Quantity.isInteger() bool", _is_integer)
declare("Quantity.asInteger() int", _as_integer)
declare("Quantity.asApproximateFloat() double", lambda quantity: quantity.nanos / _UNIT)
declare("Quantity.add(Quantity) Quantity", Quantity.__add__)
declare("Quantity.sub(Quantity) Quantity", Quantity.__sub__)
declare("Quantity.add(int) Quantity", lambda quantity, count: quantity + Quantity(count * _UNIT))
declare("Quantity.sub(int) Quantity", lambda quantity, count: quantity - Quantity(count * _UNIT))

SEMVER = opaque("Semver", "kubernetes.Semver", Semver)
for _parameters in ("string", "string, bool"):
    declare(f"semver({_parameters}) Semver", parse_semver, cost=scan)
    declare(f"isSemver({_parameters}) bool", succeeds(parse_semver), cost=scan)
for _index, _part in enumerate(("major", "minor", "patch")):
    declare(f"Semver.{_part}() int", lambda version, index=_index: version.numbers[index])

for _type in ("Quantity", "Semver"):
    declare(f"{_type}.isGreaterThan({_type}) bool", lambda left, right: left > right)
    declare(f"{_type}.isLessThan({_type}) bool", lambda left, right: left < right)
    declare(f"{_type}.compareTo({_type}) int", _compare)
