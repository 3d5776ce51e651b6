"""What real containers use reaches `kubectl top`, the autoscaler and Prometheus."""

import pytest

from tests.support.metrics import Scrape
from tests.support.objects import deployment, named
from tests.support.shells import STAYS, script_pod, shell
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

HOLDS = shell(f"head -c {20 << 20} /dev/zero >/dev/shm/f; {STAYS}")
TARGET = {"name": "memory", "target": {"type": "AverageValue", "averageValue": "12Mi"}}
SCALER = {
    "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "holder"},
    "maxReplicas": 2,
    "metrics": [{"type": "Resource", "resource": TARGET}],
}
BUSY = {
    "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
    "readinessProbe": {"tcpSocket": {"port": 1}, "periodSeconds": 1},
}
SPINS = f"head -c {8 << 20} /dev/zero >/dev/shm/f; while :; do :; done"


def mebibytes(node, kind, column):
    shown = node.kubectl("top", kind, "--no-headers", check=False).stdout.split()
    return int(shown[column].removesuffix("Mi")) if shown else 0


def test_a_deployment_grows_with_the_memory_that_top_shows(node):
    node.apply(deployment("holder", pod_spec={"containers": [HOLDS]}))
    eventually(lambda: 20 <= mebibytes(node, "pods", 2) < 40)
    assert mebibytes(node, "nodes", 3) > 40
    kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    node.apply(kind | named("holder") | {"spec": SCALER})
    node.kubectl("wait", "deployment/holder", "--for=jsonpath={.spec.replicas}=2")


def test_the_kernels_counts_and_the_kubelets_own_are_served(node):
    def page(path):
        url = f"/api/v1/nodes/{node.get('pod', 'busy')['spec']['nodeName']}/proxy/metrics{path}"
        return Scrape(node.kubectl("get", "--raw", url).stdout)

    def has_all():
        used = page("/cadvisor")
        assert used.total("container_cpu_cfs_throttled_periods_total", **main) > 0
        assert used.total("container_memory_cache", **main) >= 8 << 20
        assert used.total("container_memory_working_set_bytes", **main) >= 8 << 20
        assert used.total("container_spec_memory_limit_bytes", **main) == 64 << 20
        assert used.total("container_network_receive_packets_total", interface="eth0", pod="busy")
        assert page("/probes").total("prober_probe_total", probe_type="Readiness", result="failed")
        return True

    main = {"pod": "busy", "container": "main"}
    node.apply(script_pod("busy", SPINS, BUSY, terminationGracePeriodSeconds=0))
    node.kubectl("wait", "pod/busy", "--for=jsonpath={.status.phase}=Running")
    eventually(has_all)
    own = page("")
    assert own.total("kubelet_runtime_operations_total", operation_type="run_podsandbox") >= 1
    assert own.total("kubelet_pleg_relist_duration_seconds_count") > 0
    assert own.total("kubelet_pod_start_duration_seconds_count") >= 1
    assert own.total("kubelet_certificate_manager_server_ttl_seconds") > 7 * 86400
