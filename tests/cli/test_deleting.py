"""`down --delete` removes what Kubeling made, and nothing else."""

import json
import shutil
import tarfile

import pytest

from tests.support.objects import pod
from tests.support.programs import ROOT
from tests.support.service import Service, files_below, plant
from tests.support.waiting import eventually

SIMULATED = "--runtime=simulated"
OTHERS = {
    "kubelet/config.yaml": b"kind: KubeletConfiguration",
    "kubelet/pods/1/data": b"a pod's",
    "containerd/io.containerd.metadata.v1.bolt/meta.db": b"Docker's",
    "replaced/notes": b"mine",
    "local-volumes/mine/data": b"mine",
    "kubeconfig": b"# mine\nkind: Config\nclusters: [{name: work, cluster: {server: x}}]\n",
    "state.db.bak": b"a copy",
}


@pytest.mark.parametrize("flags", [(), ("--all",)])
def test_what_was_there_before_stays_as_it_was(service, flags):
    alike = {"replaced/1.backup": b"a", "local-volumes/pvc-1/data": b"b"}
    before = OTHERS | alike | {"lock": b"", "kubeling.log": b"mine"}
    plant(service.state_dir, before)
    service.up(SIMULATED)
    assert service.get("nodes")["items"]
    assert "running" in service.kubeling("status").stdout
    assert service.kubeling("down", "--delete", *flags).stdout == "stopped and deleted\n"
    assert files_below(service.state_dir) == before


def test_what_others_make_later_stays(service):
    service.up(SIMULATED)
    plant(service.state_dir, later := {k: v for k, v in OTHERS.items() if k != "kubeconfig"})
    service.kubeling("down", "--delete", "--all")
    assert files_below(service.state_dir) == later


@pytest.mark.parametrize("was_there", [True, False])
def test_the_directory_goes_only_if_kubeling_made_it(service, was_there):
    if was_there:
        service.state_dir.mkdir()
    service.up(SIMULATED)
    service.kubeling("down", "--delete")
    assert service.state_dir.exists() == was_there
    assert files_below(service.state_dir) == {}


@pytest.mark.parametrize("name", ["state.db", "keys.pem", "cluster.json", "state.db-wal"])
def test_a_file_of_somebody_else_is_neither_used_nor_deleted(service, name):
    plant(service.state_dir, before := {name: b"{}"})
    assert str(service.state_dir / name) in service.up(SIMULATED, check=False).stderr
    assert "no cluster" in service.kubeling("down", "--delete", "--all").stdout
    assert files_below(service.state_dir) == before


def volume_of(service, claim, policy, node=None):
    """Gives the directory that a real node would have made for the claim."""
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    service.apply(kind | {"metadata": {"name": claim}, "spec": spec})
    service.apply(
        pod(claim, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": claim}}])
    )
    name = eventually(lambda: service.get("pvc", claim)["spec"].get("volumeName"))
    patch = {"spec": {"persistentVolumeReclaimPolicy": policy}}
    service.kubectl("patch", "pv", name, "--patch", json.dumps(patch))
    folder = (node or service).state_dir / "local-volumes" / name
    plant(folder, {"data": claim.encode()})
    return folder


def test_retained_volumes_and_backups_stay_and_are_named_until_all_is_asked_for(service):
    service.up(SIMULATED)
    retained, scratch = volume_of(service, "db", "Retain"), volume_of(service, "cache", "Delete")
    service.kubeling("backup", backup := service.state_dir / "replaced.tmp")
    (service.state_dir / "replaced").mkdir()
    backup = backup.rename(service.state_dir / "replaced/1.backup")
    said = service.kubeling("down", "--delete").stdout
    assert f"kept {retained} (the Retain volume of the claim default/db)" in said
    assert f"kept {backup}" in said
    assert not scratch.exists()
    service.up(SIMULATED)  # the next cluster knows nothing of them, and must keep them too
    assert service.get("pv")["items"] == []
    assert f"kept {retained}" in service.kubeling("down", "--delete").stdout
    assert ((retained / "data").read_text(), backup.exists()) == ("db", True)
    service.kubeling("down", "--delete", "--all")
    assert not service.state_dir.exists()


def test_volumes_stay_if_their_policies_cannot_be_read(service):
    service.up(SIMULATED)
    folder = volume_of(service, "db", "Delete")
    service.kubeling("down")
    (service.state_dir / "state.db").write_text("damaged")
    assert f"kept {folder}" in service.kubeling("down", "--delete").stdout
    left = {path.name for path in service.state_dir.iterdir()}
    assert left == {"local-volumes", "kubeling-inventory.json"}


def test_a_joined_node_asks_the_cluster_for_the_policies(service, tmp_path):
    service.up(SIMULATED, "--nodes=0")
    (node := Service(tmp_path / "node")).join(service.token(), SIMULATED)
    try:
        folders = [volume_of(service, each.lower(), each, node) for each in ("Retain", "Delete")]
        service.kubectl("wait", "pods", "--all", "--for=condition=Ready")
    finally:
        node.kubeling("down", "--delete")
    assert [each.exists() for each in folders] == [True, False]


def test_all_alone_deletes_nothing(service):
    assert "--delete" in service.kubeling("down", "--all", check=False).stderr


@pytest.fixture
def first_format(service):
    service.state_dir.mkdir()
    with tarfile.open(ROOT / "tests/formats/1/state.tar.xz") as archive:
        plant(service.state_dir, {each.name: archive.extractfile(each).read() for each in archive})
    return service


@pytest.mark.parametrize("started_again", [True, False])
def test_a_directory_of_the_first_format_loses_only_the_cluster(first_format, started_again):
    plant(first_format.state_dir, OTHERS)
    if started_again:
        first_format.up(f"--kubeconfig={first_format.state_dir.with_name('config')}")
    first_format.kubeling("down", "--delete", "--all")
    assert files_below(first_format.state_dir) == OTHERS


@pytest.mark.parametrize("shared", [True, False])
def test_the_first_format_may_have_moved_in_with_another_containerd(first_format, shared):
    folder = first_format.state_dir
    facts = (folder / "cluster.json").read_bytes().replace(b"simulated", b"containerd")
    ours = {"containerd/config.toml": b'state = "/run/kubeling/1"', "containerd/root/image": b""}
    plant(folder, ours | {"cluster.json": facts} | (OTHERS if shared else {"kubelet/pods/x": b""}))
    first_format.kubeling("down", "--delete")
    assert files_below(folder) == (OTHERS if shared else {})


@pytest.mark.parametrize("file", ["config", "state/kubeconfig"])
def test_a_copy_of_a_directory_leaves_the_original_its_entry(service, tmp_path, file):
    service.up(SIMULATED, "--kubeconfig", shared := tmp_path / file)
    service.kubeling("down")
    before, copy = shared.read_text(), Service(tmp_path / "copy")
    shutil.copytree(service.state_dir, copy.state_dir)
    copy.up()
    copy.kubeling("down", "--delete")
    assert (shared.read_text(), copy.state_dir.exists()) == (before, False)
