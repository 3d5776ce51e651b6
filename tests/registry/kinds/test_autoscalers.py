import json

import pytest

from tests.support.objects import named
from tests.support.tables import table_row

PREFIX = "autoscaling.alpha.kubernetes.io/"
PACKETS = {
    "type": "Pods",
    "pods": {
        "metric": {"name": "packets"},
        "target": {"type": "AverageValue", "averageValue": "1k"},
    },
}
QUEUE = {
    "type": "External",
    "external": {
        "metric": {"name": "queue", "selector": {"matchLabels": {"name": "tasks"}}},
        "target": {"type": "Value", "value": "30"},
    },
}


def cpu(percent):
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


def autoscaler(**spec):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    return named("web") | {"spec": {"scaleTargetRef": target, "maxReplicas": 5} | spec}


@pytest.fixture
def v1(namespace):
    return f"/apis/autoscaling/v1/namespaces/{namespace}/horizontalpodautoscalers"


@pytest.fixture
def v2(v1):
    return v1.replace("/v1/", "/v2/")


def test_both_versions_show_one_object(api, v1, v2):
    with api.watch(v1) as events:
        api.post(v2, autoscaler(metrics=[cpu(50)])).ok()
        seen = next(events)["object"]
    assert seen["apiVersion"] == "autoscaling/v1"
    assert seen["spec"]["targetCPUUtilizationPercentage"] == 50
    assert api.post(v1, autoscaler()).code == 409
    api.patch(f"{v1}/web", {"spec": {"targetCPUUtilizationPercentage": 70}}).ok()
    assert [each["spec"]["metrics"] for each in api.items(v2)] == [[cpu(70)]]
    api.delete(f"{v1}/web").ok()
    assert api.items(v2) == []


def test_an_old_client_loses_nothing(api, v1, v2):
    behavior = {"scaleDown": {"selectPolicy": "Disabled"}}
    before = api.post(v2, autoscaler(metrics=[PACKETS, QUEUE, cpu(50)], behavior=behavior)).ok()
    annotations = api.patch(f"{v1}/web", {"spec": {"maxReplicas": 9}}).ok()["metadata"][
        "annotations"
    ]
    assert annotations[f"{PREFIX}metrics"] == (
        '[{"type":"Pods","pods":{"metricName":"packets","targetAverageValue":"1k"}},'
        '{"type":"External","external":{"metricName":"queue",'
        '"metricSelector":{"matchLabels":{"name":"tasks"}},"targetValue":"30"}}]'
    )
    assert json.loads(annotations[f"{PREFIX}behavior"])["ScaleDown"]["SelectPolicy"] == "Disabled"
    after = api.get(f"{v2}/web").ok()
    assert after["spec"] == before["spec"] | {"maxReplicas": 9}
    assert "annotations" not in after["metadata"]


@pytest.mark.parametrize("text", ["{", "7", '[{"pods": 1}]', '{"ScaleUp": []}'])
def test_an_unreadable_annotation_is_dropped(api, v1, text):
    annotated = named("web", annotations={f"{PREFIX}metrics": text, f"{PREFIX}behavior": text})
    assert "annotations" not in api.post(v1, autoscaler() | annotated).ok()["metadata"]


def test_an_autoscaler_in_a_table(api, v2):
    api.post(v2, autoscaler(metrics=[cpu(50), PACKETS, QUEUE])).ok()
    current = [
        {"type": "Resource", "resource": {"name": "cpu", "current": {"averageUtilization": 7}}}
    ]
    api.patch(f"{v2}/web/status", {"status": {"currentMetrics": current}}).ok()
    assert table_row(api, f"{v2}/web") == {
        "Reference": "Deployment/web",
        "Targets": "cpu: 7%/50%, <unknown>/1k + 1 more...",
        "MinPods": "1",
        "MaxPods": 5,
        "Replicas": 0,
    }
