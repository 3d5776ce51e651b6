import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeling.controllers.resource_quota import totals
from kubeling.machinery.errors import Forbidden
from tests.controllers.widgets import widget, widgets
from tests.support.api import Api
from tests.support.objects import container, deployment, named, pod
from tests.support.quotas import impose, quota, used
from tests.support.waiting import eventually


def sized(name, resources, **spec):
    return pod(name, containers=[container(resources=resources)], **spec)


def why(reply):
    assert reply.code == 403, reply.text
    return reply.body["message"].partition(" is forbidden: ")[2]


def test_a_pod_is_charged_refused_beyond_the_limit_and_refunded(api, core):
    hard = {"cpu": "1", "limits.memory": "1Gi", "pods": "5", "count/pods": "5"}
    impose(api, core, hard | {"requests.example.com/gpu": "2", "limits.example.com/gpu": "0"})
    resources = {"limits": {"cpu": "600m", "memory": "600Mi", "example.com/gpu": "1"}}
    api.post(f"{core}/pods", sized("trial", resources), dryRun="All").ok()
    api.post(f"{core}/pods", sized("first", resources)).ok()
    charged = {"cpu": "600m", "limits.memory": "600Mi", "pods": "1", "count/pods": "1"}
    assert used(api, core) == charged | {"requests.example.com/gpu": "1"}
    assert why(api.post(f"{core}/pods", sized("second", resources))) == (
        "exceeded quota: limits, requested: cpu=600m,limits.memory=600Mi, "
        "used: cpu=600m,limits.memory=600Mi, limited: cpu=1,limits.memory=1Gi"
    )
    api.patch(f"{core}/pods/first/status", {"status": {"phase": "Succeeded"}}).ok()
    eventually(
        lambda: {n for n, amount in used(api, core).items() if amount != "0"} == {"count/pods"}
    )


def test_every_container_must_state_what_is_limited(api, core):
    impose(api, core, {"cpu": "1", "limits.memory": "1Gi"})
    stated = container("b", resources={"requests": {"cpu": "1"}})
    body = pod("web", containers=[stated], initContainers=[container("a")])
    assert why(api.post(f"{core}/pods", body)) == (
        "failed quota: limits: must specify cpu for: a; limits.memory for: a,b"
    )
    whole = {"limits": {"cpu": "1", "memory": "1Gi"}}
    api.post(f"{core}/pods", pod("whole", resources=whole)).ok()
    assert used(api, core) == {"cpu": "1", "limits.memory": "1Gi"}


def test_a_resize_is_charged_the_difference(api, core):
    def resize(cpu):
        patch = {"spec": {"containers": [container(resources={"requests": {"cpu": cpu}})]}}
        return api.patch(f"{core}/pods/web/resize", patch, "strategic")

    impose(api, core, {"cpu": "3"})
    api.post(f"{core}/pods", sized("web", {"requests": {"cpu": "1"}}, nodeName="n")).ok()
    assert "requested: cpu=3, used: cpu=1, limited: cpu=3" in why(resize("4"))
    resize("3").ok()
    assert used(api, core) == {"cpu": "3"}


def test_objects_that_are_there_already_are_counted(api, core, apps):
    api.post(f"{apps}/deployments", deployment("web", replicas=0)).ok()
    hard = {"count/deployments.apps": "1", "resourcequotas": "1", "secrets": "1"}
    impose(api, core, hard | {"count/events": "1", "count/absent.example.com": "1"})
    eventually(lambda: used(api, core) == hard | {"secrets": "0"})
    assert "count/deployments.apps=1" in why(api.post(f"{apps}/deployments", deployment("more")))


def test_storage_is_charged_in_total_and_by_class(api, core):
    gold = "gold.storageclass.storage.k8s.io"
    names = ("requests.storage", f"{gold}/requests.storage", f"{gold}/persistentvolumeclaims")
    impose(api, core, dict.fromkeys(names, "10Gi"))
    for class_ in ("gold", "tin"):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        body = named(class_) | {"spec": spec | {"storageClassName": class_}}
        api.post(f"{core}/persistentvolumeclaims", body).ok()
    assert [used(api, core)[name] for name in names] == ["2Gi", "1Gi", "1"]


def test_a_change_of_type_charges_a_service_for_its_node_ports(api, core):
    impose(api, core, {"services": "5", "services.nodeports": "2", "services.loadbalancers": "0"})
    ports = [{"name": "a", "port": 80}, {"name": "b", "port": 81}]
    api.post(f"{core}/services", named("web") | {"spec": {"ports": ports}}).ok()
    path = f"{core}/services/web"
    assert "loadbalancers=1" in why(api.patch(path, {"spec": {"type": "LoadBalancer"}}))
    api.patch(path, {"spec": {"type": "NodePort"}}).ok()
    assert used(api, core)["services.nodeports"] == "2"
    api.delete(path).ok()
    eventually(lambda: set(used(api, core).values()) == {"0"})


def test_devices_are_charged_by_class_at_the_most_that_may_be_allocated(api, core, namespace):
    name = "gpu.deviceclass.resource.k8s.io/devices"
    impose(api, core, {name: "50"})
    options = [{"name": f"n{count}", "deviceClassName": "gpu", "count": count} for count in (4, 2)]
    requests = [
        {"name": "all", "exactly": {"deviceClassName": "gpu", "allocationMode": "All"}},
        {"name": "some", "firstAvailable": options},
    ]
    claims = f"/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaims"
    api.post(claims, named("gpus") | {"spec": {"devices": {"requests": requests}}}).ok()
    assert used(api, core) == {name: "36"}


