"""Resource quantities such as `250m` and `1.5Gi`.

Floats would not do: three requests of `100m` must fit exactly into `300m`. So a quantity is a whole
number of billionths, and anything finer is rounded up. It also remembers the style of its suffix,
so that a sum of `Mi` is shown in `Mi` or `Gi` and not in `M`.

Upstream: `Quantity`, in staging/src/k8s.io/apimachinery/pkg/api/resource.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

Style = Literal["decimal", "binary", "exponent"]

_NANO = 10**9
_LARGEST = (2**63 - 1) * _NANO
_LARGEST_EXPONENT = 1000  # a power of ten costs time and memory in proportion to its exponent
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SUFFIXES = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_PATTERN = "^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$"
_SYNTAX = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?([eEinumkKMGTP]*[-+]?[0-9]*)")


@dataclass(frozen=True, order=True, slots=True)
class Quantity:
    nanos: int = 0
    style: Style = field(default="decimal", compare=False)

    @property
    def value(self) -> int:
        """Whole units, rounded up."""
        return -(-self.nanos // _NANO)

    @property
    def milli(self) -> int:
        """Thousandths, rounded up, as CPU is counted."""
        return -(-self.nanos // 10**6)

    def __bool__(self) -> bool:
        return self.nanos != 0

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nanos + other.nanos, self.style if self.nanos else other.style)

    def __sub__(self, other: "Quantity") -> "Quantity":
        return self + Quantity(-other.nanos, other.style)

    def __str__(self) -> str:
        """The canonical form: no fraction, and the largest suffix that loses nothing."""
        if not self.nanos:
            return "0"
        if self.style == "binary" and self.nanos % _NANO == 0 and abs(self.value) >= 1024:
            count, power = self.value, 0
            while count % 1024 == 0 and power < len(_BINARY) - 1:
                count, power = count // 1024, power + 1
            return f"{count}{_BINARY[power]}"
        count, exponent = self.nanos, -9
        while count % 1000 == 0 and (self.style == "exponent" or exponent < 18):
            count, exponent = count // 1000, exponent + 3
        if self.style == "exponent":
            return f"{count}e{exponent}" if exponent else str(count)
        return f"{count}{_SUFFIXES[exponent]}"


def respelled(text: str) -> str:
    """The text in which Kubernetes sends a quantity back.

    That is the canonical form, unless a quick look at the digits suggests that the text is
    canonical already. So `1.5Gi` becomes `1536Mi`, while `3.375M` and `+7Gi` stay as they are.
    """
    quantity = parse_quantity(text)
    found = _SYNTAX.fullmatch(text)
    assert found
    _, whole, fraction, suffix = found.groups("")
    digits = (whole.lstrip("0") or "0") + fraction
    if quantity.style == "binary":
        is_short = len(digits) <= 14 - 3 * _BINARY.index(suffix)
        stays = is_short and not fraction and int(digits) % 8 != 0
    else:
        exponent = (_DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])) - len(fraction)
        in_lowest_terms = exponent % 3 == 0 and digits[0] != "0" and not digits.endswith("000")
        stays = len(digits) <= 18 and exponent >= -9 and in_lowest_terms
    return text if stays else str(quantity)


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Quantity:
    """Raises ValueError, in Kubernetes' words, if the text is no quantity."""
    found = _SYNTAX.fullmatch(text)
    if not text or not found:
        raise ValueError(f"quantities must match the regular expression '{_PATTERN}'")
    sign, whole, fraction, suffix = found.groups("")
    digits = int(whole + fraction or "0")
    style: Style
    if suffix in _DECIMAL:
        style, exponent = "decimal", _DECIMAL[suffix]
    elif suffix in _BINARY:
        style, exponent, digits = "binary", 0, digits * 1024 ** _BINARY.index(suffix)
    elif re.fullmatch("[eE][-+]?[0-9]+", suffix) and abs(int(suffix[1:])) <= _LARGEST_EXPONENT:
        style, exponent = "exponent", int(suffix[1:])
    else:
        raise ValueError("unable to parse quantity's suffix")
    shift = exponent + 9 - len(fraction)
    nanos = digits * 10**shift if shift >= 0 else -(-digits // 10**-shift)
    if style == "binary":
        nanos = min(nanos, _LARGEST)
    return Quantity(-nanos if sign == "-" else nanos, style)
