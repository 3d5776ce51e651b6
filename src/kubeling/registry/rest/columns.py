"""The columns of `kubectl get`."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from kubeling.machinery.objects import Object, dig
from kubeling.machinery.times import human_duration, parse_timestamp

Cell = Callable[[Object, float], Any]
"""Takes the object and the time."""


class Column(Struct, frozen=True):
    name: str
    cell: Cell
    type: str = "string"
    wide: bool = False
    format: str = ""
    description: str = ""


def value_at(path: str, default: Any = "") -> Cell:
    steps = path.split(".")
    return lambda obj, _: dig(obj, *steps) or default


def count_of(*fields: str) -> Cell:
    return lambda obj, _: sum(len(obj.get(field) or ()) for field in fields)


def age(since: str | None, now: float) -> str:
    return human_duration(now - parse_timestamp(since)) if since else "<unknown>"


NAME = Column("Name", value_at("metadata.name"), format="name")
AGE = Column("Age", lambda obj, now: age(obj["metadata"].get("creationTimestamp"), now))
