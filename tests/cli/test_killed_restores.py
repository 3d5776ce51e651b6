"""Wherever a restore is killed, the state directory holds all of one cluster."""

import os
import shutil
from itertools import count, groupby

import pytest

from kubeling.daemon.backups.backing_up import back_up
from kubeling.daemon.backups.file_format import open_backup
from kubeling.daemon.backups.progress import unreported
from kubeling.daemon.backups.restoring import restore
from kubeling.daemon.state.directory import StateDir
from tests.support.killing import is_killed_at
from tests.support.objects import config_map, names
from tests.support.service import Service

SETTINGS = "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, maxPods: %d}"


def make_cluster(folder, name, nodes, *flags):
    """One that differs from the other in everything. Its process is killed, to leave a log."""
    service = Service(folder / name)
    (config := folder / f"{name}.yaml").write_text(SETTINGS % (100 + nodes))
    service.up("--runtime=simulated", f"--nodes={nodes}", f"--config={config}", *flags)
    service.apply(config_map(name))
    service.end()
    for volume in ("pvc-both", f"pvc-{name}"):
        (directory := service.state_dir / "local-volumes" / volume).mkdir(parents=True)
        (directory / "data").write_text(name)
    return service.state_dir


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    """A backup, and what it holds."""
    folder = tmp_path_factory.mktemp("new")
    return folder / "b", contents(make_cluster(folder, "new", 2), folder / "b")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return make_cluster(tmp_path_factory.mktemp("old"), "old", 1)


def contents(state_dir, file):
    """As the next command finds them."""
    back_up(StateDir(state_dir), file, unreported, with_volumes=True)
    with open_backup(file) as opened:
        keys, facts, snapshot, _ = opened.backup
    objects = {(e.table, e.key): e.body for e in snapshot.entries if "leases" not in e.table}
    return keys.pem, facts, objects, data_in(state_dir / "local-volumes")


def data_in(folder):
    return {each.name: (each / "data").read_text() for each in folder.glob("*")}


def runs_of(outcomes):
    return [outcome for outcome, _ in groupby(outcomes)]


@pytest.mark.parametrize("store", ["sqlite", pytest.param("etcd", marks=pytest.mark.reference)])
def test_a_kill_at_any_step_leaves_the_old_cluster_or_the_new(old, new, tmp_path, store, request):
    (file, after), state, outcomes = new, tmp_path / "state", []
    if store == "etcd":
        old = make_cluster(tmp_path, "old", 1, f"--etcd={request.getfixturevalue('etcd').url}")
    before = contents(old, tmp_path / "old.backup")
    for step in count():
        shutil.rmtree(state, ignore_errors=True)
        shutil.copytree(old, state)
        was_killed = is_killed_at(step, "restore", file, "--state-dir", state)
        found = contents(state, tmp_path / "found.backup")
        assert found in (before, after), step
        assert not (state / "kubeling-restore").exists()
        outcomes.append("old" if found == before else "new")
        if found == after:
            assert data_in(state / "replaced/1/local-volumes") == before[-1]
            restore(
                StateDir(state), state / "replaced/1.backup", None, unreported, with_volumes=True
            )
            assert contents(state, tmp_path / "found.backup") == before
        if not was_killed:
            break
    assert runs_of(outcomes) == ["old", "new"]
    assert min(outcomes.count("old"), outcomes.count("new")) > 10


def restore_until(service, file, renamed):
    """Dies just before a file is renamed to this path in the state directory."""
    plain, target = service.command, str(service.state_dir / renamed)
    is_due = f"event == 'os.rename' and os.fspath(details[1]) == {target!r}"
    hook = f"lambda event, details: {is_due} and os._exit(9)"
    service.alter(f"import os, sys; sys.addaudithook({hook})")
    assert service.kubeling("restore", file, check=False).returncode == 9
    service.command = plain


def test_up_finishes_a_restore_that_was_killed_between_its_renames(old, new, service):
    shutil.copytree(old, service.state_dir)
    restore_until(service, new[0], "keys.pem")
    service.up()
    assert names(service.get("configmaps")["items"]) == ["kube-root-ca.crt", "new"]
    assert (service.state_dir / "keys.pem").read_bytes() == new[1][0]
    assert len(service.get("nodes")["items"]) == 2


def test_down_deletes_what_a_first_restore_left(new, service):
    restore_until(service, new[0], "kubeling-restore/plan.json")
    service.kubeling("down", "--delete")
    assert not service.state_dir.exists(), os.listdir(service.state_dir)
