"""What becomes of containers when Kubeling ends. The fixture checks that nothing is left behind."""

import signal

import pytest

from kubeling.runtime.containerd.layout import Layout
from tests.support.objects import is_ready, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers


@pytest.fixture
def running(own_node):
    own_node.apply(pod("web"))
    own_node.kubectl("wait", "pod/web", "--for=condition=Ready")
    return own_node.get("pod", "web")["status"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_next_start_adopts_the_containers(own_node, running, ending):
    own_node.end(ending)
    own_node.up()
    own_node.apply(pod("later"))
    own_node.kubectl("wait", "pod/later", "--for=condition=Ready")
    assert own_node.get("pod", "web")["status"] == running
    assert own_node.get("pod", "later")["status"]["podIP"] != running["podIP"]


def test_down_cleans_up_after_a_crash(own_node, running):
    own_node.end()
    own_node.kubeling("down", "--delete")
    assert not own_node.state_dir.exists()


def test_ctrl_c_stops_the_pods_and_the_next_start_brings_them_back(own_node, running):
    own_node.end(signal.SIGINT)
    assert not Layout(own_node.state_dir).run.exists()
    own_node.up()
    eventually(
        lambda: own_node.get("pod", "web")["status"]["containerStatuses"][0]["restartCount"] == 1
    )
    assert is_ready(own_node.get("pod", "web"))
