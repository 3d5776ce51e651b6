from random import Random

import pytest

from kubeling.rules.cron import parse_schedule
from tests.support.objects import container, named
from tests.support.tables import table_row

TERMS = [
    *["*", "?", "1", "2-5", "*/2", "3/2", "1,4"] * 12,
    *[
        "0",
        "6",
        "7",
        "12",
        "13",
        "23",
        "24",
        "31",
        "32",
        "59",
        "60",
        "jan",
        "DEC",
        "Sun",
        "mon-fri",
    ],
    *[
        "5-2",
        "1-2-3",
        "*-9",
        "*/0",
        "1/2/3",
        "*/-1",
        "+3",
        "007",
        ",",
        "1,,2",
        "-",
        "/2",
        "L",
        "1#2",
    ],
]
WHOLE = [
    "@daily",
    "@reboot",
    "@Daily",
    "@daily ",
    "@every 1h30m",
    "@every -1s",
    "@every 1d",
    "@every 9999999999h",
    "@every",
]
WHOLE += [" 1\t2  3 4 5 ", "* * * *", "0 * * * * *", f"*/{2**63} * * * *", "\u0661 * * * *"]


def cron_job(name="nightly", schedule="0 3 * * *", **spec):
    template = {"spec": {"restartPolicy": "Never", "containers": [container()]}}
    spec |= {"schedule": schedule, "suspend": True, "jobTemplate": {"spec": {"template": template}}}
    return named(name) | {"spec": spec}


@pytest.fixture
def cron_jobs(namespace):
    return f"/apis/batch/v1/namespaces/{namespace}/cronjobs"


def complaint_about(schedule):
    try:
        parse_schedule(schedule)
    except ValueError as error:
        return str(error)
    return None


def test_the_parser_accepts_what_the_server_does(api, cron_jobs):
    random = Random(1)
    for schedule in WHOLE + [" ".join(random.choices(TERMS, k=5)) for _ in range(150)]:
        reply = api.post(cron_jobs, cron_job(schedule=schedule), dryRun="All")
        if complaint := complaint_about(schedule):
            assert reply.fields == {"spec.schedule"}, schedule
            assert schedule.startswith("@every ") or reply.body["message"].endswith(complaint)
        else:
            assert reply.code == 201, schedule


@pytest.mark.parametrize(
    "zone", ["", "Local", "Mars/Olympus", "../UTC", "Europe", "Europe/Berlin/"]
)
def test_a_time_zone_must_be_a_known_one(api, cron_jobs, zone):
    assert api.post(cron_jobs, cron_job(timeZone=zone)).fields == {"spec.timeZone"}


def test_the_schedule_may_not_name_the_zone(api, cron_jobs):
    refusal = api.post(cron_jobs, cron_job(schedule="CRON_TZ=UTC 0 3 * * *"))
    assert refusal.body["message"].endswith("use timeZone field instead")


def test_the_name_leaves_room_for_those_of_its_jobs(api, cron_jobs):
    assert api.post(cron_jobs, cron_job("a" * 52)).code == 201
    assert api.post(cron_jobs, cron_job("a" * 53)).fields == {"metadata.name"}


def test_a_cron_job_in_a_table(api, cron_jobs):
    api.post(cron_jobs, cron_job(timeZone="Etc/GMT+3")).ok()
    assert table_row(api, f"{cron_jobs}/nightly") == {
        "Schedule": "0 3 * * *",
        "Timezone": "Etc/GMT+3",
        "Suspend": "True",
        "Active": 0,
        "Last Schedule": "<none>",
        "Containers": "main",
        "Images": "app:1",
        "Selector": "<none>",
    }
