"""Timestamps and durations in their wire forms. Inside Kubeling both are seconds, as floats.

Most timestamps of the API have whole seconds, so two objects made in one second are equally old.
Only a few, such as a Lease's, have microseconds.

Upstream: `Time`, `MicroTime` and `Duration`, in staging/src/k8s.io/apimachinery/pkg/apis/meta/v1,
and `HumanDuration`, in staging/src/k8s.io/apimachinery/pkg/util/duration.
"""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3}
_UNITS |= {"s": 1, "m": 60, "h": 3600}
_TERM = re.compile(rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_UNITS)})", re.ASCII)
_MINUTE, _HOUR, _DAY, _YEAR = 60, 3600, 86400, 365 * 86400
# Below each bound an age is shown in these units, the second only if its count is not zero.
_AGE_STYLES = (
    (2 * _MINUTE, (1, "s"), None),
    (10 * _MINUTE, (_MINUTE, "m"), (1, "s")),
    (3 * _HOUR, (_MINUTE, "m"), None),
    (8 * _HOUR, (_HOUR, "h"), (_MINUTE, "m")),
    (2 * _DAY, (_HOUR, "h"), None),
    (8 * _DAY, (_DAY, "d"), (_HOUR, "h")),
    (2 * _YEAR, (_DAY, "d"), None),
    (8 * _YEAR, (_YEAR, "y"), (_DAY, "d")),
    (float("inf"), (_YEAR, "y"), None),
)


def _format(seconds: float, timespec: str) -> str:
    moment = _EPOCH + timedelta(seconds=seconds)
    return moment.isoformat(timespec=timespec).replace("+00:00", "Z")


@lru_cache(maxsize=256)
def _whole_seconds(seconds: float) -> str:
    return _format(seconds, "seconds")


def timestamp(seconds: float) -> str:
    """Writes seconds since the epoch as `2025-01-31T12:00:00Z`, rounded down."""
    return _whole_seconds(seconds // 1)


def micro_timestamp(seconds: float) -> str:
    return _format(seconds, "microseconds")


@lru_cache(maxsize=1024)
def parse_timestamp(text: str) -> float:
    if not _RFC_3339.fullmatch(text):
        raise ValueError(f'parsing time "{text}": it must be in RFC 3339 form')
    return datetime.fromisoformat(text).timestamp()


def parse_duration(text: str) -> float:
    """Reads Go's notation, such as `90s` or `1h30m`."""
    body = text[1:] if text.startswith(("+", "-")) else text
    if body != "0" and (not body or _TERM.sub("", body)):
        raise ValueError(f'time: invalid duration "{text}"')
    seconds = sum(float(count) * _UNITS[unit] for count, unit in _TERM.findall(body))
    return -seconds if text.startswith("-") else seconds


def go_duration(seconds: float) -> str:
    """Writes Go's notation: `10s`, `1m20s`, `5m0s`."""
    if seconds < 0:
        return "-" + go_duration(-seconds)
    if 0 < seconds < 1:
        return f"{seconds * 1000:g}ms"
    minutes, rest = divmod(seconds, 60)
    hours, minutes = divmod(int(minutes), 60)
    if hours:
        return f"{hours}h{minutes}m{rest:g}s"
    return f"{minutes}m{rest:g}s" if minutes else f"{rest:g}s"


def human_duration(seconds: float) -> str:
    """An age as `kubectl get` shows it: `45s`, `3m10s`, `5d2h`."""
    if seconds <= -2:
        return "<invalid>"
    whole = max(0, int(seconds))
    _, (size, unit), finer = next(style for style in _AGE_STYLES if whole < style[0])
    count, rest = divmod(whole, size)
    if finer and rest // finer[0]:
        return f"{count}{unit}{rest // finer[0]}{finer[1]}"
    return f"{count}{unit}"
