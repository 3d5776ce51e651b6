from datetime import datetime
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from kubeling.controllers.job.controller import JobController
from kubeling.reconcile.plan import Plan
from kubeling.rules.completion_indexes import Indexes
from tests.controllers.job.jobs import indexed_job, job
from tests.support.objects import condition
from tests.support.programs import kubectl_for

FAILING = {"exit-code": "1"}


def gaps_between_pods(cluster, labels=""):
    stamps = (pod["metadata"]["creationTimestamp"] for pod in cluster.list("pods", labels=labels))
    times = sorted(datetime.fromisoformat(stamp).timestamp() for stamp in stamps)
    return [later - earlier for earlier, later in pairwise(times)]


def failure(cluster):
    return condition(cluster.get("jobs", "work"), "Failed").get("reason")


def test_the_wait_after_a_failure_doubles_up_to_ten_minutes(cluster):
    cluster.apply(job(script=FAILING, backoffLimit=8))
    cluster.advance(minutes=1)
    with cluster.fork() as copy:
        copy.advance(minutes=30)
        assert gaps_between_pods(copy) == [10, 20, 40, 80, 160, 320, 600, 600]
        assert failure(copy) == "BackoffLimitExceeded"


def test_a_deleted_pod_counts_as_failed_and_is_waited_for_though_it_is_gone(cluster):
    cluster.apply(job(script={"run-for": "1h"}))
    cluster.advance(5)
    cluster.delete("pods", cluster.list("pods")[0]["metadata"]["name"])
    cluster.advance(9)
    assert (cluster.list("pods"), cluster.get("jobs", "work")["status"]["failed"]) == ([], 1)
    cluster.advance(1)
    assert len(cluster.list("pods")) == 1


def test_indexes_back_off_apart_until_too_many_have_failed(cluster):
    cluster.apply(indexed_job(2, script=FAILING, backoffLimitPerIndex=2, maxFailedIndexes=1))
    cluster.advance(minutes=1)
    assert gaps_between_pods(cluster, "batch.kubernetes.io/job-completion-index=1") == [10, 20]
    assert failure(cluster) == "MaxFailedIndexesExceeded"
    assert cluster.get("jobs", "work")["status"]["failed"] == 6


def test_restarts_in_place_use_up_the_limit(cluster):
    cluster.apply(job(script=FAILING | {"run-for": "1s"}, restart="OnFailure", backoffLimit=2))
    cluster.advance(minutes=2)
    assert (failure(cluster), cluster.list("pods")) == ("BackoffLimitExceeded", [])


def test_the_deadline_starts_afresh_on_resuming_and_the_ttl_at_the_end(cluster):
    spec = {"script": {"run-for": "1h"}, "activeDeadlineSeconds": 60, "ttlSecondsAfterFinished": 30}
    for suspend, seconds in ((False, 50), (True, 300), (False, 59)):
        cluster.apply(job(suspend=suspend, **spec))
        cluster.advance(seconds)
        assert failure(cluster) is None
    cluster.advance(30)
    assert failure(cluster) == "DeadlineExceeded"
    cluster.advance(1)
    assert cluster.list("jobs") == []


def test_a_wide_job_counts_each_pod_once(cluster):
    cluster.apply(job(completions=120, parallelism=50))
    cluster.settle()
    assert cluster.get("jobs", "work")["status"]["succeeded"] == len(cluster.list("pods")) == 120


def test_the_deletion_of_an_orphan_wakes_no_job(cluster, monkeypatch):
    cluster.apply(job(script={"run-for": "1h"}))
    cluster.settle()
    (running,) = cluster.list("pods")
    meta = running["metadata"]
    # It matches, and stays an orphan only because a Job that is being deleted adopts nothing.
    cluster.patch("jobs", "work", {"metadata": {"finalizers": ["example.com/hold"]}})
    kubectl_for(cluster.kubeconfig)("delete", "job", "work", "--cascade=orphan", "--wait=false")
    cluster.settle()
    assert "ownerReferences" not in cluster.get("pods", meta["name"])["metadata"]
    woken = []
    monkeypatch.setattr(JobController, "plan", lambda _, key, now: woken.append(key) or Plan())
    cluster.delete("pods", meta["name"])
    cluster.settle()
    assert (cluster.list("pods"), woken) == ([], [])


@given(st.sets(st.integers(0, 20)), st.sets(st.integers(0, 20)), st.integers(0, 22))
def test_indexes_behave_as_sets(left, right, limit):
    indexes = Indexes.parse(str(Indexes().adding(left)))
    assert {index for index in range(22) if index in indexes} == left
    assert indexes.count_among(Indexes().adding(right)) == len(left & right)
    assert list(indexes.missing_below(limit)) == sorted(set(range(limit)) - left)
