import json
import stat
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.support.api import Api
from tests.support.objects import config_map
from tests.support.programs import ROOT
from tests.support.service import Service
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
SIMULATED = "--runtime=simulated"
KEPT = ROOT / "tests/formats/1/cluster.backup"


@pytest.fixture
def other(tmp_path):
    other = Service(tmp_path / "other")
    yield other
    other.kubeling("down")


def names(service):
    return {each["metadata"]["name"] for each in Api(service.kubeconfig).items(MAPS)}


def add(service, name):
    return Api(service.kubeconfig).post(MAPS, config_map(name)).ok()["metadata"]


def test_a_backup_under_load_shows_one_instant(service, other, tmp_path):
    service.up(SIMULATED)
    api, file, written, done = Api(service.kubeconfig), tmp_path / "b", [], False

    def write():
        for number in count():
            written.append(api.post(MAPS, config_map(f"n{number}")).ok()["metadata"]["name"])
            if done:
                return

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            before = eventually(lambda: len(written) > 50 and len(written))
            service.kubeling("backup", file)
        finally:
            done = True
        writer.result()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    other.kubeling("restore", file)
    other.up()
    restored = names(other) - {"kube-root-ca.crt"}
    assert len(restored) >= before
    assert restored == set(written[: len(restored)])


@pytest.mark.parametrize("store", ["sqlite", pytest.param("etcd", marks=pytest.mark.reference)])
def test_after_a_restore_old_watchers_are_told_to_list_again(service, tmp_path, store, request):
    flags = [f"--etcd={request.getfixturevalue('etcd').url}"] if store == "etcd" else []
    service.up(SIMULATED, *flags)
    uid = add(service, "early")["uid"]
    service.kubeling("backup", tmp_path / "b")
    for round_ in (1, 2):
        seen = add(service, "late")["resourceVersion"]
        assert "another kubeling" in service.kubeling("restore", tmp_path / "b", check=False).stderr
        service.kubeling("down")
        kept = service.kubeling("restore", tmp_path / "b").stdout.split()[-1]
        assert kept.endswith(f"replaced/{round_}.backup")
        service.up()
        api = Api(service.kubeconfig)
        assert names(service) == {"early", "kube-root-ca.crt"}
        assert api.get(f"{MAPS}/early").ok()["metadata"]["uid"] == uid
        event = json.loads(api.get(MAPS, watch="1", resourceVersion=seen, timeoutSeconds=5).text)
        assert (event["type"], event["object"]["code"]) == ("ERROR", 410)
    service.kubeling("down")
    service.kubeling("restore", kept)
    service.up()
    assert "late" in names(service)


@pytest.mark.reference
def test_a_cluster_moves_to_etcd_and_back(service, other, etcd, tmp_path):
    service.up(SIMULATED)
    service.kubectl("create", "deployment", "web", "--image=web")
    service.kubectl("rollout", "status", "deployment/web")
    pods = [pod["metadata"]["uid"] for pod in service.get("pods")["items"]]
    service.kubeling("down")
    assert "kubeling restore" in service.up(f"--etcd={etcd.url}", check=False).stderr
    service.kubeling("backup", tmp_path / "b")
    service.kubeling("restore", tmp_path / "b", f"--etcd={etcd.url}")
    service.up()
    add(service, "in-etcd")
    assert "/in-etcd" in etcd.etcdctl("get", "--prefix", "--keys-only", "/").stdout
    service.kubeling("backup", tmp_path / "b")
    service.kubeling("down", "--delete")
    assert etcd.etcdctl("get", "--prefix", "/").stdout == ""
    other.kubeling("restore", tmp_path / "b")
    other.up()
    assert "in-etcd" in names(other)
    assert other.get("leases", "--namespace=kube-system")["items"] == []
    assert [pod["metadata"]["uid"] for pod in other.get("pods")["items"]] == pods


def test_a_damaged_backup_changes_nothing(service, tmp_path):
    service.up(SIMULATED)
    service.kubeling("down")
    service.kubeling("backup", file := tmp_path / "b")
    good = file.read_bytes()
    before = {path: path.read_bytes() for path in service.state_dir.iterdir()}
    for content, words in (
        (b"", "not a Kubeling backup"),
        (good[:-1], "checksum"),
        (good[:500] + bytes([good[500] ^ 1]) + good[501:], "checksum"),
        (good.replace(b'"format_version":2', b'"format_version":99', 1), "upgrade Kubeling"),
    ):
        file.write_bytes(content)
        result = service.kubeling("restore", file, check=False)
        assert (result.returncode, words in result.stderr) == (1, True), result.stderr
    assert {path: path.read_bytes() for path in service.state_dir.iterdir()} == before


def test_a_backup_replaces_a_damaged_state_which_is_kept(service, tmp_path):
    service.up(SIMULATED)
    add(service, "a")
    service.kubeling("backup", tmp_path / "b")
    service.kubeling("down")
    (service.state_dir / "state.db").write_bytes(b"ruin")
    service.kubeling("restore", tmp_path / "b")
    service.up()
    assert "a" in names(service)
    assert (service.state_dir / "replaced/1/state.db").read_bytes() == b"ruin"


def test_a_backup_never_overwrites_the_cluster(service):
    service.up(SIMULATED)
    result = service.kubeling("backup", service.state_dir / "state.db", check=False)
    assert "part of the cluster itself" in result.stderr
    assert add(service, "a")


def test_a_backup_replaces_damaged_settings_too(service, tmp_path):
    service.kubeling("restore", KEPT)
    (service.state_dir / "cluster.json").write_text("ruin")
    service.kubeling("restore", KEPT)
    assert (service.state_dir / "replaced/1/cluster.json").read_text() == "ruin"
    assert "objects" in service.kubeling("backup", tmp_path / "b").stdout


@pytest.mark.reference
def test_a_restore_leaves_a_strangers_etcd_alone(service, other, etcd):
    other.up(SIMULATED, f"--etcd={etcd.url}")
    service.kubeling("restore", KEPT)
    facts = json.loads((file := service.state_dir / "cluster.json").read_text())
    file.write_text(json.dumps(facts | {"etcd": {"urls": [etcd.url]}}))
    assert "holds another cluster" in service.kubeling("restore", KEPT, check=False).stderr
    assert add(other, "a")


def test_a_backup_brings_its_settings_unless_it_is_too_old_to_have_any(service, other, tmp_path):
    settings = "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, maxPods: 7}"
    (config := tmp_path / "settings.yaml").write_text(settings)
    service.kubeling("restore", KEPT)
    service.up(f"--config={config}")
    service.kubeling("down")
    config.unlink()
    service.kubeling("restore", KEPT)
    service.kubeling("backup", tmp_path / "b")
    other.kubeling("restore", tmp_path / "b")
    (document,) = json.loads((other.state_dir / "cluster.json").read_text())["config"]["documents"]
    assert document["maxPods"] == 7
    assert str(config) in other.up().stdout


@pytest.mark.reference
def test_a_control_plane_stays_itself_when_it_restores_anothers_backup(service, etcd):
    service.kubeling("restore", KEPT, f"--etcd={etcd.url}")
    facts = json.loads((file := service.state_dir / "cluster.json").read_text())
    file.write_text(json.dumps(facts := facts | {"node_name": "second"}))
    (service.state_dir / "keys.pem").unlink()
    service.kubeling("restore", KEPT)
    assert json.loads(file.read_text()) == facts
