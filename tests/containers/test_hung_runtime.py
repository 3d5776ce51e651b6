"""A containerd that hangs makes its node unready, and is replaced while the containers run on."""

import contextlib
import os
import signal

import pytest

from kubeling.machinery.conditions import find_condition
from kubeling.runtime.containerd.daemon import running_pid
from kubeling.runtime.containerd.layout import Layout
from tests.containers.conftest import isolated_service, start_with_image
from tests.support.objects import pod
from tests.support.service import is_alive
from tests.support.shells import STAYS, output_of, shell, status_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

# The test says when the kill may come, so that it cannot miss the node's condition.
IMPATIENT = """
import os
from kubeling.runtime.containerd import health
health._TURN_SECONDS = 0.2
judge = health.Silence.proves_a_hang
health.Silence.proves_a_hang = lambda *given: judge(*given) and os.path.exists({gate!r})
"""


def readiness(node):
    (only,) = node.get("nodes")["items"]
    ready = find_condition(only["status"]["conditions"], "Ready")
    return ready["status"], ready["reason"], ready["message"]


def test_a_containerd_that_hangs_is_reported_and_replaced(tmp_path):
    with isolated_service(tmp_path / "state") as node:
        node.alter(IMPATIENT.format(gate=str(gate := tmp_path / "may-kill")))
        start_with_image(node)
        probe = {"exec": {"command": ["true"]}, "periodSeconds": 1, "timeoutSeconds": 60}
        probed = shell(STAYS, livenessProbe=probe | {"failureThreshold": 1})
        node.apply(pod("web", containers=[probed]))
        node.kubectl("wait", "pod/web", "--for=condition=Ready")
        before = status_of(node, "web")

        os.kill(hung := running_pid(Layout(node.state_dir)), signal.SIGSTOP)
        try:
            down = ("False", "KubeletNotReady", "container runtime is down")
            eventually(lambda: readiness(node) == down)
            assert "container runtime is down" in node.kubeling("status", check=False).stderr
            gate.touch()
            eventually(lambda: not is_alive(hung))
        finally:
            gate.unlink(missing_ok=True)
            with contextlib.suppress(ProcessLookupError):
                os.kill(hung, signal.SIGCONT)

        eventually(lambda: readiness(node)[0] == "True")
        assert output_of(node, "later", "echo ok") == "ok\n"
        node.kubectl("wait", "pod/web", "--for=condition=Ready")
        assert status_of(node, "web") == before, node.kubectl("events").stdout
