"""The values that an expression works on as it runs.

JSON's own values stand for themselves, so most input needs no conversion. The schema matters where
CEL sees more than JSON does: a string may be a timestamp, and two lists that are declared sets are
equal in any order. `adapt` converts those, and an object's fields only when they are read.

Upstream: `UnstructuredToVal`, in staging/src/k8s.io/apiserver/pkg/cel/common/values.go.
"""

import base64
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kubeling.cel import types
from kubeling.cel.errors import EvaluationError, no_such_overload
from kubeling.cel.moments import CelDuration, Timestamp, schema_duration, schema_timestamp
from kubeling.cel.types import Type
from kubeling.machinery.objects import Object


class UInt(int):
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Optional:
    """A value that may be missing, as `self.?replicas` gives."""

    present: bool
    value: Any = None


NONE = Optional(False)


class Unordered(list[Any]):
    """A list that its schema declares a set, or a map under some keys of its items."""

    def __init__(self, items: Iterable[Any], keys: tuple[str, ...]) -> None:
        super().__init__(items)
        self.keys = keys

    def identify(self, item: Any) -> Hashable:
        if self.keys and isinstance(item, Mapping):
            return tuple(fingerprint(item.get(types.escaped(key))) for key in self.keys)
        return fingerprint(item)

    def merged(self, other: list[Any]) -> "Unordered":
        """An item that is here already keeps its place, and takes the other's value."""
        return Unordered({self.identify(i): i for i in (*self, *other)}.values(), self.keys)


class Computed(Mapping[str, Any]):
    """An object whose fields are worked out once, when first read."""

    def __init__(self, names: Iterable[str], compute: Callable[[str], Any]) -> None:
        self._names, self._compute = names, compute
        self._known: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            if name not in self._names:
                raise KeyError(name)
            self._known[name] = self._compute(name)
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return sum(1 for _ in self._names)


class TypedObject(Mapping[str, Any]):
    """A JSON object seen through its type. A field that is null counts as absent."""

    __slots__ = ("_known", "json", "type")

    def __init__(self, type_: Type, json: Object) -> None:
        self.type, self.json = type_, json
        self._known: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if (value := self._known.get(name)) is None:
            type_ = self.type.field_named(name)
            if type_ is None or (value := self.json.get(types.unescaped(name))) is None:
                raise KeyError(name)
            value = self._known[name] = adapt(type_, value)
        return value

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.type.fields or () if name in self)

    def __len__(self) -> int:
        return len(self.json)

    def whole(self) -> Object:
        """With the fields that the type does not declare, which still count for equality."""
        known = {types.unescaped(name): value for name, value in self.items()}
        return self.json | known


def adapt(type_: Type, value: Any) -> Any:
    """The value that a piece of JSON has under a type. Other values pass as they are."""
    kind = type(value)
    if type_.name == "optional_type" and kind is not Optional:
        return NONE if value is None else Optional(True, adapt(type_.item, value))
    if kind is dict and type_.fields is not None:
        return TypedObject(type_, value)
    if kind is dict and type_.name == "map":
        return {key: _adapt_item(type_.item, item) for key, item in value.items()}
    if kind is list and type_.name == "list":
        items = [_adapt_item(type_.item, item) for item in value]
        return items if type_.identity is None else Unordered(items, type_.identity)
    if kind is int and type_.name == "double":
        return float(value)
    if kind is float and type_.name == "int":
        raise EvaluationError("invalid data, expected int, got float64")
    if kind is str and type_.name != "string":
        return _from_text(type_, value)
    return value


def _adapt_item(type_: Type, item: Any) -> Any:
    """Kubernetes minds a `2.0` only if a rule reads it, and all items are adapted, read or not."""
    is_whole = type(item) is float and type_.name == "int" and item.is_integer()
    return int(item) if is_whole else adapt(type_, item)


def _from_text(type_: Type, text: str) -> Any:
    try:
        if type_ == types.BYTES:
            return base64.b64decode(text, b"-_", validate=True)
        if type_ == types.DURATION:
            return schema_duration(text)
        return schema_timestamp(text, type_.format) if type_ == types.TIMESTAMP else text
    except ValueError as error:
        raise EvaluationError(f"Invalid {type_} formatted string {text}: {error}") from None


TYPES: dict[type, Type] = {
    bool: types.BOOL,
    int: types.INT,
    UInt: types.UINT,
    float: types.DOUBLE,
    str: types.STRING,
    bytes: types.BYTES,
    type(None): types.NULL,
    CelDuration: types.DURATION,
    Timestamp: types.TIMESTAMP,
    list: Type("list"),
    Unordered: Type("list"),
    Optional: Type("optional_type"),
    Type: Type("type"),
}
"""Each library adds the classes of its own values."""
NUMBERS = (int, UInt, float)


def type_of(value: Any) -> Type:
    if isinstance(value, TypedObject):
        return value.type
    return TYPES.get(type(value)) or getattr(value, "type", None) or Type("map")


def size_of(value: Any) -> int:
    return len(value) if isinstance(value, str | list | dict | bytes) else 1


def equal(left: Any, right: Any) -> bool:
    """CEL's `==`. Numbers are equal across their types, but `true` is not 1."""
    if isinstance(left, list):
        return isinstance(right, list) and len(left) == len(right) and _same_items(left, right)
    if type(left) is str or not isinstance(left, Mapping | Optional):
        comparable = type(left) is type(right) or (type(left) in NUMBERS and type(right) in NUMBERS)
        return comparable and left == right
    if isinstance(left, Optional):
        both = isinstance(right, Optional) and left.present == right.present
        return both and equal(left.value, right.value)
    if not isinstance(right, Mapping):
        return False
    left, right = _entries(left), _entries(right)
    return left.keys() == right.keys() and all(equal(v, right[k]) for k, v in left.items())


def _entries(value: Mapping[Any, Any]) -> Mapping[Any, Any]:
    return value.whole() if isinstance(value, TypedObject) else value


def _same_items(left: list[Any], right: list[Any]) -> bool:
    if not isinstance(left, Unordered):
        return all(map(equal, left, right))
    ours = {left.identify(item): item for item in left}
    return all((key := left.identify(item)) in ours and equal(ours[key], item) for item in right)


def fingerprint(value: Any) -> Hashable:
    """A hashable stand-in for a value, so that lists can be treated as sets."""
    if isinstance(value, Mapping):
        return frozenset((key, fingerprint(item)) for key, item in _entries(value).items())
    if isinstance(value, list):
        return tuple(map(fingerprint, value))
    return (bool, value) if type(value) is bool else value


def lookup(container: Any, key: Any) -> Optional:
    """A field, entry or item, if it is there."""
    if isinstance(container, Optional):
        return lookup(container.value, key) if container.present else NONE
    if isinstance(container, list):
        if type(key) not in NUMBERS or key % 1:
            raise EvaluationError(f"unsupported index type '{type_of(key)}' in list")
        return Optional(True, container[int(key)]) if 0 <= key < len(container) else NONE
    if isinstance(container, Mapping):
        if not isinstance(key, str if isinstance(container, TypedObject) else str | int | float):
            raise no_such_overload()
        try:
            return Optional(True, container[key])
        except KeyError:
            pass
    return NONE


def select(container: Any, key: Any) -> Any:
    """Like `lookup`, but a missing field, entry or item is an error."""
    found = lookup(container, key)
    if isinstance(container, Optional):
        return found
    if found.present:
        return found.value
    problem = "index out of bounds" if isinstance(container, list) else "no such key"
    raise EvaluationError(f"{problem}: {key}")
