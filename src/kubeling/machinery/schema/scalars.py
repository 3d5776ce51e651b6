"""Checks each scalar form, and gives the spelling in which Kubernetes would send it back.

A reader raises TypeError for the wrong JSON type, and ValueError for text that makes no sense.
"""

import binascii
from collections.abc import Callable
from functools import lru_cache
from operator import is_
from typing import Any

from kubeling.machinery import times
from kubeling.machinery.quantity import respelled

_ZERO_TIME = "0001-01-01T00:00:00"


def _exactly(python_type: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) is not python_type:
            raise TypeError
        return value

    return read


def _integer(bits: int) -> Callable[[Any], int]:
    bound = 1 << (bits - 1)

    def read(value: Any) -> int:
        if type(value) is not int or not -bound <= value < bound:
            raise TypeError
        return value

    return read


_string, _int32 = _exactly(str), _integer(32)


def _float(value: Any) -> float:
    if type(value) not in (int, float):
        raise TypeError
    return int(value) if abs(value) < 2**53 and value == int(value) else value


def _bytes(value: Any) -> str:
    if type(value) is list and all(type(byte) is int for byte in value):
        raw = bytes(value)
    else:
        text = _string(value).replace("\r", "").replace("\n", "")
        try:
            raw = binascii.a2b_base64(text, strict_mode=True)
        except ValueError:
            raise ValueError("illegal base64 data at input byte 0") from None
    return binascii.b2a_base64(raw, newline=False).decode()


def _moment(write: Callable[[float], str]) -> Callable[[Any], str | None]:
    @lru_cache(maxsize=256)
    def respell(text: str) -> str | None:
        return None if text.startswith(_ZERO_TIME) else write(times.parse_timestamp(text))

    return lambda value: respell(_string(value))


_respell_quantity = lru_cache(maxsize=1024)(respelled)


def _quantity(value: Any) -> str:
    return _respell_quantity(str(value).strip())


def with_whole_numbers(value: Any, known: Any = None) -> Any:
    """Turns `8080.0` into `8080`, in all that the value does not share with a `known` one.

    Kubernetes refuses the former for an integer when it decodes JSON, but not in an apply or a
    strategic patch, which reach the object through untyped values.
    """
    if value is known:
        return value
    if isinstance(value, dict):
        before = known if isinstance(known, dict) else {}
        members = {key: with_whole_numbers(each, before.get(key)) for key, each in value.items()}
        return value if all(map(is_, members.values(), value.values())) else members
    if isinstance(value, list):
        items = [with_whole_numbers(item) for item in value]
        return value if all(map(is_, items, value)) else items
    is_whole = type(value) is float and value.is_integer() and abs(value) < 2**63
    return int(value) if is_whole else value


READERS: dict[str, Callable[[Any], Any]] = {
    "string": _string,
    "bool": _exactly(bool),
    "int32": _int32,
    "int64": _integer(64),
    "float": _float,
    "bytes": _bytes,
    "time": _moment(times.timestamp),
    "microtime": _moment(times.micro_timestamp),
    "duration": lambda value: times.go_duration(times.parse_duration(_string(value))),
    "quantity": _quantity,
    "intorstring": lambda value: value if type(value) is str else _int32(value),
}

ZEROS: dict[str, Any] = {
    "string": "",
    "bool": False,
    "int32": 0,
    "int64": 0,
    "float": 0,
    "duration": "0s",
    "quantity": "0",
    "intorstring": 0,
}
"""What an unset field of each form reads as. The forms that are not here read as null."""
