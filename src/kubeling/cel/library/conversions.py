"""Conversions from one type to another, such as `int("42")` and `string(1.5)`."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from kubeling.cel import moments
from kubeling.cel.errors import EvaluationError
from kubeling.cel.library.declaring import declare, first, scan
from kubeling.cel.library.operators import int64, uint64
from kubeling.cel.moments import SECOND, Timestamp
from kubeling.cel.types import Type
from kubeling.cel.values import type_of

_TRUTHS = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True)
_TRUTHS |= dict.fromkeys(("0", "f", "F", "false", "FALSE", "False"), False)
_DOUBLE = r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)|nan"


def double_text(number: float) -> str:
    """Go's `%g`: the shortest digits, with an exponent if it is below -4 or above 5."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
    digits = Decimal(repr(number)).normalize()
    if -4 <= digits.adjusted() < 6:
        return f"{digits:f}"
    return f"{digits.scaleb(-digits.adjusted()):f}e{digits.adjusted():+03}"


def _declare_checked(signature: str, convert: Callable[[Any], Any]) -> None:
    declare(signature, convert, vet=convert)


def _declare_parser(type_: str, parse: Callable[[str], Any], syntax: str = "(?s).*") -> None:
    def convert(text: str) -> Any:
        try:
            if re.fullmatch(syntax, text):
                return parse(text)
        except (ValueError, KeyError, EvaluationError):
            pass
        name = f"google.protobuf.{type_.title()}" if type_ in ("duration", "timestamp") else type_
        raise EvaluationError(f"type conversion error from 'string' to '{name}'")

    _declare_checked(f"{type_}(string) {type_}", convert)


def _truncated(number: float) -> int:
    return int(number) if math.isfinite(number) and number > -(2**63) else 2**64


def _decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeError:
        raise EvaluationError("invalid UTF-8 in bytes, cannot convert to string") from None


for _type in ("int", "uint", "double", "bool", "string", "bytes", "duration", "timestamp"):
    declare(f"{_type}({_type}) {_type}", lambda value: value)
declare("dyn(A) dyn", lambda value: value)
declare("type(A) type<A>", lambda value: Type(type_of(value).name))

_declare_checked("int(uint) int", lambda number: int64(int(number)))
_declare_checked("int(double) int", lambda number: int64(_truncated(number)))
declare("int(timestamp) int", lambda moment: moment.nanos // SECOND)
declare("int(duration) int", lambda span: span.nanos)
_declare_checked("uint(int) uint", uint64)
_declare_checked(
    "uint(double) uint", lambda number: uint64(-1 if number < 0 else _truncated(number))
)
declare("double(int) double", float)
declare("double(uint) double", float)
_declare_checked("timestamp(int) timestamp", lambda seconds: Timestamp(seconds * SECOND))
declare("bytes(string) bytes", str.encode, cost=scan, size=lambda size: 4 * size)

_declare_parser("int", lambda text: int64(int(text)), "[-+]?[0-9]+")
_declare_parser("uint", lambda text: uint64(int(text)), "[0-9]+")
_declare_parser("double", float, _DOUBLE)
_declare_parser("bool", _TRUTHS.__getitem__)
_declare_parser("duration", moments.parse_duration)
_declare_parser("timestamp", moments.parse_timestamp)

for _type in ("int", "uint", "duration", "timestamp"):
    declare(f"string({_type}) string", str)
declare("string(bool) string", lambda truth: str(truth).lower())
declare("string(double) string", double_text)
declare("string(bytes) string", _decoded, cost=scan, size=first, vet=_decoded)
