import pytest

from kubeling.controllers.pod_autoscaler.replicas import PodGroups, Workload, for_average
from tests.controllers.job.jobs import events_of
from tests.controllers.pod_autoscaler.autoscalers import (
    HALF_CPU,
    autoscaler,
    metric,
    said,
    size,
    sizes,
    web,
)
from tests.support.objects import condition, deployment, names
from tests.support.waiting import eventually

QUEUE = metric("External", ("value", "5"), metric={"name": "queue"})


def use(cluster, cpu):
    for name in names(cluster.list("pods")):
        notes = {"annotations": {"kubeling.io/cpu": cpu}}
        cluster.patch("pods", name, {"metadata": notes})


def test_bounds_are_kept_and_what_cannot_be_read_is_named(api, namespace, core, apps):
    """One test, because Kubernetes waits fifteen seconds before it first looks."""
    path = f"/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers"
    per_pod = metric("Pods", ("averageValue", "5"), metric={"name": "rps"})
    for name, replicas in (("big", 3), ("off", 0), ("blind", 1), ("gone", None)):
        if replicas is not None:
            api.post(f"{apps}/deployments", deployment(name, replicas=replicas)).ok()
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
        api.post(path, autoscaler(per_pod, QUEUE, name=name, scaleTargetRef=target, maxReplicas=2))

    def shows(name, type_, reason):
        eventually(lambda: condition(api.get(f"{path}/{name}").ok(), type_).get("reason") == reason)

    def announces(name, *event):
        eventually(lambda: event in events_of(api.items(f"{core}/events"), name))

    shows("off", "ScalingActive", "ScalingDisabled")
    shows("gone", "AbleToScale", "FailedGetScale")
    shows("blind", "ScalingActive", "FailedGetPodsMetric")
    why = "Current number of replicas above Spec.MaxReplicas"
    announces("big", "Normal", "SuccessfulRescale", f"New size: 2; reason: {why}")
    assert api.get(f"{apps}/deployments/big").ok()["spec"]["replicas"] == 2
    announces(
        "blind",
        "Warning",
        "FailedComputeMetricsReplicas",
        "invalid metrics (2 invalid out of 2), first error is: failed to get pods metric value: "
        "unable to get metric rps: unable to fetch metrics from custom metrics API: "
        "no custom metrics API (custom.metrics.k8s.io) registered",
    )
    announces(
        "blind",
        "Warning",
        "FailedGetExternalMetric",
        f"unable to get external metric {namespace}/queue/nil: unable to fetch metrics from "
        "external metrics API: the server could not find the requested resource "
        "(get queue.external.metrics.k8s.io)",
    )


def test_load_scales_up_by_doubling_and_down_after_five_minutes(cluster):
    cluster.apply([web(cpu="1"), autoscaler(maxReplicas=10)])
    assert sizes(cluster, 4) == [4, 8, 10, 10]
    assert said(cluster, "ScalingLimited")[0] == "TooManyReplicas"
    (current,) = cluster.get("hpa", "web")["status"]["currentMetrics"]
    assert current["resource"]["current"] == {"averageUtilization": 1000, "averageValue": "1"}
    use(cluster, "10m")
    assert sizes(cluster, 1, seconds=280) == [10]
    assert said(cluster, "AbleToScale")[0] == "ScaleDownStabilized"
    assert sizes(cluster, 1, seconds=20) == [2]
    assert {type_ for type_, _, _ in events_of(cluster.list("events"), "web")} == {"Normal"}
    news = ("Normal", "SuccessfulRescale", "New size: 2; reason: All metrics below target")
    assert news in events_of(cluster.list("events"), "web")


def test_a_small_miss_is_tolerated(cluster):
    cluster.apply([web(replicas=10, cpu="55m"), autoscaler()])
    assert sizes(cluster, 2) == [10, 10]
    use(cluster, "56m")
    assert sizes(cluster, 1) == [12]


@pytest.mark.parametrize(
    ("select", "expected"), [("Max", [6, 9, 14]), ("Min", [5, 6, 7]), ("Disabled", [4, 4, 4])]
)
def test_policies_set_the_pace_upwards(cluster, select, expected):
    policies = [
        {"type": type_, "value": value, "periodSeconds": 60}
        for type_, value in (("Pods", 1), ("Percent", 50))
    ]
    behavior = {"scaleUp": {"policies": policies, "selectPolicy": select}}
    cluster.apply([web(replicas=4, cpu="1"), autoscaler(behavior=behavior)])
    assert sizes(cluster, 3, seconds=60) == expected
    assert said(cluster, "ScalingLimited")[0] == "ScaleUpLimit"


def test_a_window_and_a_policy_slow_the_way_down_in_a_fork_too(cluster):
    policy = {"type": "Percent", "value": 50, "periodSeconds": 60}
    behavior = {"scaleDown": {"stabilizationWindowSeconds": 90, "policies": [policy]}}
    cluster.apply([web(replicas=9, cpu="0"), autoscaler(behavior=behavior)])
    assert sizes(cluster, 2, seconds=60) == [9, 4]
    with cluster.fork() as copy:
        assert sizes(copy, 3) == [4, 4, 2]


def test_the_highest_advice_wins_but_a_missing_metric_forbids_shrinking(cluster):
    memory = metric("ContainerResource", ("averageValue", "1Gi"), name="memory", container="main")
    manifest = autoscaler(HALF_CPU, memory, QUEUE, maxReplicas=3)
    cluster.apply([web(cpu="0", memory="3Gi"), manifest])
    assert sizes(cluster, 2) == [3, 3]
    shown = cluster.get("hpa", "web")["status"]["currentMetrics"][1]["containerResource"]
    assert shown["current"] == {"averageValue": "3Gi"}
    cluster.apply(autoscaler(HALF_CPU, QUEUE))
    cluster.advance(minutes=10)
    assert (size(cluster), said(cluster, "ScalingActive")[0]) == (3, "FailedGetExternalMetric")


@pytest.mark.parametrize(
    ("used", "unready", "unmeasured", "expected"),
    [(200, 0, 0, 4), (200, 2, 0, 4), (120, 0, 2, 4), (600, 1, 1, 12), (20, 2, 0, 1), (20, 0, 2, 3)],
)
def test_pods_without_a_measure_damp_a_change(used, unready, unmeasured, expected):
    groups = PodGroups({"a": used, "b": used}, ["c", "d"][:unready], ["e", "f"][:unmeasured])
    assert for_average(Workload(4, 4, []), groups, target=100) == expected


def test_a_missing_request_or_a_rival_stops_it(cluster):
    cluster.apply([web(request=None), autoscaler()])
    cluster.advance(15)
    assert "missing request for cpu in container main of Pod" in said(cluster, "ScalingActive")[1]
    cluster.apply(autoscaler(name="rival"))
    cluster.advance(15)
    assert said(cluster, "ScalingActive") == (
        "AmbiguousSelector",
        "pods by selector app=web are controlled by multiple HPAs: [default/rival default/web]",
    )
