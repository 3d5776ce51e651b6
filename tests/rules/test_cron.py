import contextlib
import errno
import zoneinfo
from datetime import datetime
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeling.rules.cron import parse_schedule, time_zone

ZONES = ["UTC", "America/New_York", "Australia/Lord_Howe", "Pacific/Chatham", "America/Santiago"]
CLOCK_CHANGES = ["2025-03-08", "2025-04-04", "2025-09-06", "2025-09-26", "2025-10-03", "2025-11-01"]


def runs(schedule, after, zone="UTC", how_many=2):
    place, found = time_zone(zone), []
    moment = datetime.fromisoformat(after).replace(tzinfo=place).timestamp()
    for _ in range(how_many):
        moment = parse_schedule(schedule, place).next_after(moment)
        found.append(f"{datetime.fromtimestamp(moment, place):%F %R}")
    return found


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("@monthly", ["2025-02-01 00:00", "2025-03-01 00:00"]),
        ("@every 90m", ["2025-01-01 01:30", "2025-01-01 03:00"]),
        ("40/15 * * * *", ["2025-01-01 00:40", "2025-01-01 00:55"]),
        ("0 0 29 feb ?", ["2028-02-29 00:00", "2032-02-29 00:00"]),
        ("0 0 2 * MON", ["2025-01-02 00:00", "2025-01-06 00:00"]),
        ("0 0 */1 * mon", ["2025-01-06 00:00", "2025-01-13 00:00"]),
        ("0 0 */2 * mon", ["2025-01-03 00:00", "2025-01-05 00:00"]),
    ],
)
def test_the_next_runs(schedule, expected):
    assert runs(schedule, "2025-01-01") == expected


@pytest.mark.parametrize("schedule", ["0 0 30 2 *", ", * * * *"])
def test_a_schedule_may_never_come_due(schedule):
    assert parse_schedule(schedule).next_after(0) is None


def test_a_skipped_time_does_not_come_and_a_repeated_one_comes_twice():
    zone = "America/New_York"
    assert runs("30 2 * * *", "2025-03-08", zone) == ["2025-03-08 02:30", "2025-03-10 02:30"]
    assert runs("30 1 * * *", "2025-11-02", zone) == ["2025-11-02 01:30", "2025-11-02 01:30"]


def some_of(values):
    return st.sets(st.sampled_from(values), min_size=1, max_size=3)


@settings(max_examples=60)
@given(
    some_of(range(60)),
    some_of([0, 1, 2, 3, 12, 22, 23]),
    some_of(range(7)),
    st.sampled_from(ZONES),
    st.sampled_from(CLOCK_CHANGES),
    st.integers(0, 2 * 86400),
)
def test_no_due_minute_is_passed_over(minutes, hours, weekdays, zone, day, offset):
    def is_due(moment):
        local = datetime.fromtimestamp(moment, place)
        return local.minute in minutes and local.hour in hours and int(f"{local:%w}") in weekdays

    place = time_zone(zone)
    start = int(datetime.fromisoformat(f"{day}T00:00Z").timestamp()) + offset
    text = "{} {} * * {}".format(*(",".join(map(str, each)) for each in (minutes, hours, weekdays)))
    expected = next(filter(is_due, count(start - start % 60 + 60, 60)))
    assert parse_schedule(text, place).next_after(start) == expected


@given(st.lists(st.text("0123456789*?/-,+@janmo\u0661", min_size=1, max_size=4), max_size=6))
def test_any_text_is_refused_or_gives_a_later_time(fields):
    with contextlib.suppress(ValueError):
        following = parse_schedule(" ".join(fields)).next_after(1000)
        assert following is None or following > 1000


def test_a_lack_of_descriptors_does_not_make_a_zone_unknown(monkeypatch):
    def exhausted(name):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(zoneinfo, "ZoneInfo", exhausted)
    with pytest.raises(OSError, match="Too many open files"):
        time_zone("Europe/Paris")
