"""Whether a value fits its schema well enough for its fields to have owners.

This asks less than validation does: null fits anywhere, and any number is a number. It comes
first in an apply, and Kubernetes reports what it finds with code 500, in these words.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from kubeling.machinery.managed_fields.sets import shown
from kubeling.machinery.managed_fields.structure import Misfit, keyed_items
from kubeling.machinery.objects import EMPTY, canonical
from kubeling.machinery.schema.catalog import SchemaType

_MOST_COMPLAINTS = 100
_LONGEST_TEXT = 512
_NUMERIC = ((int, float), "numeric (int or float)")
_SCALAR = ((str, int, float, bool), "any scalar")
_EXPECTED: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "string"),
    "bytes": ((str,), "string"),
    "duration": ((str,), "string"),
    "bool": ((bool,), "boolean"),
    "int32": _NUMERIC,
    "int64": _NUMERIC,
    "float": _NUMERIC,
    "time": _SCALAR,
    "microtime": _SCALAR,
    "intorstring": _SCALAR,
    "struct": ((dict,), "map"),
    "map": ((dict,), "map"),
    "list": ((list,), "list"),
}
"""The Python types that each form takes, and its name in messages. Other forms take any value."""


def check_fit(type_: SchemaType, value: Any, known: Any = None, *, repeats: bool = False) -> None:
    """Raises Misfit if the value does not fit. What it shares with `known` is taken to fit.

    `repeats` allows several items with one key, which an object may have but no applied
    configuration.
    """
    found = list(islice(_complaints(type_, value, known, repeats), _MOST_COMPLAINTS))
    if found:
        raise Misfit(found[0] if len(found) == 1 else "\n  ".join(["errors:", *found]))


def _complaints(type_: SchemaType, value: Any, known: Any, repeats: bool) -> Iterator[str]:
    """Yields what does not fit. Each complaint begins with its path below this value."""
    if value is None or value is known or type_.form not in _EXPECTED:
        return
    classes, name = _EXPECTED[type_.form]
    if type(value) not in classes:
        yield f": expected {name}, got {canonical(value).decode()[:_LONGEST_TEXT]}"
    elif isinstance(value, dict):
        yield from _of_fields(type_, value, known if isinstance(known, dict) else EMPTY, repeats)
    elif isinstance(value, list):
        yield from _of_items(type_, value, repeats)


def _of_fields(
    type_: SchemaType, value: dict[str, Any], known: Any, repeats: bool
) -> Iterator[str]:
    for name, part in value.items():
        if type_.fields and not type_.item and name not in type_.fields:
            yield f".{name[:_LONGEST_TEXT]}: field not declared in schema"
            return
        for complaint in _complaints(type_.child(name), part, known.get(name), repeats):
            yield f".{name[:_LONGEST_TEXT]}{complaint}"


def _of_items(type_: SchemaType, items: list[Any], repeats: bool) -> Iterator[str]:
    keyed = type_.list_type in ("map", "set")
    indexed = ((f"i:{index}", item) for index, item in enumerate(items))
    seen = set()
    try:
        for step, item in keyed_items(type_, items) if keyed else indexed:
            if step in seen and not repeats:
                yield f": duplicate entries for key {shown(step)[:_LONGEST_TEXT]}"
            seen.add(step)
            for complaint in _complaints(type_.child(""), item, None, repeats):
                yield shown(step)[:_LONGEST_TEXT] + complaint
    except Misfit as error:
        yield f": {error}"
