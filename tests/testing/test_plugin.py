"""Runs pytest as a user does, in a folder of its own, where it must find the plugin by itself."""

import os
import sys

from tests.support.programs import run

SUITE = '''
import pytest

pytestmark = pytest.mark.kube_cluster(clock="virtual", nodes=2)
STUCK = """
apiVersion: v1
kind: Pod
metadata: {name: stuck}
spec: {nodeSelector: {disk: none}, containers: [{name: main, image: app}]}
"""


@pytest.mark.parametrize("turn", range(3))
@pytest.mark.kube_cluster(nodes=3)
def test_own_cluster(kube_cluster, turn):
    assert (len(kube_cluster.list("nodes")), kube_cluster.list("pods")) == (3, [])
    kube_cluster.apply(STUCK)
    kube_cluster.advance(minutes=1)


def test_that_fails(kube_cluster):
    kube_cluster.apply(STUCK)
    kube_cluster.wait_for("pod", "stuck", "Ready")
'''
UNRELATED = """
import sys

def test_imports():
    ours = {name for name in sys.modules if name.startswith("kubeling")}
    assert ours == {"kubeling", "kubeling.testing", "kubeling.testing.plugin"}
    import kubeling.machinery.errors
    assert "@pytest_ar" not in vars(kubeling.machinery.errors)  # pytest has not rewritten it
"""


def pytest_on(folder, suite, *flags, python=sys.executable):
    (folder / "test_suite.py").write_text(suite)
    (folder / "scratch").mkdir()
    command = (python, "-m", "pytest", "--strict-markers", "-Werror", *flags)
    environment = os.environ | {"TMPDIR": str(folder / "scratch")}
    return run(*command, cwd=folder, env=environment, check=False).stdout


def test_each_test_gets_a_cluster_and_a_failure_tells_of_it(tmp_path):
    output = pytest_on(tmp_path, SUITE, "--numprocesses=2")
    assert "1 failed, 3 passed" in output
    report = output.partition("Kubernetes cluster kube_cluster")[2]
    assert "Pod default/stuck: PodScheduled=False (Unschedulable: 0/2 nodes" in report
    assert "Warning FailedScheduling Pod/stuck" in report
    assert "kubeling/embedded/" not in output
    assert "kubeling/control/" not in output
    assert list((tmp_path / "scratch").glob("kubeling-*")) == []


def test_a_run_that_uses_no_cluster_imports_none(tmp_path):
    assert "1 passed" in pytest_on(tmp_path, UNRELATED)
