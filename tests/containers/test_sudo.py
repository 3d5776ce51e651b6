"""A new user's first minutes, with a real sudo, in namespaces that have accounts of their own."""

import json
import os
import re
import shlex
import stat

import pytest

from tests.containers.conftest import leftovers
from tests.support.accounts import ANN, machine_with_ann
from tests.support.images import docker_archive
from tests.support.programs import KUBELING
from tests.support.service import Service, files_below
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers


@pytest.fixture
def machine():
    with machine_with_ann() as machine:
        try:
            yield machine
        finally:
            for facts in list(machine.folder.glob("[ar]*/**/cluster.json")):
                Service(facts.parent, *machine.enter).kubeling("down", "--now")
        eventually(lambda: leftovers(Service(machine.roots, *machine.enter)) == [])


def advice_in(text):
    (line,) = re.findall("run `([^`]*)`", text)
    return line


def test_from_simulated_pods_to_real_containers_and_back(machine):
    simulated = machine.type("kubeling up --detach").stdout
    assert "real containers need root" in simulated
    assert "simulated" in machine.sudo("status").stdout
    (archive := machine.home / "app.tar").write_bytes(docker_archive("app:1"))
    os.chown(archive, ANN, ANN)
    refused = machine.type("kubeling images load app.tar", check=False).stderr
    assert advice_in(refused) == advice_in(simulated)

    real = machine.type(f"{advice_in(simulated)} --detach").stdout
    assert "with real containers" in real
    export = real.splitlines()[-1]
    assert export == simulated.splitlines()[-1]
    assert machine.type("kubeling images load app.tar").stdout.endswith("/app:1\n")
    machine.type(f"{export}; kubectl run hello --image=app:1 --restart=Never --command -- echo hi")
    logs = f"{export}; kubectl logs hello"
    eventually(lambda: machine.type(logs, check=False).stdout == "hi\n")
    for status in (machine.type("kubeling status"), machine.sudo("status")):
        assert re.search("runtime: +containerd", status.stdout)
    machine.type("kubeling backup saved")
    assert machine.type("kubeling down").stdout == f"stopped; the data stays in {machine.roots}\n"

    machine.type("kubeling up --detach")
    assert machine.type(f"{export}; kubectl get nodes --output=name").stdout == "node/node-1\n"
    assert machine.type("kubeling down").stdout == f"stopped; the data stays in {machine.own}\n"
    machine.sudo("down --delete")
    assert not machine.roots.exists()
    assert "stateDir" not in (machine.own / "kubeconfig").read_text()
    assert machine.owners_in_home() == {ANN}


def test_the_advice_to_root_works_on_the_same_state_directory(machine):
    program_lacking = f"sudo env PATH=/nowhere {shlex.quote(KUBELING)} up --detach"
    install, rest = advice_in(machine.type(program_lacking).stdout).split(" && ", 1)
    assert install.startswith("sudo apt-get install containerd")
    assert "with real containers" in machine.type(f"{rest} --detach").stdout


def test_sudo_that_keeps_home_leaves_nothing_of_roots_there(machine):
    started = machine.type(f"sudo -E {shlex.quote(KUBELING)} up --detach --nodes=1").stdout
    machine.type(f"{started.splitlines()[-1]}; kubectl get node node-1")
    assert machine.owners_in_home() == {ANN}
    assert stat.S_IMODE(machine.own.stat().st_mode) == 0o700
    assert machine.type("kubeling down --delete").stdout == "stopped and deleted\n"
    assert not machine.roots.exists()


def test_root_starts_no_cluster_in_the_users_folder_but_finds_one_that_is_there(machine):
    refused = machine.sudo("up --detach --state-dir new", check=False)
    assert "is in a folder of yours" in refused.stderr
    assert list(machine.home.iterdir()) == []

    earlier = Service(machine.home / "earlier", *machine.enter)
    earlier.up("--nodes=2")
    earlier.kubeling("down")
    started = machine.sudo("up --detach --state-dir earlier")
    assert "with 2 simulated nodes" in started.stdout
    assert "is in a user's folder" in started.stderr
    machine.type(f"{started.stdout.splitlines()[-1]}; kubectl get node node-2")
    assert machine.type("kubeling down --delete --state-dir earlier").stdout.startswith("stopped")
    assert not earlier.state_dir.exists()


def test_links_in_the_users_folder_lead_root_nowhere(machine):
    (closed := machine.folder / "root/closed").mkdir()
    (closed / "config").write_text("kind: Config\nusers: [{name: secret, user: {}}]\n")
    before = files_below(closed)
    machine.type(f"ln -s {closed} folder; ln -s {closed}/config file")
    for kubeconfig in ("folder/new", "file"):
        refused = machine.sudo(f"up --detach --nodes=1 --kubeconfig {kubeconfig}", check=False)
        assert "Permission denied" in refused.stderr
    machine.sudo("up --detach --nodes=1")
    assert "Permission denied" in machine.sudo("backup file", check=False).stderr

    machine.sudo("down")
    machine.type(f"ln -sf {closed}/config {machine.own}/kubeconfig")
    Service(machine.roots, *machine.enter).up()  # as a service does, with no sudo
    machine.sudo("down")
    assert "Only root can read" in machine.sudo("up --detach").stdout
    machine.sudo("down --delete")
    assert files_below(closed) == before


def test_a_state_directory_of_the_users_cannot_make_root_delete(machine):
    (precious := machine.folder / "root/precious").write_text("root's")
    machine.type("kubeling up --detach --state-dir mine; kubeling down --state-dir mine")
    inventory = machine.home / "mine/kubeling-inventory.json"
    listed = json.loads(inventory.read_text())
    inventory.write_text(json.dumps(listed | {"made": [*listed["made"], str(precious)]}))
    machine.sudo("down --delete --state-dir mine", check=False)
    assert precious.read_text() == "root's"
