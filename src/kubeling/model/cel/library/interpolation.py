"""`'%s of %d'.format([...])`."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from kubeling.model.cel.errors import EvaluationError
from kubeling.model.cel.library.conversions import double_text
from kubeling.model.cel.library.declaring import afford, declare, scan
from kubeling.model.cel.moments import Duration, Timestamp
from kubeling.model.cel.types import Type
from kubeling.model.cel.values import UInt, type_of

_CLAUSE = re.compile(r"%(?:\.([0-9]{1,3}))?(.?)", re.DOTALL)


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
        case str() | int() | Duration() | Timestamp():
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
        case Duration() | Timestamp():
            return f'{type_of(value)}("{value}")'
    return _shown(value)


def _clause(verb: str, precision: str, value: Any) -> str:
    kind = type(value)
    if verb == "s":
        return _shown(value)
    if (verb in "dboxX" and kind in (int, UInt)) or (verb == "b" and kind is bool):
        return format(int(value), verb)
    if verb in "xX" and kind in (str, bytes):
        digits: str = (value.encode() if kind is str else value).hex()
        return digits.upper() if verb == "X" else digits
    if verb in "fe" and kind is float:
        return format(value, f"{',' * (verb == 'f')}.{precision or 6}{verb}")
    raise EvaluationError(f"error during formatting: %{verb} cannot show a {type_of(value)}")


def _format(template: str, values: list[Any]) -> str:
    used = size = 0

    def fill(clause: re.Match[str]) -> str:
        nonlocal used, size
        if clause[0] == "%%":
            return "%"
        if not clause[2]:
            raise EvaluationError("unexpected end of string")
        if used == len(values):
            raise EvaluationError(f"index {used} out of range")
        text = _clause(clause[2], clause[1], values[used])
        used, size = used + 1, size + len(text)
        afford(size)
        return text

    return _CLAUSE.sub(fill, template)


declare("string.format(list<dyn>) string", _format, cost=scan)
