import contextlib

import pytest

from kubeling import Cluster
from tests.support.api import Api
from tests.support.identities import acting_as
from tests.support.objects import is_ready, named, names, workload
from tests.support.pods import event_messages
from tests.support.storage import claim, claim_spec, user

HOST = "kubernetes.io/hostname"
FOLDER, CREATE = "kubeling.io/volume-folder", "kubeling.io/create-directory"


def test_a_stateful_set_runs_on_a_new_cluster_and_returns_to_its_volumes(cluster):
    templates = [named("data") | {"spec": claim_spec()}]
    cluster.apply(workload("StatefulSet", "db", replicas=3, volumeClaimTemplates=templates))
    cluster.settle()
    homes = [each["spec"]["nodeName"] for each in cluster.list("pods")]
    volumes = names(cluster.list("pv"))
    for name in names(cluster.list("pods")):
        cluster.delete("pods", name)
    cluster.advance(60)
    assert [(p["spec"]["nodeName"], is_ready(p)) for p in cluster.list("pods")] == [
        (home, True) for home in homes
    ]
    assert (len(volumes), names(cluster.list("pv"))) == (3, volumes)


def test_a_claim_waits_for_its_first_consumer_then_grows_and_takes_its_volume_with_it(cluster):
    cluster.apply(claim("data"))
    cluster.settle()
    assert cluster.list("pv") == []
    cluster.apply(user("data"))
    cluster.settle()
    cluster.apply(claim("data", size="3Gi"))
    cluster.settle()
    (volume,), grown = cluster.list("pv"), cluster.get("pvc", "data")
    assert volume["spec"]["capacity"] == grown["status"]["capacity"] == {"storage": "3Gi"}
    cluster.delete("pods", "data")
    cluster.delete("pvc", "data")
    cluster.advance(5)
    assert cluster.list("pv") == []


def test_a_retained_volume_outlives_its_claim_and_can_be_deleted(cluster):
    class_ = cluster.get("storageclasses", "standard") | named("kept")
    cluster.apply([class_ | {"reclaimPolicy": "Retain"}, claim("a", storageClassName="kept")])
    cluster.apply(user("a"))
    cluster.settle()
    cluster.delete("pods", "a")
    cluster.delete("pvc", "a")
    cluster.advance(5)
    (volume,) = cluster.list("pv")
    assert volume["status"]["phase"] == "Released"
    cluster.delete("pv", volume["metadata"]["name"])
    cluster.settle()
    assert cluster.list("pv") == []


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"volumeMode": "Block"}, "cannot be block devices"),
        ({"dataSource": {"kind": "PersistentVolumeClaim", "name": "a"}}, "with a dataSource"),
    ],
)
def test_a_claim_that_a_directory_cannot_serve_is_told_why(cluster, spec, why):
    cluster.apply([claim("data", **spec), user("data")])
    assert event_messages(cluster, "ProvisioningFailed")[0].endswith(why)
    assert cluster.list("pv") == []


def test_a_pod_that_skips_the_scheduler_waits_for_its_claim(cluster):
    cluster.apply(user("data", nodeName="node-1"))
    assert event_messages(cluster, "FailedMount")[0].endswith(
        'persistentvolumeclaims "data" not found'
    )
    cluster.apply([claim("data"), user("first", source="data", nodeSelector={HOST: "node-1"})])
    cluster.settle()
    assert is_ready(cluster.get("pods", "data"))


def test_a_default_class_of_the_users_wins_though_it_is_no_newer(cluster):
    built_in = cluster.get("storageclasses", "standard")
    own = named("zfs", annotations=built_in["metadata"]["annotations"])
    cluster.apply([built_in | own | {"provisioner": "example.com/zfs"}, claim("data")])
    assert cluster.get("pvc", "data")["spec"]["storageClassName"] == "zfs"


def test_a_volumes_path_follows_its_nodes_folder_and_nothing_else():
    with Cluster() as cluster, contextlib.closing(Api(cluster.kubeconfig)) as api:
        path = f"/api/v1/persistentvolumes/{(name := provision_in(cluster, '/first'))}"
        cluster.patch("nodes", "node-1", {"metadata": {"annotations": {FOLDER: "/second"}}})
        cluster.settle()
        assert api.get(path).ok()["spec"]["local"] == {"path": f"/second/{name}"}
        for change in ({"path": "/second/pvc-other"}, {"fsType": "xfs"}):
            assert "immutable" in api.patch(path, {"spec": {"local": change}}).text


def test_a_node_may_only_say_that_it_has_made_the_directory_of_its_volume():
    with Cluster() as cluster, contextlib.closing(Api(cluster.kubeconfig)) as api:
        path = f"/api/v1/persistentvolumes/{provision_in(cluster, '/first')}"
        own, other = (acting_as(api, f"system:node:node-{n}", "system:nodes") for n in (1, 2))
        made, new = ({"metadata": {"annotations": {CREATE: word}}} for word in (None, "true"))
        assert other.patch(path, made).code == 403
        assert own.patch(path, made | {"spec": {"mountOptions": ["suid"]}}).code == 403
        assert CREATE in api.get(path).ok()["metadata"]["annotations"]
        assert CREATE not in own.patch(path, made).ok()["metadata"]["annotations"]
        assert own.patch(path, new).code == 403


def provision_in(cluster, folder):
    """On a simulated node that passes for a real one."""
    cluster.patch("nodes", "node-1", {"metadata": {"annotations": {FOLDER: folder}}})
    cluster.apply([claim("data"), user("data")])
    cluster.settle()
    return cluster.get("pvc", "data")["spec"]["volumeName"]


def test_the_class_can_be_turned_off():
    with Cluster(disable=["local-storage"]) as cluster:
        assert cluster.list("storageclasses") == []
