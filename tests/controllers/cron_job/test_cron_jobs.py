from datetime import timedelta

import pytest

from tests.controllers.job.jobs import Bench, events_of, job_spec
from tests.support.objects import named, names
from tests.support.waiting import eventually

SCHEDULED = "batch.kubernetes.io/cronjob-scheduled-timestamp"


def cron_job(schedule="* * * * *", script=None, **spec):
    template = {"metadata": {"labels": {"team": "a"}}, "spec": job_spec(script)}
    spec |= {"schedule": schedule, "jobTemplate": template}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "spec": spec} | named("tick")


def runs(cluster):
    return [job["metadata"]["annotations"][SCHEDULED] for job in cluster.list("jobs")]


def minutes(cluster):
    return [int(run[14:16]) for run in runs(cluster)]


def reasons(cluster):
    return {reason for _, reason, _ in events_of(cluster.list("events"), "tick")}


def test_the_latest_missed_run_is_made_up_for_and_followed(api, namespace):
    def status():
        return api.get(path).ok()["status"]

    bench, path = Bench(api, namespace), f"/apis/batch/v1/namespaces/{namespace}/cronjobs/tick"
    manifest = cron_job("0 0 1 1 *", suspend=True, timeZone="Asia/Tokyo")
    api.post(path.removesuffix("/tick"), manifest).ok()
    api.patch(f"{path}/status", {"status": {"lastScheduleTime": "1900-01-01T00:00:00Z"}}).ok()
    api.patch(path, {"spec": {"suspend": False}}).ok()
    (active,) = eventually(lambda: status().get("active"))
    (job,) = api.items(bench.jobs)
    name, meta = active["name"], job["metadata"]
    assert (name, active["uid"], meta["labels"]) == (meta["name"], meta["uid"], {"team": "a"})
    assert meta["annotations"][SCHEDULED].endswith("-01-01T00:00:00+09:00")
    assert status()["lastScheduleTime"].endswith("-12-31T15:00:00Z")
    bench.end(*bench.active(1))
    eventually(lambda: status().keys() == {"lastScheduleTime", "lastSuccessfulTime"})
    api.patch(path, {"spec": {"successfulJobsHistoryLimit": 0}}).ok()
    advice = "Set or decrease .spec.startingDeadlineSeconds or check clock skew"
    expected = {
        ("Warning", "TooManyMissedTimes", f"too many missed start times. {advice}"),
        ("Normal", "SuccessfulCreate", f"Created job {name}"),
        ("Normal", "SawCompletedJob", f"Saw completed job: {name}, condition: Complete"),
        ("Normal", "SuccessfulDelete", f"Deleted job {name}"),
    }
    bench.announces(*expected, about="tick")


def test_jobs_start_on_the_minute_and_the_last_three_are_kept(cluster):
    cluster.apply(cron_job("*/10 * * * *"))
    cluster.advance(minutes=50)
    assert minutes(cluster) == [30, 40, 50]
    assert names(cluster.list("jobs"))[-1] == f"tick-{int(cluster.now.timestamp()) // 60}"
    assert len(cluster.list("pods")) == 3
    assert reasons(cluster) == {"SuccessfulCreate", "SawCompletedJob", "SuccessfulDelete"}


@pytest.mark.parametrize(
    ("policy", "started", "active"),
    [("Allow", [1, 2, 3, 4], 3), ("Forbid", [1, 3], 1), ("Replace", [4], 1)],
)
def test_the_policy_says_what_becomes_of_a_run_that_overlaps(cluster, policy, started, active):
    cluster.apply(cron_job(script={"run-for": "150s"}, concurrencyPolicy=policy))
    cluster.advance(minutes=4)
    assert minutes(cluster) == started
    assert len(cluster.get("cronjobs", "tick")["status"]["active"]) == active
    assert ("JobAlreadyActive" in reasons(cluster)) == (policy == "Forbid")


@pytest.mark.parametrize(("deadline", "started"), [(200, []), (400, [20])])
def test_a_missed_run_starts_only_within_its_deadline(cluster, deadline, started):
    for suspend in (True, False):
        cluster.apply(cron_job("*/10 * * * *", suspend=suspend, startingDeadlineSeconds=deadline))
        cluster.advance(minutes=25 if suspend else 0)
    assert minutes(cluster) == started


def test_a_deleted_job_is_missed_and_not_run_again(cluster):
    cluster.apply(cron_job("@every 5m", script={"run-for": "1h"}))
    cluster.advance(minutes=6)
    cluster.delete("jobs", *names(cluster.list("jobs")))
    cluster.settle()
    last = f"{cluster.now - timedelta(minutes=1):%FT%TZ}"
    assert (runs(cluster), "MissingJob" in reasons(cluster)) == ([], True)
    assert cluster.get("cronjobs", "tick")["status"] == {"lastScheduleTime": last}


def test_a_day_that_never_comes_is_warned_of(cluster):
    cluster.apply(cron_job("0 0 30 2 *"))
    cluster.settle()
    assert reasons(cluster) == {"InvalidSchedule"}
