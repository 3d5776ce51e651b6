import contextlib

import pytest

from kubeling import Cluster
from kubeling.pki.authority import Authority
from tests.controllers.pod_autoscaler.autoscalers import autoscaler, metric, said, size, web
from tests.support.api import Api
from tests.support.extension import Echo
from tests.support.objects import named, names, pod
from tests.support.programs import kubectl_for

METRICS = "/apis/metrics.k8s.io/v1beta1"
CUSTOM = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/default"
EXTERNAL = "/apis/external.metrics.k8s.io/v1beta1/namespaces/default"
HITS = {"name": "hits", "selector": {"matchLabels": {"verb": "get"}}}
SERVICE = {"apiVersion": "v1", "kind": "Service", "name": "front"}
NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "name": "other"}


@pytest.fixture
def own(cluster):
    notes = {"kubeling.io/cpu": "250m", "kubeling.io/memory": "64Mi"}
    pods = [pod(name, notes, {"app": name}, nodeName="node-1") for name in ("a", "b")]
    cluster.apply([*pods, pod("waiting", nodeSelector={"no": "such"})])
    cluster.settle()
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        yield api


@pytest.fixture
def adapter(cluster):
    """Stands for all three APIs, and answers from its `canned`."""
    with Echo(Authority.create().issue_server("adapter", ["adapter"]).pem) as server:
        spec = {"type": "ExternalName", "externalName": "localhost"}
        cluster.apply({"apiVersion": "v1", "kind": "Service", "spec": spec} | named("adapter"))
        service = {"namespace": "default", "name": "adapter", "port": server.port}
        for path in (METRICS, CUSTOM, EXTERNAL):
            group, version = path.split("/")[2:4]
            spec = {"group": group, "version": version, "service": service}
            spec |= {"insecureSkipTLSVerify": True, "groupPriorityMinimum": 9, "versionPriority": 9}
            kind = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
            cluster.apply(kind | named(f"{version}.{group}") | {"spec": spec})
        cluster.apply(web(replicas=2))
        cluster.settle()
        yield server


def test_a_long_list_of_metrics_is_whole_and_in_order():
    pods = [pod(f"p{n:03}", nodeName=f"node-{1 + n % 60}") for n in range(260)]
    with Cluster(nodes=60) as cluster, contextlib.closing(Api(cluster.kubeconfig)) as api:
        cluster.apply(pods)
        cluster.settle()
        assert names(api.get(f"{METRICS}/pods").ok()["items"]) == names(pods)
        assert len(api.get(f"{METRICS}/nodes").ok()["items"]) == 60


def test_kubectl_top_needs_no_add_on(cluster, own):
    def kubectl(*arguments):
        return kubectl_for(cluster.kubeconfig)(*arguments).stdout

    assert kubectl("top", "pods", "--no-headers", "-l", "app=a").split() == ["a", "250m", "64Mi"]
    assert kubectl("top", "node", "node-1", "--no-headers").split()[1:4:2] == ["500m", "128Mi"]
    table = kubectl("get", "podmetrics", "b").split()
    assert table == ["NAME", "CPU", "MEMORY", "WINDOW", "b", "250m", "64Mi", "15s"]


def test_only_what_runs_is_measured_and_only_for_those_allowed(cluster, own):
    pods = f"{METRICS}/namespaces/default/pods"
    assert names(own.items(f"{METRICS}/pods")) == ["a", "b"]
    assert names(own.items(pods, fieldSelector="metadata.name!=a")) == ["b"]
    assert (own.get(f"{pods}/waiting").code, own.delete(f"{pods}/a").code) == (404, 405)
    assert own.get(pods, headers={"Impersonate-User": "ann"}).code == 403
    hpa = "system:serviceaccount:kube-system:horizontal-pod-autoscaler"
    assert own.get(pods, headers={"Impersonate-User": hpa}).code == 200
    cluster.fail_node("node-1")
    assert names(own.items(f"{METRICS}/nodes")) == ["node-2", "node-3"]


def test_a_metrics_server_takes_over_until_it_is_removed(cluster, adapter):
    used = {"containers": [{"name": "main", "usage": {"cpu": "100m"}}], "window": "1s"}
    used["timestamp"] = "2040-01-01T00:00:00Z"
    items = [named(name) | used for name in names(cluster.list("pods"))]
    adapter.canned[f"{METRICS}/namespaces/default/pods?labelSelector=app=web"] = {"items": items}
    cluster.apply(autoscaler())
    cluster.settle()
    own = Api(cluster.kubeconfig)
    assert (size(cluster), "request" in own.get(f"{METRICS}/nodes").ok()) == (4, True)
    cluster.delete("apiservices", "v1beta1.metrics.k8s.io")
    assert len(own.items(f"{METRICS}/nodes")) == 3


@pytest.mark.parametrize(
    ("asked", "path", "values", "current"),
    [
        (
            metric("Pods", ("averageValue", "10"), metric=HITS),
            f"{CUSTOM}/pods/*/hits?labelSelector=app=web&metricLabelSelector=verb=get",
            ["10", "20"],
            {"averageValue": "15"},
        ),
        (
            metric("Object", ("value", "2k"), metric=HITS, describedObject=SERVICE),
            f"{CUSTOM}/services/front/hits?metricLabelSelector=verb=get",
            ["3000"],
            {"value": "3k"},
        ),
        (
            metric("Object", ("averageValue", "1"), metric=HITS, describedObject=NAMESPACE),
            f"{CUSTOM}/metrics/hits?metricLabelSelector=verb=get",
            ["3"],
            {"averageValue": "1500m"},
        ),
        (
            metric("External", ("averageValue", "10"), metric=HITS),
            f"{EXTERNAL}/hits?labelSelector=verb=get",
            ["20", "5"],
            {"averageValue": "12500m"},
        ),
    ],
    ids=["pods", "object", "namespace", "external"],
)
def test_an_adapter_supplies_other_metrics(cluster, adapter, asked, path, values, current):
    pods = zip(names(cluster.list("pods")), values, strict=False)
    items = [{"describedObject": {"name": name}, "value": value} for name, value in pods]
    adapter.canned[path] = {"items": items}
    cluster.apply(autoscaler(asked))
    cluster.settle()
    (status,) = cluster.get("hpa", "web")["status"]["currentMetrics"]
    assert (size(cluster), status[asked["type"].lower()]["current"]) == (3, current)
    adapter.canned[path] = {"items": [{"value": "nonsense"}]}
    cluster.advance(15)
    assert "its reply is malformed" in said(cluster, "ScalingActive")[1]
