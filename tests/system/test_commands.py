"""The commands on any system. These need no program but Python: neither kubectl nor a shell."""

import contextlib
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kubeling.system import shell, signals
from tests.support.api import Api
from tests.support.objects import config_map, container, deployment, names, pod
from tests.support.programs import KUBELING, run
from tests.support.service import Service, is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("system")

CORE = "/api/v1/namespaces/default"
SIMULATED = "--runtime=simulated"


@pytest.fixture
def service(tmp_path, system):
    service = Service(tmp_path / "Zoë's 状態 & co")
    yield service
    service.kubeling("down", "--now")


def api_of(service):
    return contextlib.closing(Api(service.kubeconfig))


def start_local_pod(service, tmp_path, *arguments):
    """Returns the IDs of its processes, and the file that it makes when it is asked to end."""
    program = [sys.executable, str(Path(__file__).with_name("pod_program.py"))]
    config = {"apiVersion": "kubeling.io/v1", "kind": "LocalCommands", "images": {"app": program}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    service.up(SIMULATED, "--config", tmp_path / "config.json")
    farewell = tmp_path / "farewell"
    env = [{"name": "FAREWELL", "value": str(farewell)}]
    containers = [container(image="app", args=list(arguments), env=env)]
    with api_of(service) as api:
        local = pod("p", containers=containers, terminationGracePeriodSeconds=600)
        api.post(f"{CORE}/pods", local).ok()
        eventually(lambda: "pids" in api.get(f"{CORE}/pods/p/log").text)
        return json.loads(api.get(f"{CORE}/pods/p/log").text)["pids"], farewell


def test_a_detached_cluster_runs_pods_and_is_backed_up_restored_and_deleted(
    service, tmp_path, system
):
    ready = service.up(SIMULATED, "--nodes=2").stdout.splitlines()
    assert ready[-1] == shell.export("KUBECONFIG", service.kubeconfig)
    with api_of(service) as api:
        assert api.get("/version").ok()["platform"].startswith(system.replace("win32", "windows"))
        api.post("/apis/apps/v1/namespaces/default/deployments", deployment("web", replicas=2)).ok()
        api.post(f"{CORE}/configmaps", config_map("before", {"text": "é\r\n\x1a"})).ok()
        eventually(lambda: "pods:       2 of 2 ready" in service.kubeling("status").stdout)
        service.kubeling("backup", tmp_path / "copy")
        api.post(f"{CORE}/configmaps", config_map("after")).ok()
    assert "another kubeling is using" in service.up(check=False).stderr

    assert service.kubeling("down").stdout == f"stopped; the data stays in {service.state_dir}\n"
    assert not (service.state_dir / "state.db-wal").exists()  # a clean stop folds it in
    service.kubeling("restore", tmp_path / "copy")
    service.up()
    with api_of(service) as api:
        assert names(api.items(f"{CORE}/configmaps")) == ["before", "kube-root-ca.crt"]
        assert api.get(f"{CORE}/configmaps/before").ok()["data"] == {"text": "é\r\n\x1a"}
    assert (service.state_dir / "kubeling.log").read_text("utf-8").count(ready[-1]) == 2
    service.kubeling("down", "--delete", "--all")
    assert not service.state_dir.exists()


def test_up_says_why_pods_are_simulated(service, system):
    if system == "linux":
        service.prefix = ("env", "PATH=/nowhere")
    assert "Pods are simulated" in service.up().stdout


def test_a_failed_start_tells_its_error_from_the_background(service):
    assert service.up(SIMULATED, "--bind=nowhere", check=False).stderr == (
        "Error: --bind takes an IP address, which 'nowhere' is not.\n"
    )


def test_a_killed_cluster_starts_again_with_its_writes(service):
    service.up(SIMULATED)
    with api_of(service) as api:
        api.post(f"{CORE}/configmaps", config_map("kept")).ok()
    service.end()
    assert "no cluster is running" in service.kubeling("status", check=False).stderr
    service.up()
    with api_of(service) as api:
        api.get(f"{CORE}/configmaps/kept").ok()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_a_cluster_in_the_foreground_stops_cleanly(service, number):
    command = [KUBELING, "up", SIMULATED, "--port=0", "--state-dir", service.state_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"ready")
        signals.send(service.pid, number)
        assert process.wait() == 0


def test_down_asks_local_processes_to_end_and_leaves_none(service, tmp_path):
    pids, farewell = start_local_pod(service, tmp_path)
    service.kubeling("down")
    assert farewell.exists()
    eventually(lambda: not any(map(is_alive, pids)))


def test_down_now_cuts_a_grace_period_short(service, tmp_path):
    pids, _ = start_local_pod(service, tmp_path, "stubborn")
    assert "is killed" not in service.kubeling("down", "--now").stderr
    eventually(lambda: not any(map(is_alive, pids)))


def test_no_local_process_outlives_a_crash(service, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    pids, _ = start_local_pod(service, tmp_path, "stubborn")
    service.end()
    eventually(lambda: not any(map(is_alive, pids)))


def test_run_passes_on_words_as_they_are_and_gives_the_exit_code():
    program = (
        "import json, os, sys; kubeconfig = os.environ['KUBECONFIG'];"
        "print(json.dumps([kubeconfig, os.path.exists(kubeconfig), *sys.argv[1:]])); sys.exit(7)"
    )
    words = ["*", "~", "%PATH%", "$PATH", 'a "b" & c']
    result = run(KUBELING, "run", "--", sys.executable, "-c", program, *words, check=False)
    kubeconfig, was_there, *given = json.loads(result.stdout)
    assert (result.returncode, was_there, given) == (7, True, words)
    assert not Path(kubeconfig).parent.exists()


def test_every_command_has_help():
    listed = run(KUBELING, "--help").stdout
    assert all(f"\n  {name} " in listed for name in ("up", "join", "backup", "images", "envtest"))


def test_a_reader_that_leaves_does_not_end_the_work(service):
    command = [KUBELING, "up", "--detach", SIMULATED, "--port=0", "--state-dir", service.state_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.wait() == 0
    service.kubeling("status")


def test_the_fixture_gives_a_cluster(tmp_path):
    suite = "def test_it(kube_cluster):\n    assert len(kube_cluster.list('nodes')) == 1\n"
    (tmp_path / "test_suite.py").write_text(suite)
    assert "1 passed" in run(sys.executable, "-m", "pytest", "test_suite.py", cwd=tmp_path).stdout
