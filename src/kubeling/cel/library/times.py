"""Arithmetic on timestamps and durations, and their parts."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from kubeling.cel.errors import EvaluationError
from kubeling.cel.library.declaring import declare
from kubeling.cel.moments import SECOND, CelDuration, Timestamp

_PARTS: dict[str, Callable[[datetime], int]] = {
    "FullYear": lambda moment: moment.year,
    "Month": lambda moment: moment.month - 1,
    "DayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "DayOfMonth": lambda moment: moment.day - 1,
    "Date": lambda moment: moment.day,
    "DayOfWeek": lambda moment: moment.isoweekday() % 7,
    "Hours": lambda moment: moment.hour,
    "Minutes": lambda moment: moment.minute,
    "Seconds": lambda moment: moment.second,
    "Milliseconds": lambda moment: moment.microsecond // 1000,
}
_UNITS = {"Hours": 3600 * SECOND, "Minutes": 60 * SECOND, "Seconds": SECOND, "Milliseconds": 10**6}


def _zone(name: str) -> tzinfo:
    if found := re.fullmatch("([-+]?)([0-9]{1,2}):([0-9]{1,2})", name):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3]))
        return timezone(-offset if found[1] == "-" else offset)
    try:
        return ZoneInfo(name or "UTC")  # refuses a name that leads out of the zone database
    except (KeyError, ValueError, OSError):
        raise EvaluationError(f"unknown time zone {name}") from None


def _declare_part(name: str, part: Callable[[datetime], int]) -> None:
    declare(f"timestamp.get{name}() int", lambda moment: part(moment.utc))
    declare(f"timestamp.get{name}(string) int", lambda t, zone: part(t.utc.astimezone(_zone(zone))))
    if unit := _UNITS.get(name):
        declare(f"duration.get{name}() int", lambda span: int(span.nanos / unit))


for _name, _part in _PARTS.items():
    _declare_part(_name, _part)
declare("_+_(duration, duration) duration", lambda a, b: CelDuration(a.nanos + b.nanos))
declare("_+_(timestamp, duration) timestamp", lambda a, b: Timestamp(a.nanos + b.nanos))
declare("_+_(duration, timestamp) timestamp", lambda a, b: Timestamp(a.nanos + b.nanos))
declare("_-_(duration, duration) duration", lambda a, b: CelDuration(a.nanos - b.nanos))
declare("_-_(timestamp, timestamp) duration", lambda a, b: CelDuration(a.nanos - b.nanos))
declare("_-_(timestamp, duration) timestamp", lambda a, b: Timestamp(a.nanos - b.nanos))
