"""A command that a message suggests acts on the cluster that the message is about."""

import re
import shlex

import pytest

from tests.support.programs import KUBELING, run
from tests.support.service import Service


@pytest.fixture
def usual(tmp_path, monkeypatch):
    """The cluster that a command without `--state-dir` acts on."""
    monkeypatch.setenv("KUBELING_STATE_DIR", str(tmp_path / "usual"))
    service = Service(tmp_path / "usual")
    service.up("--nodes=0")
    yield service
    service.kubeling("down")


@pytest.fixture
def other(tmp_path):
    service = Service(tmp_path / "the other's")
    service.up("--nodes=0")
    yield service
    service.kubeling("down")


def follow(message, verb, *more, file=None):
    (command,) = re.findall(f"`kubeling ({verb}[^`]*)`", message)
    words = [file if word == "FILE" else word for word in shlex.split(command)]
    return run(KUBELING, *words, *more).stdout


def test_advice_to_stop_and_delete_spares_the_usual_cluster(usual, other):
    follow(other.up(check=False).stderr, "down")
    follow(other.up("--runtime=containerd", check=False).stderr, "down --delete")
    assert not other.state_dir.exists()
    assert "running" in usual.kubeling("status").stdout


def test_a_kubeconfig_for_another_cluster_gives_a_hint_but_chooses_nothing(
    other, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBECONFIG", str(other.kubeconfig))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.delenv("KUBELING_STATE_DIR", raising=False)
    unaimed = run(KUBELING, "down")
    assert unaimed.stdout.startswith("there is no cluster")
    (flag,) = re.findall("add `([^`]*)`", unaimed.stderr)
    assert "running" in run(KUBELING, "status", *shlex.split(flag)).stdout


def test_advice_to_restore_and_start_brings_that_cluster_back(usual, other, tmp_path):
    other.kubectl("create", "configmap", "mine")
    other.kubeling("backup", backup := tmp_path / "backup")
    other.kubeling("down")
    (other.state_dir / "state.db").unlink()
    restored = follow(other.up(check=False).stderr, "restore", file=backup)
    follow(restored, "up", "--detach", "--port=0")
    assert other.get("configmap", "mine")


def test_advice_on_lost_writes_restores_that_cluster(usual, other, tmp_path):
    other.kubeling("backup", backup := tmp_path / "backup")
    other.end()
    (other.state_dir / "state.db-wal").unlink()
    follow(other.up(check=False).stderr, "restore", file=backup)
    other.up()
    assert other.get("namespace", "default")
