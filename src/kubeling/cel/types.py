"""CEL's static types. Those that come from a schema also bound the size of their values.

A property such as `max-age` or `namespace` is no CEL identifier, so fields go by escaped names:
`max__dash__age` and `__namespace__`.

Upstream: `DeclType`, in staging/src/k8s.io/apiserver/pkg/cel/types.go, and `Escape`, in
staging/src/k8s.io/apiserver/pkg/cel/escaping.go.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

MAX_REQUEST_BYTES = 3 * 1024 * 1024
_WORDS = (
    "true false null in as break const continue else for function if import let loop package "
    "namespace return var void while"
)
RESERVED_WORDS = frozenset(_WORDS.split())


def _detail(default: Any) -> Any:
    return field(default=default, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Type:
    """A type such as `list(string)`. Only its name and parameters count for equality."""

    name: str
    parameters: tuple["Type", ...] = ()
    fields: Mapping[str, "Type"] | None = _detail(None)
    """An object's fields, by their escaped names."""
    size: int = _detail(0)
    """The most bytes, items or entries."""
    min_bytes: int = _detail(1)
    """The length of the shortest value as JSON, which bounds how many fit in a request."""
    format: str = _detail("")
    identity: tuple[str, ...] | None = _detail(None)
    """For a list whose order means nothing: the keys of its items, or none for a set."""

    def __str__(self) -> str:
        if self.parameters:
            return f"{self.name}({', '.join(map(str, self.parameters))})"
        return _SHORT_NAMES.get(self.name, self.name)

    @property
    def item(self) -> "Type":
        """What a list, map or optional holds."""
        return self.parameters[-1] if self.parameters else DYN

    def bounded(self, size: int) -> "Type":
        return replace(self, size=size)

    def field_named(self, name: str) -> "Type | None":
        fields = self.fields or {}
        return fields.get(f"__{name}__" if name in RESERVED_WORDS and name not in fields else name)


BOOL = Type("bool", min_bytes=4)
INT, UINT, DOUBLE = Type("int"), Type("uint"), Type("double")
STRING, BYTES = Type("string", min_bytes=2), Type("bytes", min_bytes=2)
DURATION, TIMESTAMP = Type("google.protobuf.Duration"), Type("google.protobuf.Timestamp")
NULL, DYN = Type("null_type"), Type("dyn")
OPEN = Type("_")
"""The type of the items of `[]`, which take on the type of whatever they meet."""

_SHORT_NAMES = {DURATION.name: "duration", TIMESTAMP.name: "timestamp", NULL.name: "null"}
_NEVER_NULL = ("bool", "int", "uint", "double", "string", "bytes", "list", "map", "type")


def list_of(item: Type, size: int = 0) -> Type:
    return Type("list", (item,), size=size, min_bytes=2)


def map_of(item: Type, size: int = 0, key: Type = STRING) -> Type:
    return Type("map", (key, item), size=size, min_bytes=2)


def optional_of(item: Type) -> Type:
    return Type("optional_type", (item,))


def object_of(name: str, fields: Mapping[str, Type]) -> Type:
    return Type(name, fields=fields, min_bytes=2)


def common(left: Type, right: Type) -> Type | None:
    """The type that covers both, or None if they cannot meet."""
    if OPEN in (left, right):
        return right if left == OPEN else left
    if DYN in (left, right):
        return DYN
    if NULL in (left, right):
        other = right if left == NULL else left
        return None if other.name in _NEVER_NULL else other
    if left.name != right.name:
        return None
    if left.name == "type" or left == right:
        return left
    parameters = [common(*pair) for pair in zip(left.parameters, right.parameters, strict=True)]
    return None if None in parameters else Type(left.name, tuple(filter(None, parameters)))


def settled(type_: Type) -> Type:
    """The type with `dyn` in place of whatever is still `OPEN`."""
    if type_.parameters:
        return replace(type_, parameters=tuple(map(settled, type_.parameters)))
    return DYN if type_ == OPEN else type_


def escaped(name: str) -> str | None:
    """The identifier under which a property is known, if it has one."""
    if name in RESERVED_WORDS:
        return f"__{name}__"
    for plain, escape in _ESCAPES:
        name = name.replace(plain, escape)
    return name if name.isascii() and name.isidentifier() else None


_ESCAPES = (("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__"))
_ESCAPE = re.compile("__([a-z]+)__")


def unescaped(name: str) -> str:
    if "__" not in name:
        return name
    plain = {escape: text for text, escape in _ESCAPES}
    return _ESCAPE.sub(lambda found: plain.get(found[0], found[1]), name)
