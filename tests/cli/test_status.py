"""`kubeling status` fails, and names the cause, when a cluster runs but cannot do its work."""

from tests.support.objects import container, pod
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


def test_what_was_pretended_is_listed_and_holds_for_one_start(service):
    service.up("--pretend")
    assert "pretended:  nothing so far" in service.kubeling("status").stdout
    service.apply(pod("p", containers=[container(envFrom=[{"secretRef": {"name": "tls"}}])]))
    service.kubectl("wait", "pod/p", "--for=condition=Ready")
    assert "pretended:  Secret default/tls was missing" in service.kubeling("status").stdout
    service.kubeling("down")
    assert "The last start had `--pretend`," in service.up().stdout
    assert "pretended:" not in service.kubeling("status").stdout
