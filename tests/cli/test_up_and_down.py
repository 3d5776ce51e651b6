import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import yaml

from tests.support.objects import pod
from tests.support.programs import KUBELING, program, run

SIMULATED = "--runtime=simulated"
# In a user namespace with no mapping, root is nobody, yet can still read the checkout.
WITHOUT_ROOT = ("unshare", "--user") if sys.platform == "linux" and os.geteuid() == 0 else ()


def sentence(result):
    assert result.returncode == 1
    assert re.fullmatch(r"Error: [^\n]+\.\n", result.stderr), result.stderr
    return result.stderr


def test_the_example_of_the_readme_needs_no_root(service):
    service.prefix = WITHOUT_ROOT
    assert service.up(SIMULATED, "--nodes=3").stdout.startswith("ready")
    service.kubectl("create", "deployment", "web", "--image=nginx:1.29", "--replicas=6")
    service.kubectl("rollout", "status", "deployment/web")
    listing = service.kubectl("get", "pods", "-o", "wide").stdout
    assert [listing.count(f"node-{number}") for number in (1, 2, 3)] == [2, 2, 2]
    service.kubectl("logs", "deployment/web")
    assert "6 of 6 ready" in service.kubeling("status").stdout
    assert service.kubeconfig.stat().st_mode & 0o777 == 0o600
    service.kubeling("down")
    assert "no cluster is running" in sentence(service.kubeling("status", check=False))


def test_up_stays_in_the_foreground_until_ctrl_c(service):
    command = [KUBELING, "up", SIMULATED, "--port=0", "--state-dir", service.state_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("ready")
        assert service.get("serviceaccount", "default")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_data_and_running_pods_outlive_down_but_not_delete(service):
    service.up(SIMULATED, "--nodes=2")
    service.apply(pod("p"))
    service.kubectl("wait", "pod/p", "--for=condition=Ready")
    before = service.get("pod", "p")
    service.kubeling("down")
    assert "2 simulated nodes" in service.up().stdout
    assert service.get("pod", "p") == before
    (service.state_dir / "notes.txt").write_text("mine")
    service.kubeling("down", "--delete")
    assert {path.name for path in service.state_dir.iterdir()} == {"notes.txt"}


def test_other_entries_of_a_kubeconfig_stay(service, tmp_path):
    path = tmp_path / "config"
    path.write_text(
        "kind: Config\nclusters:\n- {name: work, cluster: {server: 'https://work.test'}}\n"
    )
    service.up(SIMULATED, "--kubeconfig", path)
    assert [each["name"] for each in yaml.safe_load(path.read_text())["clusters"]] == [
        "work",
        "kubeling",
    ]


def test_a_file_that_is_no_kubeconfig_is_not_overwritten(service, tmp_path):
    path = tmp_path / "notes"
    path.write_text("my: notes\n")
    assert "not a kubeconfig" in sentence(service.up(SIMULATED, "--kubeconfig", path, check=False))
    assert path.read_text() == "my: notes\n"


def test_a_port_in_use(service):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = service.up(SIMULATED, f"--port={taken.getsockname()[1]}", check=False)
    assert "is in use; choose another with --port" in sentence(result)


def test_a_state_directory_in_use(service):
    service.up(SIMULATED)
    assert "kubeling down" in sentence(service.up(SIMULATED, check=False))
    assert service.get("nodes")["items"]


def test_real_containers_without_root(service):
    service.prefix = WITHOUT_ROOT
    assert "need root" in sentence(service.up("--runtime=containerd", check=False))
    assert "Pods are simulated" in service.up().stdout


@pytest.mark.containers
def test_real_containers_without_their_programs(service):
    service.prefix = (program("unshare"), "--net", program("env"), "PATH=/nowhere")
    assert "apt-get install containerd" in sentence(service.up("--runtime=containerd", check=False))


def test_a_state_directory_keeps_its_runtime(service):
    service.up(SIMULATED)
    service.kubeling("down")
    assert "simulated runtime" in sentence(service.up("--runtime=containerd", check=False))


@pytest.mark.parametrize("flag", ["--disable=nothing", "--nodes=-1", "--bind=nowhere", "--etcd=x"])
def test_a_flag_that_cannot_be_honoured(service, flag):
    assert sentence(service.up(SIMULATED, flag, check=False))


def newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (newer, "format version 99"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b'"Active"', b'"Ictive"')),
            "damaged",
        ),
    ],
)
def test_a_newer_or_damaged_state_file_is_refused_untouched(service, spoil, words):
    service.up(SIMULATED)
    service.kubeling("down")
    path = service.state_dir / "state.db"
    spoil(path)
    before = path.read_bytes()
    message = sentence(service.up(check=False))
    assert str(path) in message
    assert words in message
    assert path.read_bytes() == before


def test_version():
    assert re.search(r"\d+\.\d+", run(KUBELING, "--version").stdout)
