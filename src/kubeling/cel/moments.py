"""CEL's timestamps and durations, which count nanoseconds.

Python's `datetime` stops at microseconds, and a float of seconds would round, so each is an
integer.
"""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction

from kubeling.cel.errors import EvaluationError
from kubeling.machinery import times

SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = -62135596800, 253402300799  # the years 1 to 9999
_FRACTION = re.compile(r"[.,]([0-9]+)")
_TERM = re.compile(r"([0-9.]+)\s*([^0-9.\s]+)")
_NANOS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": SECOND}
_NANOS |= {"m": 60 * SECOND, "h": 3600 * SECOND, "d": 86400 * SECOND, "w": 7 * 86400 * SECOND}
_UNIT_WORDS = {"nano": "ns", "micro": "us", "milli": "ms", "sec": "s", "min": "m"}
_UNIT_WORDS |= {"hour": "h", "hr": "h", "day": "d", "week": "w", "wk": "w"}


def _decimals(nanos: int) -> str:
    return f".{nanos % SECOND:09}".rstrip("0").rstrip(".")


@dataclass(frozen=True, order=True, slots=True)
class CelDuration:
    nanos: int

    def __post_init__(self) -> None:
        if not -(2**63) <= self.nanos < 2**63:
            raise EvaluationError("integer overflow")

    def __str__(self) -> str:
        size = abs(self.nanos)
        return f"{'-' * (self.nanos < 0)}{size // SECOND}{_decimals(size)}s"


@dataclass(frozen=True, order=True, slots=True)
class Timestamp:
    nanos: int

    def __post_init__(self) -> None:
        if not _FIRST <= self.nanos // SECOND <= _LAST:
            raise EvaluationError("timestamp overflow")

    @property
    def utc(self) -> datetime:
        return _EPOCH + timedelta(microseconds=self.nanos // 1000)

    def __str__(self) -> str:
        return f"{self.utc.isoformat()[:19]}{_decimals(self.nanos)}Z"


def parse_timestamp(text: str) -> Timestamp:
    seconds = int(times.parse_timestamp(_FRACTION.sub("", text, count=1)))
    fraction = _FRACTION.search(text)
    return Timestamp(seconds * SECOND + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0))


def parse_duration(text: str) -> CelDuration:
    times.parse_duration(text)  # for the syntax alone: its floats would lose nanoseconds
    nanos = sum(int(Fraction(count) * _NANOS[unit]) for count, unit in _TERM.findall(text))
    return CelDuration(-nanos if text.startswith("-") else nanos)


def schema_timestamp(text: str, form: str) -> Timestamp:
    """Reads OpenAPI's `date` or `date-time`, which may leave out the zone."""
    if form == "date":
        return parse_timestamp(f"{date.fromisoformat(text)}T00:00:00Z")
    text = text.upper()
    zoned = text.endswith("Z") or text[-6:-5] in ("+", "-")
    return parse_timestamp(text if zoned else f"{text}Z")


def schema_duration(text: str) -> CelDuration:
    """Reads OpenAPI's `duration`: Go's notation, or words such as `3 days`."""
    try:
        return parse_duration(text)
    except ValueError:
        terms = [(int(count), _unit(word.lower())) for count, word in _TERM.findall(text)]
    if not any(unit for _, unit in terms):
        raise ValueError(f"unable to parse {text} as duration")
    return CelDuration(sum(count * unit for count, unit in terms))


def _unit(word: str) -> int:
    short = next((unit for start, unit in _UNIT_WORDS.items() if word.startswith(start)), word)
    return _NANOS.get(short, 0)