CRITICAL = {"priorityClassName": "system-node-critical"}
ELSEWHERE = {"topologyKey": "zone", "namespaces": ["other"]}
AFFINITY = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [ELSEWHERE]}}
BURSTABLE = {"containers": [container(resources={"requests": {"cpu": "1"}})]}


@pytest.mark.parametrize(
    ("scope", "operator", "inside", "outside"),
    [
        ("Terminating", "Exists", {"activeDeadlineSeconds": 9}, {}),
        ("NotTerminating", "Exists", {}, {"activeDeadlineSeconds": 9}),
        ("BestEffort", "Exists", {}, BURSTABLE),
        ("NotBestEffort", "Exists", BURSTABLE, {}),
        ("CrossNamespacePodAffinity", "Exists", {"affinity": AFFINITY}, {}),
        ("PriorityClass", "In", CRITICAL, {}),
        ("PriorityClass", "NotIn", {}, CRITICAL),
        ("PriorityClass", "DoesNotExist", {}, CRITICAL),
    ],
)
def test_a_scoped_quota_covers_only_its_own_pods(api, core, scope, operator, inside, outside):
    values = list(CRITICAL.values()) if "In" in operator else []
    term = {"scopeName": scope, "operator": operator, "values": values}
    scoped = quota({"pods": "0"}, scopeSelector={"matchExpressions": [term]})
    api.post(f"{core}/resourcequotas", scoped).ok()
    covered = pod("in", **inside)
    eventually(lambda: "exceeded" in why(api.post(f"{core}/pods", covered, dryRun="All")))
    api.post(f"{core}/pods", pod("out", **outside)).ok()


def test_writers_that_race_on_a_disk_cannot_overdraw_a_quota(service):
    service.up("--nodes", "0")
    core = "/api/v1/namespaces/default"
    with contextlib.closing(Api(service.kubeconfig)) as api, ThreadPoolExecutor(8) as pool:
        impose(api, core, {"secrets": "20"})

        def write(index):
            reply = api.post(f"{core}/secrets", named(f"s{index}"))
            if reply.code == 201 and index % 3 == 0:
                api.delete(f"{core}/secrets/s{index}").ok()
            return reply.code

        assert Counter(pool.map(write, range(120))).keys() == {201, 403}
        count = len(api.items(f"{core}/secrets"))
        assert count <= 20
        eventually(lambda: used(api, core) == {"secrets": str(count)})


def test_the_claim_of_a_write_that_failed_is_given_back(kubeling_api, unique):
    api, core = kubeling_api, f"/api/v1/namespaces/{unique}"
    api.post("/api/v1/namespaces", named(unique)).ok()
    impose(api, core, {"secrets": "5"})
    assert [api.post(f"{core}/secrets", named("twice")).code for _ in range(2)] == [201, 409]
    eventually(lambda: used(api, core) == {"secrets": "1"})


def test_a_workload_grows_as_far_as_the_quota_and_further_once_it_is_raised(cluster):
    cluster.apply(quota({"pods": "3"}))
    cluster.settle()
    cluster.apply(deployment("web", replicas=5))
    cluster.settle()
    assert len(cluster.list("pods")) == 3
    cluster.apply(quota({"pods": "9"}))
    cluster.advance(seconds=5)
    cluster.apply(deployment("web", replicas=4))
    cluster.advance(seconds=31)
    assert cluster.get("quota", "limits")["status"]["used"] == {"pods": "4"}


def test_a_count_takes_in_what_changes_while_it_runs(cluster, monkeypatch):
    def workloads(**replicas):
        spec = {"containers": [container(resources={"requests": {"memory": "1Mi"}})]}
        return [deployment(name, replicas=n, pod_spec=spec) for name, n in replicas.items()]

    monkeypatch.setattr(totals, "_CHARGED_AT_ONCE", 1)
    cluster.apply(workloads(shrinks=40, grows=1))
    cluster.settle()
    cluster.apply([quota({"pods": "99", "memory": "1Gi"}), *workloads(shrinks=3, grows=8)])
    cluster.advance(minutes=1)
    assert cluster.get("quota", "limits")["status"]["used"] == {"pods": "11", "memory": "11Mi"}


def test_a_pod_that_is_stuck_terminating_counts_only_for_its_grace_period(cluster):
    cluster.apply([quota({"pods": "1"}), pod("stuck", nodeName="node-1")])
    cluster.settle()
    cluster.fail_node("node-1")
    cluster.delete("pods", "stuck")
    cluster.advance(seconds=59)
    assert cluster.get("quota", "limits")["status"]["used"] == {"pods": "1"}
    cluster.advance(seconds=3)
    assert cluster.get("quota", "limits")["status"]["used"] == {"pods": "0"}


def test_custom_resources_are_counted_once_they_are_served(cluster):
    for obj in (quota({"count/widgets.example.com": "1"}), widgets(), widget("first")):
        cluster.apply(obj)
        cluster.settle()
    with pytest.raises(Forbidden, match="exceeded quota"):
        cluster.apply(widget("second"))
    cluster.delete("widgets", "first")
    cluster.settle()
    cluster.apply(widget("second"))
    assert cluster.get("quota", "limits")["status"]["used"] == {"count/widgets.example.com": "1"}
