import json

import pytest

from kubeling import Cluster, SetupError
from tests.support.objects import container, kubelet_configuration, names, pod, workload
from tests.support.pods import status
from tests.support.programs import kubectl_for

NAME = "web-node-1"


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "web.json").write_text(json.dumps(pod("web")))
    (tmp_path / ".web.json.swp").write_text(json.dumps(pod("hidden")))
    return tmp_path / "web.json"


@pytest.fixture
def cluster(manifest):
    config = kubelet_configuration(staticPodPath=str(manifest.parent))
    with Cluster(clock="virtual", config=config) as cluster:
        cluster.advance(1)
        yield cluster


@pytest.mark.parametrize("edit", [None, {"spec": {"containers": [container(image="other:1")]}}])
def test_a_mirror_that_is_deleted_or_edited_comes_back_and_nothing_restarts(cluster, edit):
    before = cluster.get("pod", NAME)
    assert names(cluster.list("pods")) == [NAME]
    assert before["metadata"]["ownerReferences"][0]["name"] == "node-1"
    cluster.advance(5)
    cluster.patch("pod", NAME, edit) if edit else cluster.delete("pod", NAME)
    assert status(cluster, name=NAME) == before["status"]["containerStatuses"][0]
    assert cluster.get("pod", NAME)["metadata"]["uid"] != before["metadata"]["uid"]


def test_the_pod_follows_its_file_and_outlasts_a_mistake_in_it(cluster, manifest, caplog):
    manifest.write_text(json.dumps(pod("web", containers=[container(image="app:2")])))
    cluster.advance(20)
    assert status(cluster, name=NAME)["image"] == "app:2"
    manifest.write_text("kind: [")
    cluster.advance(60)
    assert status(cluster, name=NAME)["ready"]
    assert caplog.text.count(f"cannot read the static pod in {manifest}") == 1
    manifest.unlink()
    cluster.advance(20)
    assert cluster.list("pods") == []


def test_a_pod_that_the_api_refuses_is_reported(cluster, manifest, caplog):
    manifest.with_name("bad.json").write_text(json.dumps(pod("bad", containers=[])))
    cluster.advance(20)
    assert "default/bad-node-1 cannot run" in caplog.text


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"evictionHard": {"memory.free": "1Gi"}}, "evictionHard: memory.free is not one of"),
        ({"evictionHard": {"memory.available": "x%"}}, "must be a quantity or a percentage"),
        ({"evictionSoft": {"memory.available": "1Gi"}}, "evictionSoftGracePeriod: must name"),
        ({"clusterDNS": ["dns.example"]}, "clusterDNS: must be IP addresses"),
        ({"cpuManagerPolicy": "static"}, "cpuManagerPolicy: unknown field"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(fields, complaint):
    with pytest.raises(SetupError, match=complaint):
        Cluster(config=kubelet_configuration(**fields))


def test_kubectl_sees_the_deletion_of_a_pod_whose_namesake_follows_at_once(cluster):
    cluster.apply(workload("StatefulSet", "db"))
    for name in [NAME, "db-0"] * 4:
        cluster.settle()
        uid = cluster.get("pod", name)["metadata"]["uid"]
        kubectl_for(cluster.kubeconfig)("delete", "pod", name, "--timeout=20s")
        assert cluster.get("pod", name)["metadata"]["uid"] != uid
