"""Fills values into a text, as in `'%s of %d'.format([name, count])`.

If the text and the list are both written out, the checker compares them before any run.

Upstream: `format` of the `Strings` extension, in the library cel-go.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kubeling.cel.errors import EvaluationError
from kubeling.cel.library.conversions import double_text
from kubeling.cel.library.declaring import afford, declare, scan
from kubeling.cel.moments import CelDuration, Timestamp
from kubeling.cel.types import Type
from kubeling.cel.values import type_of

_CLAUSE = re.compile(r"%(?:\.([0-9]{1,3}))?(.?)", re.DOTALL)
_HEX = "only integers, byte buffers, and strings can be formatted as hex"
_VERBS = {
    "s": ("", ()),
    "d": ("decimal clause can only be used on integers", ("int", "uint")),
    "f": ("fixed-point clause can only be used on doubles", ("double",)),
    "e": ("scientific clause can only be used on doubles", ("double",)),
    "b": ("only integers and bools can be formatted as binary", ("int", "uint", "bool")),
    "o": ("octal clause can only be used on integers", ("int", "uint")),
    "x": (_HEX, ("int", "uint", "string", "bytes")),
    "X": (_HEX, ("int", "uint", "string", "bytes")),
}


def _shown(value: Any) -> str:
    match value:
        case bool() | None:
            return json.dumps(value)
        case float():
            return double_text(value)
        case bytes():
            return value.decode(errors="replace")
        case list():
            return f"[{', '.join(map(_shown_inside, value))}]"
        case Mapping():
            pairs = sorted((_shown_inside(key), _shown_inside(item)) for key, item in value.items())
            return f"{{{', '.join(map(':'.join, pairs))}}}"
        case Type():
            return value.name
        case str() | int() | CelDuration() | Timestamp():
            return str(value)
    raise EvaluationError(f"error during formatting: %s cannot show a {type_of(value)}")


def _shown_inside(value: Any) -> str:
    match value:
        case str():
            return json.dumps(value, ensure_ascii=False)
        case bytes():
            return f"b{_shown_inside(_shown(value))}"
        case float():
            return f"{value:.6f}" if math.isfinite(value) else f'"{double_text(value)}"'
        case CelDuration() | Timestamp():
            return f'{type_of(value)}("{value}")'
    return _shown(value)


def _misfit(verb: str, type_: Type) -> str | None:
    if verb not in _VERBS:
        return f'could not parse formatting clause: unrecognized formatting clause "{verb}"'
    demand, accepted = _VERBS[verb]
    if type_.name == "dyn" or not accepted or type_.name in accepted:
        return None
    return f"error during formatting: {demand}, was given {type_.name}"


def _clauses(template: str) -> list[re.Match[str]]:
    return [clause for clause in _CLAUSE.finditer(template) if clause[0] != "%%"]


def flaws(template: str, types: Sequence[Type]) -> Iterator[tuple[int | None, str]]:
    """Each with the index of the value that is to blame, if one is."""
    clauses = _clauses(template)
    for index, (clause, type_) in enumerate(zip(clauses, types, strict=False)):
        if misfit := _misfit(clause[2], type_):
            yield index, misfit
    if len(clauses) > len(types):
        yield None, f"index {len(types)} out of range"
    elif len(clauses) < len(types):
        counts = f"expected {len(clauses)}, got {len(types)}"
        yield None, f"too many arguments supplied to string.format ({counts})"


def _filled(verb: str, precision: str | None, value: Any) -> str:
    if misfit := _misfit(verb, type_of(value)):
        raise EvaluationError(misfit)
    if verb == "s":
        return _shown(value)
    if verb in "fe":
        return format(value, f"{',' * (verb == 'f')}.{precision or 6}{verb}")
    if isinstance(value, int):
        return format(int(value), verb)
    digits: str = (value.encode() if isinstance(value, str) else value).hex()
    return digits.upper() if verb == "X" else digits


def _format(template: str, values: list[Any]) -> str:
    if len(_clauses(template)) > len(values):
        raise EvaluationError(f"index {len(values)} out of range")
    remaining, size = iter(values), 0

    def fill(clause: re.Match[str]) -> str:
        nonlocal size
        text = "%" if clause[0] == "%%" else _filled(clause[2], clause[1], next(remaining))
        afford(size := size + len(text))
        return text

    return _CLAUSE.sub(fill, template)


declare("string.format(list<dyn>) string", _format, cost=scan)
