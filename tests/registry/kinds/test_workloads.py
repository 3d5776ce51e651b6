import pytest

from tests.support.objects import named, owned_by, workload
from tests.support.tables import table_row

CLAIM = named("data") | {
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
}
TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


def daemon_set(name, **options):
    return workload("DaemonSet", name, **options)


def test_a_stateful_set_changes_only_in_its_mutable_fields(api, apps):
    api.post(
        f"{apps}/statefulsets", workload("StatefulSet", "db", volumeClaimTemplates=[CLAIM])
    ).ok()
    path = f"{apps}/statefulsets/db"
    changed = api.patch(path, {"spec": {"minReadySeconds": 3, "ordinals": {"start": 2}}}).ok()
    assert changed["metadata"]["generation"] == 2
    for change in ({"serviceName": "other"}, {"volumeClaimTemplates": None}):
        assert api.patch(path, {"spec": change}).fields == {"spec"}


def test_a_claim_template_stands_in_for_a_volume(api, apps):
    mounting = {"name": "db", "image": "db", "volumeMounts": [{"name": "data", "mountPath": "/d"}]}
    stateful_set = workload("StatefulSet", "db", pod_spec={"containers": [mounting]})
    refusal = api.post(f"{apps}/statefulsets", stateful_set)
    assert refusal.fields == {"spec.template.spec.containers[0].volumeMounts[0].name"}
    stateful_set["spec"]["volumeClaimTemplates"] = [CLAIM]
    stored = api.post(f"{apps}/statefulsets", stateful_set).ok()
    assert "volumes" not in stored["spec"]["template"]["spec"]


def test_a_stateful_set_scales(api, apps):
    api.post(f"{apps}/statefulsets", workload("StatefulSet", "db", replicas=0)).ok()
    scale = api.patch(f"{apps}/statefulsets/db/scale", {"spec": {"replicas": 2}}).ok()
    assert (scale["spec"], scale["status"]["selector"]) == ({"replicas": 2}, "app=db")
    row = table_row(api, f"{apps}/statefulsets/db")
    assert row == {"Ready": "0/2", "Containers": "main", "Images": "app:1"}


def test_a_daemon_set_counts_the_changes_to_its_template(api, apps):
    api.post(f"{apps}/daemonsets", daemon_set("agent")).ok()
    path = f"{apps}/daemonsets/agent"
    api.patch(path, {"spec": {"minReadySeconds": 1}}).ok()
    api.patch(path, {"metadata": {"annotations": {TEMPLATE_GENERATION: "9"}}}).ok()
    meta = api.patch(path, {"spec": {"template": {"spec": {"hostname": "a"}}}}).ok()["metadata"]
    assert (meta["generation"], meta["annotations"]) == (3, {TEMPLATE_GENERATION: "2"})


@pytest.mark.parametrize(
    ("bounds", "blamed"),
    [
        ({"maxSurge": 1}, "maxSurge"),
        ({"maxUnavailable": "0%"}, "maxUnavailable"),
        ({"maxUnavailable": 0, "maxSurge": "101%"}, "maxSurge"),
    ],
)
def test_a_daemon_set_rolls_by_exactly_one_bound(api, apps, bounds, blamed):
    agent = daemon_set("agent", updateStrategy={"rollingUpdate": bounds})
    refusal = api.post(f"{apps}/daemonsets", agent)
    assert refusal.fields == {f"spec.updateStrategy.rollingUpdate.{blamed}"}


def test_a_daemon_set_and_its_revision_in_a_table(api, apps):
    agent = daemon_set("agent", pod_spec={"nodeSelector": {"b": "2", "a": "1"}})
    owner = owned_by(api.post(f"{apps}/daemonsets", agent).ok())
    row = table_row(api, f"{apps}/daemonsets/agent")
    assert (row["Node Selector"], row["Selector"]) == ("a=1,b=2", "app=agent")
    foreign = owner | {"apiVersion": "example.com/v1", "kind": "Fleet", "controller": True}
    foreign["uid"] = "not-the-daemon-sets"
    revision = named("first", ownerReferences=[foreign]) | {"revision": 3, "data": {"a": 1}}
    api.post(f"{apps}/controllerrevisions", revision).ok()
    row = table_row(api, f"{apps}/controllerrevisions/first")
    assert row == {"Controller": "fleet.example.com/agent", "Revision": 3}


def test_a_name_that_is_no_host_name_is_warned_of(api, apps):
    reply = api.post(f"{apps}/deployments", workload("Deployment", "web.v2", replicas=0))
    assert reply.warnings == [
        "metadata.name: this is used in Pod names and hostnames, which can result in surprising "
        "behavior; a DNS label is recommended: [must not contain dots]"
    ]


def test_a_count_of_collisions_never_falls(api, apps):
    api.post(f"{apps}/deployments", workload("Deployment", "web", paused=True)).ok()
    path = f"{apps}/deployments/web/status"
    api.patch(path, {"status": {"collisionCount": 2}}).ok()
    for count in (1, None):
        assert api.patch(path, {"status": {"collisionCount": count}}).fields == {
            "status.collisionCount"
        }
