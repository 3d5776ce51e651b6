import contextlib
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from kubeling import Cluster
from kubeling.cli.main import main
from tests.support.api import Api
from tests.support.auditing import policy
from tests.support.objects import condition, config_map, deployment, names, pod
from tests.support.programs import ROOT, program, run

MAPS = "/api/v1/namespaces/default/configmaps"


def invoke(*words, **variables):
    return CliRunner(env={"KUBECONFIG": None} | variables).invoke(main, ["sim", *map(str, words)])


@pytest.fixture
def sim(cluster):
    def sim(*words, kubeconfig=cluster.kubeconfig):
        result = invoke(*words, KUBECONFIG=str(kubeconfig))
        assert result.exit_code == 0, result.output
        return result.stdout.strip()

    return sim


def test_a_dead_node_and_a_script(cluster, sim):
    sim("script", "app", "--run-for=90s", "--exit-code=3", "--ready=false")
    cluster.apply(deployment("web"))
    assert sim("settle") == ""
    assert sim("advance", "1d1m31s") == "2030-01-02T00:01:31Z"
    assert "exited with 3" in sim("diagnose")
    sim("fail-node", "node/node-1")
    sim("wait-for", "node/node-1", "ready=unknown", "--timeout=2m")
    sim("recover-node", "node-1")
    sim("settle")
    assert condition(cluster.get("node", "node-1"), "Ready")["status"] == "True"


def test_a_script_creates_the_objects_of_a_file_as_its_pod(cluster, sim, tmp_path):
    (file := tmp_path / "made.yaml").write_text(json.dumps(config_map("made")), "utf-16")
    sim("script", "app", "--creates", file, "--webhook=admit")
    cluster.apply(pod("p", restartPolicy="Never"))
    sim("settle")
    assert 'cannot create resource "configmaps"' in sim("diagnose")


def test_a_node_is_added_and_a_pod_killed(cluster, sim):
    shape = ("--cpu=500m", "--resource=example.com/gpu=2", "--label=a=b", "--taint=c=d:NoSchedule")
    assert sim("add-nodes", "2", *shape).split() == ["node-4", "node-5"]
    node = cluster.get("node", "node-5")
    assert node["status"]["capacity"].items() >= {"cpu": "500m", "example.com/gpu": "2"}.items()
    assert (node["metadata"]["labels"]["a"], node["spec"]["taints"][0]["key"]) == ("b", "c")
    cluster.apply(pod("p", restartPolicy="Never"))
    sim("kill", "p")
    assert "exited with 137" in sim("diagnose")


def test_a_fault_is_known_by_the_number_that_is_printed(cluster, sim):
    number = sim("fail-requests", "409", "--verbs=create", "--resource=cm", "--skip=1")
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        assert [api.post(MAPS, config_map(name)).code for name in "ab"] == [201, 409]
        assert (sim("hits", number), "fail-requests" in sim("status")) == ("1", True)
        sim("lift", number)
        assert (api.post(MAPS, config_map("b")).code, "fault" in sim("status")) == (201, False)


def test_fork_prints_only_a_kubeconfig_which_goes_when_the_fork_ends(cluster, sim):
    copy = Path(sim("fork"))
    with contextlib.closing(Api(copy)) as api:
        api.post(MAPS, config_map("a")).ok()
    assert sim("advance", "1h", kubeconfig=copy) == "2030-01-01T01:00:00Z"
    assert (names(cluster.list("cm")), cluster.now.hour) == (["kube-root-ca.crt"], 0)
    sim("end-fork", kubeconfig=copy)
    assert not copy.parent.exists()
    assert "is no fork" in invoke("end-fork", "--kubeconfig", cluster.kubeconfig).output


def test_an_audited_forks_kubeconfig_lies_beside_its_log_and_goes_with_it():
    with Cluster(nodes=0, config=policy({"level": "Metadata"})) as parent:
        copy = Path(invoke("fork", f"--kubeconfig={parent.kubeconfig}").stdout.strip())
        assert copy.with_name("audit.log").exists()
    assert not copy.parent.exists()


def test_a_flag_on_either_side_comes_before_the_variable(cluster, tmp_path):
    flag, elsewhere = f"--kubeconfig={cluster.kubeconfig}", str(tmp_path / "none")
    for words in ((flag, "settle"), ("settle", flag)):
        assert invoke(*words, KUBECONFIG=elsewhere).exit_code == 0
    by_directory = invoke("settle", f"--state-dir={tmp_path}", KUBECONFIG=str(cluster.kubeconfig))
    assert "no cluster is running" in by_directory.output


def test_a_kubeconfig_that_has_gone_does_not_lead_to_the_usual_cluster(tmp_path):
    gone = tmp_path / "kubeconfig"
    result = invoke("advance", "1h", KUBECONFIG=str(gone), KUBELING_STATE_DIR=str(tmp_path))
    assert (result.exit_code, f"cannot read {gone}" in result.output) == (1, True)


@pytest.mark.parametrize("text", ["7", "soon", "1.5d", ""])
def test_a_duration_needs_its_unit(cluster, text):
    result = invoke("advance", text, KUBECONFIG=str(cluster.kubeconfig))
    assert (result.exit_code, "is no duration" in result.output) == (2, True)


def test_a_real_clock_is_not_advanced():
    with Cluster() as cluster:
        assert (
            "--clock virtual" in invoke("advance", "1m", "--kubeconfig", cluster.kubeconfig).output
        )


@pytest.mark.reference
def test_kubernetes_is_told_from_a_simulation(reference_api):
    result = invoke("settle", "--kubeconfig", reference_api.kubeconfig)
    assert "is no simulated Kubeling" in result.output


def test_helm_waits_on_a_virtual_clock(cluster, sim):
    sim("script", "example.com/shop", "--ready-after=5m")
    sim("auto-advance")
    chart, where = ROOT / "examples/chart/shop", f"--kubeconfig={cluster.kubeconfig}"
    run(program("helm"), "install", "shop", chart, where, "--wait", "--timeout=100s")
    sim("auto-advance", "off")
    assert "advancing" not in sim("status")
    assert cluster.get("deployment", "shop")["status"]["readyReplicas"] == 3
