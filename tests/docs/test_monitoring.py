"""Follows docs/monitoring.md with a real Prometheus."""

import contextlib
import re
import shlex
import subprocess

import pytest
import urllib3

from tests.support.api import Api
from tests.support.objects import pod
from tests.support.programs import ROOT, kubectl_for, program
from tests.support.reference import free_ports
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/monitoring.md").read_text()
EXPECTED = {
    "sum(up)": "12",  # three jobs of the control plane, and three paths of three nodes
    'sum(scheduler_schedule_attempts_total{job="kube-scheduler"})': "1",
    'count(workqueue_depth{job="kube-controller-manager",name="serviceaccount"})': "1",
    'count(apiserver_request_sli_duration_seconds_bucket{job="apiserver",le="1"}) > bool 0': "1",
    'container_memory_rss{job="kubelet",metrics_path="/metrics/cadvisor",image!=""}': "1048576",
}


def test_prometheus_scrapes_a_cluster_as_the_page_says(cluster, tmp_path):
    cluster.apply(pod("p", {"kubeling.io/memory": "1Mi"}))
    cluster.settle()
    kubectl = kubectl_for(cluster.kubeconfig)
    for command, file in re.findall(r"^kubectl (create.*?|get conf.*?)(?: >(.*))?$", PAGE, re.M):
        output = kubectl(*shlex.split(command)).stdout
        if file:
            (tmp_path / file).write_text(output)
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        address = api.url.removeprefix("https://")
    config = re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1].replace("127.0.0.1:6443", address)
    # A scrape may take no longer than the interval, so that must leave room for a busy machine.
    (tmp_path / "prometheus.yml").write_text(config.replace("30s", "3s"))
    [port] = free_ports(1)
    command = re.search(r"^prometheus (.*)", PAGE, re.M)[1].replace("9090", str(port)).split()

    def answer(query):
        if prometheus.poll() is not None:
            raise RuntimeError("Prometheus has ended")
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            url = f"http://127.0.0.1:{port}/api/v1/query"
            reply = urllib3.request("GET", url, fields={"query": query}, retries=False)
            results = reply.json()["data"]["result"] if reply.status == 200 else ()
            return ",".join(each["value"][1] for each in results)

    with subprocess.Popen([program("prometheus"), *command], cwd=tmp_path) as prometheus:
        try:
            for query, value in EXPECTED.items():
                eventually(lambda query=query, value=value: answer(query) == value, seconds=120)
        finally:
            prometheus.kill()
