"""The JSONPath of printer columns, and the plain paths that name a single field.

This is kubectl's dialect, not the standard's, as in
`.status.conditions[?(@.type=="Ready")].status`. A path is parsed into steps, each of which takes a
value and gives any number of values.

Upstream: `JSONPath`, in staging/src/k8s.io/client-go/util/jsonpath.
"""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from kubeling.registry.crd.schema import Schema

_Step = Callable[[Any], Iterable[Any]]

_TOKEN = re.compile(
    r"""\s+ | [$@] | (?P<descent>\.(?=\.)) | \.(?P<field>(?:\\.|[^\s.,\[\]$@{}\\])*)
    | \[\?\((?P<filter>(?:"[^"]*"|'[^']*'|[^)"'])*)\)\] | \[(?P<subscript>[^\]]*)\]""",
    re.VERBOSE,
)
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class JsonPath:
    def __init__(self, text: str) -> None:
        """Raises ValueError."""
        self._steps: list[_Step] = []
        position = 0
        while position < len(text):
            token = _TOKEN.match(text, position)
            if token is None:
                raise ValueError(f"unrecognized character in action: {text[position]}")
            if token.lastgroup:
                self._steps.append(_STEPS[token.lastgroup](token[token.lastgroup]))
            position = token.end()

    def find(self, value: Any) -> list[Any]:
        """All values at the path. A missing field gives none, and is no error."""
        found = [value]
        for step in self._steps:
            found = [result for each in found for result in step(each)]
        return found


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def _descend(value: Any) -> Iterator[Any]:
    if members := _members(value):
        yield value
        for member in members:
            yield from _descend(member)


def _field(text: str) -> _Step:
    if text == "*":
        return _members
    name = text.replace("\\", "")
    return lambda value: [value[name]] if isinstance(value, dict) and name in value else ()


def _subscript(text: str) -> _Step:
    if "," in text:
        steps = [_subscript(part.strip()) for part in text.split(",")]
        return lambda value: [result for step in steps for result in step(value)]
    if quoted := re.fullmatch("'([^']*)'", text):
        return JsonPath(f".{quoted[1]}").find
    if text != "*" and not re.fullmatch(r"(-?\d+)?(:(-?\d+)?(:([1-9]\d*)?)?)?", text):
        raise ValueError(f"invalid array index {text}")
    bounds = [int(part) if part.strip("*") else None for part in text.split(":")]
    if len(bounds) == 1 and bounds[0] is not None:
        bounds.append(None if bounds[0] == -1 else bounds[0] + 1)  # one index, as a slice
    return lambda value: value[slice(*bounds)] if isinstance(value, list) else ()


def _filter(text: str) -> _Step:
    parts = re.fullmatch("([^!<>=]+)([!<>=]+)(.+)", text)
    if parts is None:
        test: Callable[[Any], object] = JsonPath(text).find
    elif parts[2] in _COMPARISONS:
        test = partial(_holds, _operand(parts[1]), _COMPARISONS[parts[2]], _operand(parts[3]))
    else:
        raise ValueError(f"unrecognized filter operator {parts[2]}")
    return lambda value: filter(test, value) if isinstance(value, list) else ()


def _operand(text: str) -> _Step:
    text = text.strip()
    constant: object
    if text[:1] in ("'", '"'):
        constant = text[1:-1]
    elif text in ("true", "false"):
        constant = text == "true"
    elif re.fullmatch(r"[-+]?\d+(\.\d+)?", text):
        constant = float(text) if "." in text else int(text)
    else:
        return JsonPath(text).find
    return lambda _: [constant]


def _holds(left: _Step, compare: Callable[[Any, Any], bool], right: _Step, item: Any) -> bool:
    match [*left(item)], [*right(item)]:
        case [str() | int() | float() as a], [b] if type(a) is type(b):
            return compare(a, b)
    return False


_STEPS: dict[str, Callable[[str], _Step]] = {
    "descent": lambda _: _descend,
    "field": _field,
    "filter": _filter,
    "subscript": _subscript,
}


def resolve_field_path(schema: Schema, text: str, *, brackets: bool = True) -> tuple[str, Schema]:
    """Follows `.a.b` or `.a['b.c']`. Returns the path as a FieldError spells it, and its schema.

    Raises ValueError unless the schema has that field.
    """
    path, rest = "", text
    while rest:
        if rest[0] == "[" and not brackets:
            raise ValueError("array notation is not allowed")
        step = re.match(r"\.([^.\[\]]+)|\['((?:\\.|[^'\\])*)'\]", rest)
        if step is None:
            raise ValueError(f"expected [ or . but got: {re.split(r'(?<=.)[.[]', rest)[0]}")
        name = step[1] or re.sub(r"\\(.)", r"\1", step[2])
        if (child := schema.field(name)) is None:
            raise ValueError("does not refer to a valid field")
        path += f"[{name}]" if child is schema.additional else f".{name}"
        schema, rest = child, rest[step.end() :]
    return path, schema
