"""What `kubectl get` shows of a custom resource, and what field selectors may ask for.

Each of a version's `additionalPrinterColumns` is a JSONPath and a type. A cell holds the first
value that the path finds, and is empty if that does not fit the type. A version without columns
shows the name and the age.

Upstream: `New`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/registry/customresource/tableconvertor.
"""

from collections.abc import Callable
from typing import Any

from kubeling.machinery.objects import Object, canonical, dig
from kubeling.registry.crd.json_path import JsonPath
from kubeling.registry.rest.columns import NAME, Column, age
from kubeling.registry.rest.kind import Getter

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def printer_columns(version: Object) -> list[Column]:
    try:
        return [NAME, *map(_column, version.get("additionalPrinterColumns", [_AGE]))]
    except ValueError:  # a definition is accepted before its paths are parsed
        return [NAME, _column(_AGE)]


def selectable_fields(version: Object) -> dict[str, Getter]:
    def getter(steps: list[str]) -> Getter:
        return lambda obj: _text(dig(obj, *steps, default=""))

    paths = (field["jsonPath"][1:] for field in version.get("selectableFields", ()))
    return {path: getter(path.split(".")) for path in paths}


def _column(declared: Object) -> Column:
    path, show = JsonPath(declared["jsonPath"]), _CELLS[declared["type"]]

    def cell(obj: Object, now: float) -> Any:
        return next((show(value, now) for value in path.find(obj)), None)

    fallback = f"Custom resource definition column (in JSONPath format): {declared['jsonPath']}"
    return Column(
        declared["name"],
        cell,
        declared["type"],
        wide=declared.get("priority", 0),
        format=declared.get("format", ""),
        description=declared.get("description", fallback),
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else canonical(value).decode()


def _date(value: Any, now: float) -> str | None:
    try:
        return age(value, now) if isinstance(value, str) else None
    except ValueError:
        return "<invalid>"


_CELLS: dict[str, Callable[[Any, float], Any]] = {
    "string": lambda value, _: "<no value>" if value is None else _text(value),
    "integer": lambda value, _: int(value) if type(value) in (int, float) else None,
    "number": lambda value, _: value if type(value) in (int, float) else None,
    "boolean": lambda value, _: value if type(value) is bool else None,
    "date": _date,
}
