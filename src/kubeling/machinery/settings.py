"""Reads configuration documents, such as a KubeletConfiguration, into typed values.

Unlike API objects, settings are read once and have no schema table, so they are msgspec Structs. A
wrong or unknown field is refused with its path, since a misspelt setting would otherwise do
nothing.
"""

import re
from typing import Any, TypeVar

import msgspec

from kubeling.machinery.patch.merge import without_nulls
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.machinery.times import parse_duration

T = TypeVar("T")

_LOCATED = re.compile(r"(?P<complaint>.*?)(?: - at (?:`key` in )?`\$(?P<path>.*)`)?", re.DOTALL)
_ABOUT_FIELD = re.compile(
    r"Object (?P<what>contains unknown|missing required) field `(?P<name>.*)`"
)


class Settings(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A subclass checks its values in `__post_init__`, and raises BadSetting there."""


class Duration(float):
    """Seconds, written as `1m30s`."""


class Amount(str):
    """A quantity, such as `100Mi`."""

    @property
    def quantity(self) -> Quantity:
        return parse_quantity(self)


class BadSetting(ValueError):
    """A setting is refused. Its path is relative to the value that is being checked."""

    def __init__(self, path: str, complaint: str) -> None:
        super().__init__(f"{path}: {complaint}" if path else complaint)
        self.path, self.complaint = path, complaint


def decode_settings(value: Any, shape: type[T], path: str = "") -> T:
    """Raises BadSetting. As in Kubernetes, a null is the same as a field that is left out."""
    try:
        return msgspec.convert(without_nulls(value), shape, dec_hook=_decode_text)
    except msgspec.ValidationError as error:
        located = _LOCATED.fullmatch(str(error))
        assert located
        path, complaint = path + (located["path"] or ""), located["complaint"]
        if isinstance(cause := error.__cause__, BadSetting):
            path, complaint = f"{path}.{cause.path}", cause.complaint
        elif field := _ABOUT_FIELD.fullmatch(complaint):
            path += f".{field['name']}"
            complaint = "unknown field" if "unknown" in field["what"] else "required"
        else:
            complaint = complaint[:1].lower() + complaint[1:]
        raise BadSetting(path.strip("."), complaint) from None


def _decode_text(shape: type, value: Any) -> Any:
    if shape is Duration:
        return Duration(parse_duration(str(value)))
    if shape is Amount:
        parse_quantity(str(value))
        return Amount(value)
    raise NotImplementedError
