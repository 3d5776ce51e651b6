"""`kubeling status` fails, and names the cause, when a cluster runs but cannot do its work."""

from tests.support.objects import pod
from tests.support.waiting import eventually

CANNOT_LOAD_PODS = """
import sys
sys.modules["kubeling.kubelet.pods.workers"] = None
"""


def failure(service):
    status = service.kubeling("status", check=False)
    assert (status.returncode, "failing" in status.stdout) == (1, True)
    return status.stderr


def test_a_part_that_cannot_be_loaded(service):
    service.alter(CANNOT_LOAD_PODS)
    service.up("--runtime=simulated")
    service.apply(pod("p"))
    assert "kubelet.pods.workers" in eventually(lambda: failure(service))
