"""The schedules of CronJobs: five fields, a shorthand such as `@daily`, or `@every 90m`.

The API server refuses a schedule that does not parse, and the controller asks when it is next due.
Cron libraries disagree at the edges, so this parser accepts what Kubernetes does, and refuses the
rest in the same words.

Upstream: none in its own tree; pkg/controller/cronjob uses the library github.com/robfig/cron.
"""

import contextlib
import errno
import re
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from kubeling.machinery.times import parse_duration

_MINUTE, _HOUR = 60, 3600
_HORIZON_YEARS = 5
_LONGEST_INTERVAL = 2**63 / 1e9  # what Go can count in nanoseconds
_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# Python would also split at the four separator characters, which are not spaces to Go.
_WORD = r"(?:\S|[\x1c-\x1f])+"


class _Unit(NamedTuple):
    lowest: int
    highest: int
    names: str = ""


_UNITS = (
    _Unit(0, 59),
    _Unit(0, 23),
    _Unit(1, 31),
    _Unit(1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Unit(0, 6, "sun mon tue wed thu fri sat"),
)


class Interval(NamedTuple):
    seconds: int

    def next_after(self, moment: float) -> float | None:
        return moment // 1 + self.seconds


class Calendar(NamedTuple):
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]
    either_day: bool
    """When both day fields are restricted, a day needs to satisfy only one of them."""
    zone: tzinfo

    def next_after(self, moment: float) -> float | None:
        """The next time that the schedule names, or None if five years go by without one.

        It walks through real time, so a time of day that the clocks skip does not come, and one
        that they repeat comes twice.
        """
        last_year = datetime.fromtimestamp(moment, self.zone).year + _HORIZON_YEARS
        moment = (moment // _MINUTE + 1) * _MINUTE
        while self.minutes and self.hours:
            local = datetime.fromtimestamp(moment, self.zone)
            if local.year > last_year:
                break
            if not self._has_day(local) and local.hour < 21:
                moment += (21 - local.hour) * _HOUR  # short of midnight, even if the clocks change
            elif not self._has_day(local) or local.hour not in self.hours:
                moment += (15 - local.minute % 15) * _MINUTE  # clocks change on quarter hours
            elif local.minute not in self.minutes:
                moment += _MINUTE
            else:
                return moment
        return None

    def _has_day(self, local: datetime) -> bool:
        hits = local.day in self.days, local.isoweekday() % 7 in self.weekdays
        return local.month in self.months and (any(hits) if self.either_day else all(hits))


def time_zone(name: str) -> tzinfo:
    """Raises ValueError unless it is a name from the IANA database.

    A lack of file descriptors stays an OSError, so that it is retried, not blamed on the name.
    """
    import zoneinfo

    parts = name.split("/")
    try:
        if all(re.fullmatch(r"(?!-|\.\.?$)[-+.\w]{1,14}", part, re.ASCII) for part in parts):
            return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        pass
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE):
            raise
    raise ValueError(f"unknown time zone {name}")


@lru_cache(maxsize=1024)
def parse_schedule(text: str, zone: tzinfo = UTC) -> Calendar | Interval:
    """Raises ValueError, in the words that Kubernetes uses."""
    if text.startswith("@every "):
        return _interval(text.removeprefix("@every "))
    if text.startswith("@") and text not in _SHORTHANDS:
        raise ValueError(f"unrecognized descriptor: {text}")
    fields = re.findall(_WORD, _SHORTHANDS.get(text, text))
    if len(fields) != len(_UNITS):
        raise ValueError(f"expected exactly 5 fields, found {len(fields)}: [{' '.join(fields)}]")
    values, unrestricted = zip(*map(_field, fields, _UNITS), strict=True)
    minutes, hours, days, months, weekdays = values
    _, _, any_day, _, any_weekday = unrestricted
    return Calendar(minutes, hours, days, months, weekdays, not (any_day or any_weekday), zone)


def _interval(duration: str) -> Interval:
    with contextlib.suppress(ValueError):
        if abs(seconds := parse_duration(duration)) < _LONGEST_INTERVAL:
            return Interval(max(1, int(seconds)))
    why = f'time: invalid duration "{duration}"'
    raise ValueError(f"failed to parse duration @every {duration}: {why}")


def _field(text: str, unit: _Unit) -> tuple[frozenset[int], bool]:
    """Its values, and whether it is unrestricted: a star that skips nothing."""
    terms = [(term, _term(term, unit)) for term in text.split(",") if term]
    unrestricted = any(_is_star(term) and values.step == 1 for term, values in terms)
    return frozenset(value for _, values in terms for value in values), unrestricted


def _is_star(term: str) -> bool:
    return term.partition("/")[0].partition("-")[0] in ("*", "?")


def _term(term: str, unit: _Unit) -> range:
    span, *steps = term.split("/")
    start, *ends = span.split("-")
    if _is_star(term):
        first, last = unit.lowest, unit.highest
    else:
        first = _value(start, unit)
        if len(ends) > 1:
            raise ValueError(f"too many hyphens: {term}")
        implied = unit.highest if steps else first  # `5/10` means from 5 on, and `5` only 5
        last = _value(ends[0], unit) if ends else implied
    if len(steps) > 1:
        raise ValueError(f"too many slashes: {term}")
    step = _number(steps[0]) if steps else 1
    if first < unit.lowest:
        raise ValueError(f"beginning of range ({first}) below minimum ({unit.lowest}): {term}")
    if last > unit.highest:
        raise ValueError(f"end of range ({last}) above maximum ({unit.highest}): {term}")
    if first > last:
        raise ValueError(f"beginning of range ({first}) beyond end of range ({last}): {term}")
    if not step:
        raise ValueError(f"step of range should be a positive number: {term}")
    return range(first, last + 1, step)


def _value(text: str, unit: _Unit) -> int:
    names = unit.names.split()
    return unit.lowest + names.index(text.lower()) if text.lower() in names else _number(text)


def _number(text: str) -> int:
    found = re.fullmatch("([-+]?)0*([0-9]+)", text)
    if not found or len(found[2]) > 19 or int(found[2]) >= 2**63:
        why = "value out of range" if found else "invalid syntax"
        raise ValueError(f'failed to parse int from {text}: strconv.Atoi: parsing "{text}": {why}')
    if (number := int(found[1] + found[2])) < 0:
        raise ValueError(f"negative number ({number}) not allowed: {text}")
    return number
