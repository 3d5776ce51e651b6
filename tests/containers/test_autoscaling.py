"""What real containers use reaches `kubectl top` and the autoscaler."""

import pytest

from tests.support.objects import deployment, named
from tests.support.shells import STAYS, shell
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

HOLDS = shell(f"head -c {20 << 20} /dev/zero >/dev/shm/f; {STAYS}")
TARGET = {"name": "memory", "target": {"type": "AverageValue", "averageValue": "12Mi"}}
SCALER = {
    "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "holder"},
    "maxReplicas": 2,
    "metrics": [{"type": "Resource", "resource": TARGET}],
}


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
