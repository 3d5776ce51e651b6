"""The types of the Kubernetes API, built on demand from the generated table.

    type_of("v1", "Pod").child("spec").child("containers").patch_key  # "name"

The table has hundreds of types, and a start needs few of them. So a type's row is parsed only when
it is first asked for.

Upstream: `Scheme`, in staging/src/k8s.io/apimachinery/pkg/runtime, which maps a kind to its Go
type.
"""

from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kubeling.machinery.objects import Object


class SchemaType(Struct, eq=False, dict=True):
    """The type of a value, with the markers that say how its parts are merged and owned."""

    form: str
    """`struct`, `list`, `map`, `any`, or the name of a scalar such as `int32` or `quantity`."""
    name: str = ""
    """Of a struct, such as `core.v1.Pod`."""
    item: "SchemaType | None" = None
    """Of a list or map."""
    atomic: bool = False
    list_type: str = ""
    list_keys: tuple[str, ...] = ()
    patch_strategies: tuple[str, ...] = ()
    patch_key: str = ""
    enum: tuple[str, ...] = ()
    load_fields: Callable[[], "list[SchemaField]"] = list
    """Called on first use, since types refer to each other in circles."""

    @cached_property
    def declared(self) -> "list[SchemaField]":
        """As protobuf sees them: an inline struct is one field."""
        return self.load_fields()

    @cached_property
    def fields(self) -> "dict[str, SchemaField]":
        """As JSON sees them: the fields of an inline struct stand beside the others."""
        flat: dict[str, SchemaField] = {}
        for field in self.declared:
            flat |= field.type.fields if field.inline else {field.name: field}
        return flat

    @cached_property
    def text_fields(self) -> frozenset[str]:
        return frozenset(name for name, field in self.fields.items() if field.type.form == "string")

    @cached_property
    def has_named_parts(self) -> bool:
        """Whether each entry of a JSON object of this type can have an owner of its own."""
        return not self.atomic and self.form in ("struct", "map", "any")

    def child(self, name: str) -> "SchemaType":
        """The type under a key of a struct or map, or of a list's items; `any` if unknown."""
        field = self.fields.get(name)
        return field.type if field else self.item or ANY


class SchemaField(Struct, frozen=True, eq=False):
    """A field of a struct. Go's `pointer` and `omitempty` decide whether a zero is kept."""

    name: str
    type: SchemaType
    number: int = 0
    inline: bool = False
    pointer: bool = False
    omitempty: bool = False
    omitzero: bool = False
    required: bool = False
    wrapped: bool = False
    """Protobuf holds this list in a message of its own."""
    default: Any = None


ANY = SchemaType("any")
OFTEN_SHARED = "core.v1.PodSpec"
"""Thousands of pods hold the very same value of this type, so work on it is done once."""

_FACTS = ("number", "inline", "pointer", "omitempty", "omitzero", "required", "wrapped", "default")


class _Table(msgspec.Struct):
    packages: dict[str, dict[str, str]]
    types: dict[str, msgspec.Raw]  # most types are never used, so they stay unparsed


@cache
def _table() -> _Table:
    return msgspec.json.decode(Path(__file__).with_name("table.json").read_bytes(), type=_Table)


@cache
def type_named(name: str) -> SchemaType:
    """The struct with a name such as `core.v1.PodSpec`. Raises KeyError if there is none."""
    row = msgspec.json.decode(_table().types[name])
    return SchemaType(
        "struct", name, atomic=row["atomic"], load_fields=lambda: list(map(_field, row["fields"]))
    )


@cache
def type_of(api_version: str, kind: str) -> SchemaType:
    """The type of a built-in kind. Raises KeyError if there is none."""
    group, _, version = api_version.rpartition("/")
    for package, facts in _table().packages.items():
        if facts["group"] == group and package.endswith(f".{version}"):
            return type_named(f"{package}.{kind}")
    raise KeyError(api_version)


def openapi_name(name: str) -> str:
    """`core.v1.Pod` is published as `io.k8s.api.core.v1.Pod`."""
    package, _, short = name.rpartition(".")
    path = _table().packages[package]["path"].removeprefix("k8s.io/")
    return f"io.k8s.{path.replace('/', '.')}.{short}"


def _parse_type(text: str, enum: tuple[str, ...]) -> SchemaType:
    if text.startswith(("[]", "{}")):
        return SchemaType("list" if text[0] == "[" else "map", item=_parse_type(text[2:], enum))
    return type_named(text) if "." in text else SchemaType(text, atomic=text == "any", enum=enum)


def _field(row: Object) -> SchemaField:
    type_ = _parse_type(row["type"], tuple(row.get("enum", ())))
    if row.keys() & {"atomic", "granular", "listType", "patchStrategy"}:
        type_ = replace(
            type_,
            atomic="atomic" in row or (type_.atomic and "granular" not in row),
            list_type=row.get("listType", ""),
            list_keys=tuple(row.get("listKeys", ())),
            patch_strategies=tuple(filter(None, row.get("patchStrategy", "").split(","))),
            patch_key=row.get("patchKey", ""),
        )
    return SchemaField(row["name"], type_, **{fact: row[fact] for fact in _FACTS if fact in row})
