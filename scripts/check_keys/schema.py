"""What the API's types have under each key, asked of a set of types at a time.

A type is spelt as in the table: `core.v1.Pod`, `[]core.v1.Container`, `{}string`, `int32`.
"""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "src/kubeling"

Types = frozenset[str]
"""All that a value may be."""

ANY = "any"
UNKNOWN: Types = frozenset([ANY])

_TABLE = json.loads((SOURCE / "machinery/schema/table.json").read_text())["types"]
_JSON_SCHEMA = "apiextensions.v1.JSONSchemaProps"
_SHORTEST_SLIP = 5  # most shorter words are a slip away from some field


def _fields_of(struct: str) -> dict[str, str]:
    fields = {}
    for row in _TABLE[struct]["fields"]:
        type_ = _JSON_SCHEMA if row["type"].startswith("schema-or-") else row["type"]
        fields |= _fields_of(type_) if row.get("inline") else {row["name"]: type_}
    return fields


STRUCTS = {struct: _fields_of(struct) for struct in _TABLE}
FIELD_NAMES = frozenset(name for fields in STRUCTS.values() for name in fields)


@cache
def fields_of(types: Types) -> dict[str, Types]:
    """The fields of the structs among these types. A value of unknown type may be any struct."""
    found = defaultdict(set)
    for struct in STRUCTS if ANY in types else types & STRUCTS.keys():
        for name, type_ in STRUCTS[struct].items():
            found[name].add(type_)
    return {name: frozenset(each) for name, each in found.items()}


def items_of(types: Types) -> Types:
    """What the lists among these types hold."""
    return _inside(types, "[]")


def entries_of(types: Types) -> Types:
    """What the maps among these types hold."""
    return _inside(types, "{}")


def _inside(types: Types, prefix: str) -> Types:
    return frozenset(each.removeprefix(prefix) for each in types if each.startswith(prefix))


def structs_ending(*endings: str) -> Types:
    """The structs whose names end so, in any group: `Role` gives ClusterRole too."""
    return frozenset(struct for struct in STRUCTS if struct.endswith(endings))


def structs_with(names: set[str]) -> Types:
    """The structs that have all of these fields."""
    return frozenset(struct for struct, fields in STRUCTS.items() if names <= fields.keys())


def describe(types: Types) -> str:
    """Names the types for an error message."""
    if ANY in types:
        return "any API type"
    names = sorted({each.rpartition(".")[2] for each in types & STRUCTS.keys()} or types)
    if len(names) > 3:
        return f"{names[0]}, {names[1]} or {len(names) - 2} other types"
    return " or ".join(names)


def nearest(key: str, names: Iterable[str]) -> str:
    """The name that was most likely meant, or nothing if there are none."""
    return "".join(difflib.get_close_matches(key, sorted(names), n=1, cutoff=0))


@cache
def is_slip(word: str, types: Types = UNKNOWN) -> bool:
    """Whether a word is no field, but one wrong, missing, extra or swapped letter away from one.

    With no type to go by, plain English would often count. So then a word must be long, begin in
    lower case, and differ by more than a plural's s.
    """
    if word in FIELD_NAMES or not re.fullmatch(r"[\w-]+", word):
        return False
    if ANY in types:
        is_plain_word = word.islower() and {f"{word}s", word.removesuffix("s")} & FIELD_NAMES
        if is_plain_word or len(word) < _SHORTEST_SLIP or not word[0].islower():
            return False
    return any(_is_one_edit(word.lower(), name.lower()) for name in fields_of(types))


def _is_one_edit(left: str, right: str) -> bool:
    if abs(len(left) - len(right)) > 1:
        return False
    while left and left[:1] == right[:1]:
        left, right = left[1:], right[1:]
    is_swap = left[:2] == right[:2][::-1] and left[2:] == right[2:]
    return is_swap or left[1:] in (right, right[1:]) or left == right[1:]
