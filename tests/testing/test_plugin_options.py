"""`--kubeling-connect` and `--kubeling-keep`, in runs of pytest as a user starts them."""

import contextlib
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kubeling import Cluster
from tests.support.objects import names
from tests.support.programs import kubectl_for
from tests.testing.test_plugin import pytest_on

FAILING = """
import pytest

@pytest.fixture
def cluster(kube_cluster):
    spec = {"nodeSelector": {"disk": "none"}, "containers": [{"name": "main", "image": "app"}]}
    stuck = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "stuck"}, "spec": spec}
    kube_cluster.apply(stuck)
    kube_cluster.wait_for("pod", "stuck", "PodScheduled=False")
    return kube_cluster

def test_that_fails(cluster):
    assert 1 == 2
"""
ELSEWHERE = """
from kubeling import NodeGroup

marked = pytest.mark.kube_cluster

@marked(nodes=2, clock="real", seed=1, disable=[])
def test_runs(kube_cluster):
    assert kube_cluster.namespace != "default"
    assert len(kube_cluster.list("nodes")) == 2

SPECIAL = [
    {"clock": "virtual"}, {"commands": {"app": ["true"]}}, {"disable": ["scheduler"]},
    {"config": "config.yaml"}, {"nodes": [NodeGroup(1)]}, {"nodes": 3},
]

@pytest.mark.parametrize("_", [pytest.param(0, marks=marked(**each)) for each in SPECIAL])
def test_marker(kube_cluster, _):
    assert False

@pytest.mark.xfail(strict=True)
def test_method(kube_cluster):
    kube_cluster.advance(1)

@pytest.fixture
def forked(kube_cluster):
    return kube_cluster.fork()

def test_fixture(forked):
    assert False

@pytest.fixture
def broken(cluster):
    raise ValueError

def test_with_a_broken_fixture(broken):
    pass
"""


@pytest.fixture
def host():
    with Cluster(nodes=2) as cluster:
        yield cluster


def test_a_suite_runs_elsewhere_and_skips_what_needs_simulation(host, tmp_path):
    before = names(host.list("namespaces"))
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -rs")  # far from the kubeconfig
    output = pytest_on(tmp_path, FAILING + ELSEWHERE, "--kubeling-connect", host.kubeconfig)
    assert "1 failed, 1 passed, 8 skipped, 1 error" in output
    asked = ("clock='virtual'", "commands=...", "disable=...", "config=...", "a node group")
    for what in (*asked, "advance()", "fork()"):
        assert f": {what} needs a simulated cluster" in output
    assert "nodes=3 is asked for, and this cluster has 2" in output
    assert len(re.findall(r"Pod kubeling-\w+/stuck: PodScheduled=False", output)) == 2
    assert names(host.list("namespaces")) == before


def test_a_failure_on_an_own_cluster_is_told_once_and_kept_briefly(host, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(host.kubeconfig))  # which nothing may touch
    requests = host.fail_requests(500)
    output = pytest_on(tmp_path, FAILING, "--kubeling-keep", "--kubeling-keep-for=0.1")
    assert (output.count("Pod default/stuck: PodScheduled=False"), requests.hits) == (1, 0)
    assert "assert 1 == 2\nThe cluster kube_cluster is kept" in output
    assert list((tmp_path / "scratch").glob("kubeling-*")) == []


def test_a_failure_that_the_code_page_cannot_spell_spoils_no_other_line(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # as for a pipe on Windows
    suite = "def test_it(kube_cluster): raise ValueError(chr(0x65E5))"
    output = pytest_on(tmp_path, suite, "--kubeling-keep", "--kubeling-keep-for=0.1")
    assert f'is kept:\n  kubectl --kubeconfig "{tmp_path}' in output


def test_an_option_that_names_no_file_is_refused(tmp_path):
    command = (sys.executable, "-m", "pytest", "--kubeling-connect=")
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == pytest.ExitCode.USAGE_ERROR
    assert "'' is no file" in ended.stderr


@contextlib.contextmanager
def kept(folder, *flags):
    """A run without a terminal that waits at its failed test, and the kubeconfig that it names."""
    (folder / "test_suite.py").write_text(FAILING)
    command = (sys.executable, "-m", "pytest", "--kubeling-keep", *flags)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    if sys.platform != "win32":  # a background job ignores Ctrl-C, and passes that on
        streams["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=folder, text=True, **streams) as process:
        try:
            line = next(line for line in process.stdout if "kubectl --kubeconfig" in line)
            yield process, Path(line.split('"')[1])
        finally:
            process.kill()


def test_a_workers_cluster_is_kept_until_its_kubeconfig_is_deleted(tmp_path):
    with kept(tmp_path, "--numprocesses=1") as (process, kubeconfig):
        assert "stuck" in kubectl_for(kubeconfig)("get", "pods").stdout
        kubeconfig.unlink()
        assert "1 failed" in process.stdout.read()
    assert not kubeconfig.parent.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_ctrl_c_removes_a_kept_namespace(host, tmp_path):
    before = names(host.list("namespaces"))
    with kept(tmp_path, f"--kubeling-connect={host.kubeconfig}") as (process, kubeconfig):
        assert "stuck" in kubectl_for(kubeconfig)("get", "pods").stdout
        process.send_signal(signal.SIGINT)
        assert "1 failed" in process.stdout.read()
    assert names(host.list("namespaces")) == before
