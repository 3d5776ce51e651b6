import contextlib
from base64 import b64decode

import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus

from kubeling.client.summary import statistics_from
from kubeling.rules.usage import Usage
from tests.support.api import Api
from tests.support.metrics import scrape
from tests.support.objects import container, names, pod
from tests.support.programs import kubectl_for
from tests.support.websocket import connect

KUBELET = "/api/v1/nodes/node-2/proxy"


@pytest.fixture
def api(cluster):
    script = {"kubeling.io/cpu": "250m", "kubeling.io/memory": "1Mi", "kubeling.io/log": "a\nb"}
    script["kubeling.io/cpu.side"] = "1"
    cluster.apply(pod("p", script, nodeName="node-2", containers=[container(), container("side")]))
    cluster.apply(pod("elsewhere", script, nodeName="node-1"))
    cluster.advance(10)
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        yield api


def test_a_node_tells_of_its_own_pods(api):
    assert api.get(f"{KUBELET}/healthz").text == "ok"
    assert names(api.items("/api/v1/nodes/node-2:10250/proxy/pods")) == ["p"]
    assert api.get(f"{KUBELET}/configz").ok()["kubeletconfig"]["maxPods"] == 110
    assert api.get(f"{KUBELET}/containerLogs/default/p/main", tailLines=1).text == "b\n"
    for path, code in [
        ("containerLogs/default/elsewhere/main", 404),
        ("containerLogs/default/p/other", 404),
        ("containerLogs/default/p/main?tailLines=-1", 400),
        ("exec/default/p/main", 400),
        ("nothing", 404),
    ]:
        assert api.get(f"{KUBELET}/{path}").code == code


def test_a_log_comes_over_a_websocket_in_either_protocol(api):
    def opened(protocol, query=""):
        url = f"{api.url.replace('https', 'wss')}/api/v1/namespaces/default/pods/elsewhere/log"
        return connect(url + query, ssl=api.tls, subprotocols=[protocol])

    with opened("binary.k8s.io") as socket:
        assert b"".join(socket) == b"a\nb\n"
    with opened("base64.binary.k8s.io", "?follow=true&tailLines=1") as socket:
        assert (socket.recv(60), b64decode(socket.recv(60))) == ("", b"b\n")
    with pytest.raises(InvalidStatus, match="400"), opened("chat"):
        pass


def test_the_summary_and_the_metrics_agree_with_the_script(api):
    statistics = statistics_from(api.get(f"{KUBELET}/stats/summary").ok())
    main, side = Usage(250_000_000, 2**20, 2_500_000_000), Usage(10**9, 2**20, 10**10)
    assert statistics.pods == {("default", "p"): {"main": main, "side": side}}
    assert statistics.node == Usage(1_250_000_000, 2**21, 12_500_000_000)
    text = api.get(f"{KUBELET}/metrics/resource").text + api.get(f"{KUBELET}/metrics").text
    samples = [sample for each in text_string_to_metric_families(text) for sample in each.samples]
    values = {(s.name, s.labels.get("container")): s.value for s in samples}
    assert values["container_cpu_usage_seconds_total", "main"] == 2.5
    assert values["pod_memory_working_set_bytes", None] == 2**21
    assert values["kubelet_running_containers", None] == 2


def test_cadvisor_has_the_simulated_usage_and_nothing_made_up(api):
    page = scrape(api, f"{KUBELET}/metrics/cadvisor")
    [cpu] = page.find("container_cpu_usage_seconds_total", container="main")
    assert (cpu.value, cpu.labels["pod"], cpu.labels["cpu"]) == (2.5, "p", "total")
    assert cpu.labels["image"]
    assert page.total("container_memory_working_set_bytes", id="/") == 2**21
    assert not [each for each in page.samples if "network" in each.name or "cfs" in each.name]


def test_cpu_time_goes_on_from_where_it_was_when_the_load_changes(api, cluster):
    def seconds():
        page = scrape(api, f"{KUBELET}/metrics/cadvisor")
        return page.total("container_cpu_usage_seconds_total", container="main")

    assert seconds() == 2.5
    lighter = {"metadata": {"annotations": {"kubeling.io/cpu": "100m"}}}
    api.patch("/api/v1/namespaces/default/pods/p", lighter).ok()
    cluster.advance(10)
    assert seconds() == 3.5


def test_each_node_times_its_own_pods(api):
    page = scrape(api, f"{KUBELET}/metrics")
    assert page.total("kubelet_pod_start_duration_seconds_count") == 1
    assert page.total("kubelet_pod_worker_duration_seconds_count", operation_type="create") == 1
    idle = scrape(api, "/api/v1/nodes/node-3/proxy/metrics")
    assert idle.total("kubelet_pod_worker_duration_seconds_count") == 0


def test_a_simulated_pod_refuses_exec_and_says_why(api):
    result = kubectl_for(api.kubeconfig)("exec", "elsewhere", "--", "ls", check=False)
    assert result.returncode == 1
    assert "a simulated pod has no processes or ports" in result.stderr


def test_a_node_that_is_cut_off_does_not_answer(api, cluster):
    cluster.fail_node("node-2")
    assert api.get(f"{KUBELET}/healthz").code == 503
    assert api.get("/api/v1/namespaces/default/pods/p/log", container="main").code == 503
