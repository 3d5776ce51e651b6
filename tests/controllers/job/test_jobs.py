import pytest

from tests.controllers.job.jobs import INDEX, TRACKING, Bench, indexed_job, job
from tests.support.objects import condition, names, pod
from tests.support.waiting import eventually

FAILURES = "batch.kubernetes.io/job-index-failure-count"
DISRUPTED = {"type": "DisruptionTarget", "status": "True"}


@pytest.fixture
def bench(api, namespace):
    return Bench(api, namespace)


def on_exit(action, code):
    return {"action": action, "onExitCodes": {"operator": "In", "values": [code]}}


def test_a_job_replaces_failures_until_it_has_its_completions(bench):
    first, second = bench.start(job(completions=2, parallelism=3), pods=2)
    assert first["metadata"]["finalizers"] == [TRACKING]
    bench.end(first)
    bench.end(second, code=1)
    bench.end(*bench.active(1))
    reached = ("CompletionsReached", "Reached expected number of succeeded pods")
    assert bench.reaches("Complete") == bench.reaches("SuccessCriteriaMet") == reached
    status = bench.shows(
        succeeded=2, failed=1, active=None, ready=0, terminating=0, uncountedTerminatedPods={}
    )
    assert status["startTime"] <= status["completionTime"]
    bench.announces(("Normal", "SuccessfulCreate", f"Created pod: {first['metadata']['name']}"))
    bench.announces(("Normal", "Completed", "Job completed"))
    bench.lets_go()


def test_a_failing_job_counts_the_pods_it_cuts_short_and_waits_for_them(bench):
    failing, other = bench.start(job(parallelism=2, backoffLimit=0), pods=2)
    bench.bind(other)
    bench.end(failing, code=1)
    exceeded = ("BackoffLimitExceeded", "Job has reached the specified backoff limit")
    assert bench.reaches("FailureTarget") == exceeded
    assert not condition({"status": bench.shows(failed=2, terminating=1)}, "Failed")
    bench.end(other, code=137)
    assert bench.reaches("Failed") == exceeded
    bench.announces(("Warning", *exceeded))


def test_a_suspended_job_gives_up_its_pods_without_counting_them(bench):
    bench.start(job(parallelism=2), pods=2)
    bench.change(suspend=True)
    assert bench.reaches("Suspended") == ("JobSuspended", "Job suspended")
    eventually(lambda: not bench.pods())
    bench.change(suspend=False, parallelism=1)
    assert bench.reaches("Suspended", "False") == ("JobResumed", "Job resumed")
    bench.shows(active=1, failed=None)
    bench.announces(("Normal", "Resumed", "Job resumed"))


def test_an_indexed_job_tells_each_pod_its_index_and_can_shrink(bench):
    pods = bench.start(indexed_job(6), pods=6)
    meta, spec = pods[2]["metadata"], pods[2]["spec"]
    assert meta["labels"][INDEX] == meta["annotations"][INDEX] == "2"
    assert (meta["generateName"], spec["hostname"]) == ("work-2-", "work-2")
    (variable,) = spec["containers"][0]["env"]
    assert variable["name"] == "JOB_COMPLETION_INDEX"
    assert variable["valueFrom"]["fieldRef"]["fieldPath"] == f"metadata.labels['{INDEX}']"
    for index in (0, 1, 2, 4):
        bench.end(pods[index])
    bench.shows(completedIndexes="0-2,4", succeeded=4)
    bench.change(completions=4, parallelism=4)
    bench.shows(completedIndexes="0-2", succeeded=3, active=1, failed=None)
    assert names(bench.active(1)) == names(pods[3:4])


def test_each_index_has_its_own_limit(bench):
    policy = {"rules": [on_exit("FailIndex", 42)]}
    manifest = indexed_job(3, backoffLimitPerIndex=1, podFailurePolicy=policy)
    for each, code in zip(bench.start(manifest, pods=3), (0, 1, 42), strict=True):
        assert each["metadata"]["annotations"][FAILURES] == "0"
        bench.end(each, code)
    (retry,) = bench.active(1)
    assert [retry["metadata"]["annotations"][key] for key in (INDEX, FAILURES)] == ["1", "1"]
    bench.end(retry, code=1)
    assert bench.reaches("Failed") == ("FailedIndexes", "Job has failed indexes")
    bench.shows(completedIndexes="0", failedIndexes="1,2", succeeded=1, failed=3)


def test_a_failure_policy_ignores_disruptions_and_ends_the_job_on_a_bug(bench, namespace):
    rules = [{"action": "Ignore", "onPodConditions": [DISRUPTED]}, on_exit("FailJob", 42)]
    (disrupted,) = bench.start(job(backoffLimit=0, podFailurePolicy={"rules": rules}), pods=1)
    bench.end(disrupted, code=42, conditions=[DISRUPTED])
    (buggy,) = bench.active(1)
    bench.end(buggy, code=42)
    assert bench.reaches("Failed") == (
        "PodFailurePolicy",
        f"Container main for pod {namespace}/{buggy['metadata']['name']} failed with exit code 42 "
        "matching FailJob rule at index 1",
    )
    bench.shows(failed=1)


def test_a_success_policy_ends_the_job_early(bench):
    rules = [{"succeededCount": 3}, {"succeededIndexes": "1-2", "succeededCount": 1}]
    bench.end(bench.start(indexed_job(3, successPolicy={"rules": rules}), pods=3)[2])
    assert bench.reaches("Complete") == ("SuccessPolicy", "Matched rules at index 1")
    bench.shows(completedIndexes="2", succeeded=1, active=None)
    bench.active(0)


def test_terminating_pods_delay_replacements_and_cost_no_other_its_place(api, bench):
    kept, *doomed = bench.start(job(parallelism=3, podReplacementPolicy="Failed"), pods=3)
    for each in doomed:
        bench.bind(each)
        api.delete(bench.path(each)).ok()
    bench.change(parallelism=2)
    bench.shows(active=1, terminating=2, failed=None)
    assert names(bench.active(1)) == names([kept])
    for each in doomed:
        bench.end(each, code=137)
    bench.shows(active=2, terminating=0, failed=2)


def test_pods_are_adopted_and_released_and_no_finalizer_is_stranded(api, bench):
    def meta(name):
        return api.get(f"{bench.core}/pods/{name}").ok()["metadata"]

    team = {"team": "a"}
    api.post(f"{bench.core}/pods", pod("stray", labels=team, restartPolicy="Never")).ok()
    manifest = job(manualSelector=True, selector={"matchLabels": team}, parallelism=2)
    manifest["spec"]["template"]["metadata"]["labels"] = team
    bench.start(manifest, pods=2)
    eventually(lambda: meta("stray").get("finalizers") == [TRACKING])
    api.patch(f"{bench.core}/pods/stray", {"metadata": {"labels": {"team": "b"}}}).ok()
    eventually(lambda: not meta("stray").keys() & {"ownerReferences", "finalizers"})
    bench.active(3)
    api.delete(f"{bench.jobs}/work", propagationPolicy="Background").ok()
    eventually(lambda: names(bench.pods()) == ["stray"])


def test_a_finished_job_expires_and_one_managed_elsewhere_is_left_alone(api, bench):
    api.post(bench.jobs, job("foreign", managedBy="example.com/queue")).ok()
    bench.end(*bench.start(job(ttlSecondsAfterFinished=0), pods=1))
    eventually(lambda: names(api.items(bench.jobs)) == ["foreign"] and not bench.pods())
    assert api.get(f"{bench.jobs}/foreign").ok()["status"] == {}
