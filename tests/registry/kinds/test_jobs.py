import pytest

from tests.support.objects import container, named, names
from tests.support.tables import table_row

START, END = "2025-01-01T00:00:00Z", "2025-01-01T00:01:30Z"
INDEXED = {"completionMode": "Indexed", "completions": 5}


def job(name="work", labels=None, **spec):
    """No controller touches it."""
    template = {
        "metadata": {"labels": labels},
        "spec": {"restartPolicy": "Never", "containers": [container()]},
    }
    return named(name) | {"spec": {"managedBy": "example.com/tests", "template": template} | spec}


def holding(*types):
    return [{"type": type_, "status": "True"} for type_ in types]


@pytest.fixture
def jobs(namespace):
    return f"/apis/batch/v1/namespaces/{namespace}/jobs"


@pytest.mark.parametrize("given", [{}, {"app": "work"}])
def test_a_job_selects_its_pods_by_its_uid(api, jobs, given):
    stored = api.post(jobs, job(labels=given)).ok()
    uid = stored["metadata"]["uid"]
    labels = {"job-name": "work", "controller-uid": uid}
    labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()} | given
    assert stored["spec"]["selector"] == {
        "matchLabels": {"batch.kubernetes.io/controller-uid": uid}
    }
    assert stored["spec"]["template"]["metadata"]["labels"] == labels
    assert stored["metadata"]["labels"] == labels


def test_labels_of_its_own_are_left_alone(api, jobs):
    labelled = job(labels={"app": "work"}) | named("work", labels={"app": "work"})
    assert api.post(jobs, labelled).ok()["metadata"]["labels"] == {"app": "work"}


def test_a_job_with_a_generated_name_borrows_only_the_labels_that_were_sent(api, jobs):
    nameless = job(labels={"app": "work"}) | {"metadata": {"generateName": "work-"}}
    assert api.post(jobs, nameless).ok()["metadata"]["labels"] == {"app": "work"}


def test_a_selector_must_be_declared_manual(api, jobs):
    own = {"labels": {"app": "work"}, "selector": {"matchLabels": {"app": "work"}}}
    assert api.post(jobs, job(**own)).fields == {"spec.selector"}
    assert api.post(jobs, job(manualSelector=True, **own)).code == 201


def test_a_suspended_job_may_be_placed_until_it_starts(api, jobs):
    api.post(jobs, job(suspend=True)).ok()

    def change(**pod_spec):
        return api.patch(f"{jobs}/work", {"spec": {"template": {"spec": pod_spec}}})

    assert change(nodeSelector={"zone": "a"}, tolerations=[{"operator": "Exists"}]).code == 200
    assert change(hostname="other").fields == {"spec.template"}
    api.patch(f"{jobs}/work/status", {"status": {"startTime": START}}).ok()
    assert change(nodeSelector={"zone": "b"}).fields == {"spec.template"}


def test_an_indexed_job_is_resized_in_both_counts_at_once(api, jobs):
    api.post(jobs, job(parallelism=5, **INDEXED)).ok()
    api.patch(f"{jobs}/work/status", {"status": {"succeeded": 2, "completedIndexes": "0,4"}}).ok()
    assert api.patch(f"{jobs}/work", {"spec": {"completions": 3}}).fields == {"spec.completions"}
    api.patch(f"{jobs}/work", {"spec": {"completions": 3, "parallelism": 3}}).ok()
    assert api.patch(f"{jobs}/work/status", {"status": {"succeeded": 1}}).code == 200


@pytest.mark.parametrize(
    ("rule", "blamed"),
    [
        ({"succeededIndexes": "0,2-4", "succeededCount": 4}, None),
        ({}, ""),
        ({"succeededCount": 6}, ".succeededCount"),
        ({"succeededCount": -1}, ".succeededCount"),
        ({"succeededIndexes": "0-1", "succeededCount": 3}, ".succeededCount"),
        *(
            ({"succeededIndexes": text}, ".succeededIndexes")
            for text in ("5", "2,1", "1-1", "0-2,2", "0-1-2", "a", "1,", "-1")
        ),
    ],
)
def test_rules_of_success(api, jobs, rule, blamed):
    reply = api.post(jobs, job(successPolicy={"rules": [rule]}, **INDEXED))
    assert reply.fields == (set() if blamed is None else {f"spec.successPolicy.rules[0]{blamed}"})


def test_only_an_indexed_job_succeeds_by_policy(api, jobs):
    reply = api.post(jobs, job(successPolicy={"rules": [{"succeededCount": 1}]}))
    assert reply.fields == {"spec.successPolicy"}


@pytest.mark.parametrize(
    ("change", "blamed"),
    [
        ({"conditions": holding("SuccessCriteriaMet")}, {"conditions", "completionTime"}),
        ({"conditions": holding("SuccessCriteriaMet", "Complete", "Failed")}, {"conditions"}),
        ({"completionTime": "2025-01-02T00:00:00Z"}, {"completionTime"}),
        ({"startTime": "2024-01-01T00:00:00Z"}, {"startTime"}),
        ({"succeeded": 0}, {"succeeded"}),
        ({"active": 1}, {"active"}),
        ({"uncountedTerminatedPods": {"failed": ["a"]}}, {"uncountedTerminatedPods"}),
    ],
)
def test_a_finished_job_stays_as_it_ended(api, jobs, change, blamed):
    api.post(jobs, job()).ok()
    status = {"startTime": START, "completionTime": END, "succeeded": 1}
    status["conditions"] = holding("SuccessCriteriaMet", "Complete")
    api.patch(f"{jobs}/work/status", {"status": status}).ok()
    refusal = api.patch(f"{jobs}/work/status", {"status": change})
    assert refusal.fields == {f"status.{name}" for name in blamed}


def test_jobs_are_shown_and_selected_by_their_progress(api, jobs):
    api.post(jobs, job("queue", parallelism=3)).ok()
    api.post(jobs, job("done", completions=2)).ok()
    status = {"startTime": START, "completionTime": END, "succeeded": 2}
    status["conditions"] = holding("SuccessCriteriaMet", "Complete")
    api.patch(f"{jobs}/done/status", {"status": status}).ok()
    rows = [list(table_row(api, f"{jobs}/{name}").values())[:3] for name in ("queue", "done")]
    assert rows == [["Running", "0/1 of 3", ""], ["Complete", "2/2", "90s"]]
    assert names(api.items(jobs, fieldSelector="status.successful=2")) == ["done"]


def test_pods_are_orphaned_unless_the_deleter_says_otherwise(api, jobs):
    api.post(jobs, job("first")).ok()
    api.post(jobs, job("second")).ok()
    silent = api.delete(f"{jobs}/first")
    assert silent.ok()["metadata"]["finalizers"] == ["orphan"]
    assert silent.warnings[0].startswith("child pods are preserved by default")
    explicit = api.delete(f"{jobs}/second", {"propagationPolicy": "Background"})
    assert (explicit.ok()["status"], explicit.warnings) == ("Success", [])
