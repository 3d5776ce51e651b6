"""Which run of a CronJob is due, if any, and when the next one will be.

The controller may have been down, or the CronJob suspended, while several runs came due. Only the
latest of them is started, and only if it is no older than `startingDeadlineSeconds`. If more than
100 were missed, a `TooManyMissedTimes` warning says so, but that run still starts.

Upstream: `mostRecentScheduleTime`, in pkg/controller/cronjob/utils.go.
"""

from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from kubeling.machinery.objects import Object
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.events import Event
from kubeling.rules.cron import Calendar, Interval, parse_schedule, time_zone

_MOST_MISSED = 100


class Timetable(NamedTuple):
    due: datetime | None = None
    """Of the runs that were missed, only the latest is made up for."""
    next_at: float | None = None
    warnings: tuple[Event, ...] = ()


def timetable_of(cron_job: Object, now: float) -> Timetable:
    """A schedule that cannot be read gives only a warning, since no retry would help."""

    def warning(reason: str, message: str) -> tuple[Event]:
        return (Event(cron_job, reason, message, warning=True),)

    text, zone_name = cron_job["spec"]["schedule"], cron_job["spec"].get("timeZone")
    try:
        zone = time_zone(zone_name) if zone_name else UTC
    except ValueError as error:
        message = f'invalid timeZone: "{zone_name}": {error}'
        return Timetable(warnings=warning("UnknownTimeZone", message))
    try:
        schedule = parse_schedule(text, zone)
    except ValueError as error:
        message = f'unparseable schedule: "{text}" : {error}'
        return Timetable(warnings=warning("UnparseableSchedule", message))
    first = schedule.next_after(_open_since(cron_job, now))
    if first is None:
        why = "time difference between two schedules is less than 1 second"
        return Timetable(warnings=warning("InvalidSchedule", f"invalid schedule: {text} : {why}"))
    if first > now:
        return Timetable(next_at=first)
    latest = _latest(schedule, first, now)
    timetable = Timetable(datetime.fromtimestamp(latest, zone), schedule.next_after(latest))
    period = (schedule.next_after(first) or now) - first
    if latest > first and now - first >= _MOST_MISSED * period:
        advice = "Set or decrease .spec.startingDeadlineSeconds or check clock skew"
        message = f"too many missed start times. {advice}"
        return timetable._replace(warnings=warning("TooManyMissedTimes", message))
    return timetable


def _open_since(cron_job: Object, now: float) -> float:
    """A run that was due by this time has been started, or is too late."""
    last = cron_job["status"].get("lastScheduleTime") or cron_job["metadata"]["creationTimestamp"]
    patience: float = cron_job["spec"].get("startingDeadlineSeconds", inf)
    return max(parse_timestamp(last), now - patience)


def _latest(schedule: Calendar | Interval, first: float, now: float) -> float:
    """Bisects, so that a year of missed minutes costs a few dozen steps."""
    if isinstance(schedule, Interval):
        return now - (now - first) % schedule.seconds
    latest, bound = first, now  # no run lies after the bound and by now
    while (following := schedule.next_after(latest)) and following <= bound:
        middle = (following + bound) / 2
        later = schedule.next_after(middle)
        latest, bound = (later, bound) if later and later <= bound else (following, middle)
    return latest
