"""Fills in defaults by type, wherever in an object that type occurs.

A container's `imagePullPolicy` gets its default in a Pod, in a Deployment's template and in a
CronJob's. So defaults are given for a type, such as `core.v1.Container`, and this module finds each
value of that type. It works out once which fields lead to any default, and walks only those.

Upstream: the generated `SetObjectDefaults_*` functions, such as those in
pkg/apis/core/v1/zz_generated.defaults.go.
"""

from collections.abc import Callable, Mapping
from typing import Any

from kubeling.machinery.objects import EMPTY, Object
from kubeling.machinery.schema.catalog import OFTEN_SHARED, SchemaField, SchemaType, type_named
from kubeling.machinery.sharing import once_per_value

Default = Callable[[Object], Object]
"""Takes a struct in wire form, and returns it with its defaults: the same value if it had them."""


class Defaulter:
    """Applies the table's constant defaults, and the rules that it is given by type name."""

    def __init__(self, rules: Mapping[str, Default]) -> None:
        self._rules = rules
        self._routes: dict[str, tuple[Object, list[SchemaField]]] = {}
        self._shared: Default = once_per_value(
            lambda v: self._struct(type_named(OFTEN_SHARED), v, EMPTY)
        )

    def apply(self, type_: SchemaType, value: Any, old: Any = None) -> Any:
        """The value with its defaults. What it shares with the stored `old` has them already."""
        if value is None or value is old:
            return value
        if type_.name == OFTEN_SHARED and old is None:
            return self._shared(value)
        if type_.form == "struct":
            return self._struct(type_, value, old or EMPTY)
        item = type_.child("")
        if type_.form == "map":
            result = {key: self.apply(item, entry) for key, entry in value.items()}
            return value if result == value else result
        items = [self.apply(item, entry) for entry in value]
        return value if items == value else items

    def _struct(self, type_: SchemaType, value: Object, old: Object) -> Object:
        constants, nested = self._route(type_)
        if constants:
            missing = {k: v for k, v in constants.items() if value.get(k) in (None, "")}
            value = value | missing if missing else value
        if rule := self._rules.get(type_.name):
            value = rule(value)
        for field in nested:
            if (child := value.get(field.name)) is None:
                continue
            if (result := self.apply(field.type, child, old.get(field.name))) is not child:
                value = value | {field.name: result}
        return value

    def _route(self, type_: SchemaType) -> tuple[Object, list[SchemaField]]:
        """A struct's constant defaults, and those of its fields under which there are more."""
        if type_.name not in self._routes:
            fields = type_.fields.values()
            self._routes[type_.name] = (
                {field.name: field.default for field in fields if _has_constant(field)},
                [field for field in fields if self._has_defaults(field.type, {type_.name})],
            )
        return self._routes[type_.name]

    def _has_defaults(self, type_: SchemaType, seen: set[str]) -> bool:
        if type_.item:
            return self._has_defaults(type_.item, seen)
        if type_.name in self._rules:
            return True
        if type_.name in seen:
            return False
        seen.add(type_.name)
        fields = type_.fields.values()
        return any(_has_constant(f) or self._has_defaults(f.type, seen) for f in fields)


def _has_constant(field: SchemaField) -> bool:
    return field.default is not None and (field.pointer or bool(field.default))
