"""What is known of an expression's value, and what the name of a variable says about it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from scripts.check_keys import schema
from scripts.check_keys.schema import UNKNOWN, Types


@dataclass(frozen=True)
class Word:
    """A string in the source that may be a key."""

    text: str
    line: int


@dataclass(frozen=True)
class Value:
    types: Types = UNKNOWN
    words: tuple[Word, ...] = ()
    """The literal strings that it may be, as for the variable of a loop over some keys."""
    members: tuple["Value", ...] = ()
    """What a loop over it yields, if the source spells that out."""
    entries: tuple["Value", ...] = ()
    """The values of a dict literal, whose keys are its members."""

    @property
    def item(self) -> "Value":
        """Any one of the values that a loop over it yields."""
        if self.members:
            return either(self.members)
        if schema.ANY in self.types:
            return ANYTHING
        return Value(schema.items_of(self.types) or UNKNOWN)

    @property
    def entry(self) -> "Value":
        """Any one of the values of a map."""
        if self.entries:
            return either(self.entries)
        if schema.fields_of(self.types):
            return ANYTHING
        return Value(schema.entries_of(self.types) or UNKNOWN)


ANYTHING = Value()
NOTHING = Value(frozenset())
"""None or an empty collection, which adds no type to `x.get("ports") or ()`."""


def either(values: Iterable[Value]) -> Value:
    """A value that may be any of these. Tuples of one length are joined place by place."""
    values = [value for value in values if value != NOTHING]
    if len(values) <= 1:
        return values[0] if values else NOTHING
    types = frozenset().union(*(value.types for value in values))
    words = tuple(dict.fromkeys(word for value in values for word in value.words))
    members = ()
    if len({len(value.members) for value in values}) == 1:
        members = tuple(map(either, zip(*(value.members for value in values), strict=True)))
    return Value(types, words, members)


def collection_of(*members: Value) -> Value:
    return Value(members=members) if members else NOTHING


def _called(name: str) -> Types:
    """What may go by a name such as `Secret`: that struct, and what any field `secret` holds."""
    field, fields = name[0].lower() + name[1:], schema.fields_of(UNKNOWN)
    held = fields.get(field, frozenset()) | schema.items_of(fields.get(f"{field}s", frozenset()))
    return schema.structs_ending(name) | held.intersection(schema.STRUCTS)


_KINDS = [struct for struct, fields in schema.STRUCTS.items() if {"kind", "metadata"} <= {*fields}]
_TELLING_NAMES = [kind.rpartition(".")[2] for kind in _KINDS]
_TELLING_NAMES += ["Claim", "Condition", "Container", "PodSpec", "Taint", "Toleration", "Volume"]
_TYPES_BY_NAME: dict[str, Types] = {
    **{re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower(): _called(name) for name in _TELLING_NAMES},
    "obj": frozenset(_KINDS),
    "meta": _called("Metadata"),
    "metadata": _called("Metadata"),
    "node": _called("Node") | _called("JSONSchemaProps"),  # a schema is a tree
    **dict.fromkeys(("labels", "annotations", "flags", "query"), frozenset(["{}string"])),
}


@cache
def named(variable: str) -> Value:
    """What a name such as `pod`, `old_pod` or `pods` says, where nothing else tells the type."""
    name = re.sub("^(old|new)_", "", variable.strip("_"))
    if name in _TYPES_BY_NAME:
        return Value(_TYPES_BY_NAME[name])
    if name.endswith("s") and name[:-1] in _TYPES_BY_NAME:
        return collection_of(Value(_TYPES_BY_NAME[name[:-1]]))
    return ANYTHING
