"""The columns of `kubectl get`, which the server fills in: kubectl only prints a Table.

Upstream: the print handlers, in pkg/printers/internalversion/printers.go.
"""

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
    """Whether only `-o wide` shows it."""
    format: str = ""
    description: str = ""


def value_at(path: str, default: Any = "") -> Cell:
    """A cell that shows the field at a dotted path."""
    steps = path.split(".")
    return lambda obj, _: dig(obj, *steps) or default


def count_of(*fields: str) -> Cell:
    """A cell that counts the entries of these top-level fields together."""
    return lambda obj, _: sum(len(obj.get(field) or ()) for field in fields)


def age(since: str | None, now: float) -> str:
    """The time since a timestamp, as in `5m30s`."""
    return human_duration(now - parse_timestamp(since)) if since else "<unknown>"


NAME = Column("Name", value_at("metadata.name"), format="name")
AGE = Column("Age", lambda obj, now: age(obj["metadata"].get("creationTimestamp"), now))
