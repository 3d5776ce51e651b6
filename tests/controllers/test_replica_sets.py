from tests.support.objects import named, names, pod, replica_set
from tests.support.quotas import impose
from tests.support.waiting import eventually
from tests.support.workloads import Workload, owners


def test_pods_are_made_replaced_and_removed(api, core, apps):
    api.post(f"{apps}/replicasets", replica_set("web", replicas=3)).ok()
    eventually(lambda: len(api.items(f"{core}/pods")) == 3)
    lost = names(api.items(f"{core}/pods"))[0]
    api.delete(f"{core}/pods/{lost}", gracePeriodSeconds=0).ok()
    eventually(lambda: len(set(names(api.items(f"{core}/pods"))) - {lost}) == 3)
    api.patch(f"{apps}/replicasets/web", {"spec": {"replicas": 1}}).ok()
    eventually(lambda: api.get(f"{apps}/replicasets/web").ok()["status"]["replicas"] == 1)


def test_a_matching_pod_is_adopted_and_a_relabelled_one_released(api, core, apps):
    def stray():
        return api.get(f"{core}/pods/stray").ok()

    api.post(f"{core}/pods", pod("stray", labels={"app": "web"})).ok()
    api.post(f"{apps}/replicasets", replica_set("web")).ok()
    eventually(lambda: owners(stray()) == [("ReplicaSet", "web")])
    api.patch(f"{core}/pods/stray", {"metadata": {"labels": {"app": "other"}}}).ok()
    eventually(
        lambda: not owners(stray()) and len(api.items(f"{core}/pods", labelSelector="app=web")) == 1
    )


def test_unready_pods_go_first_and_then_the_cheapest(api, core, namespace):
    web = Workload(api, namespace, "ReplicaSet")
    web.post(replicas=4)
    eventually(lambda: len(web.pods()) == 4)
    plain, cheap, dear, unready = names(web.pods())
    for name, cost in ((cheap, "-5"), (dear, "5"), (unready, "9")):
        notes = {"controller.kubernetes.io/pod-deletion-cost": cost}
        api.patch(f"{core}/pods/{name}", {"metadata": {"annotations": notes}}).ok()
    web.make_ready(plain, cheap, dear)
    eventually(lambda: web.status().get("readyReplicas") == 3)
    for left in ([plain, cheap, dear], [plain, dear], [dear]):
        web.change(replicas=len(left))
        eventually(lambda left=left: names(web.pods()) == left)


def test_a_replication_controller_adopts_makes_and_counts_pods(api, core):
    api.post(f"{core}/pods", pod("stray", labels={"app": "web"})).ok()
    spec = {"replicas": 2, "template": replica_set("web")["spec"]["template"]}
    api.post(f"{core}/replicationcontrollers", named("web") | {"spec": spec}).ok()
    counted = {"replicas": 2, "fullyLabeledReplicas": 2, "observedGeneration": 1}
    eventually(lambda: api.get(f"{core}/replicationcontrollers/web").ok()["status"] == counted)
    pods = api.items(f"{core}/pods")
    assert list(map(owners, pods)) == [[("ReplicationController", "web")]] * 2


def test_a_pod_is_available_after_min_ready_seconds(cluster):
    cluster.apply(replica_set("web", minReadySeconds=30))
    cluster.advance(29)
    status = cluster.get("replicasets", "web")["status"]
    assert (status["readyReplicas"], status.get("availableReplicas")) == (1, None)
    cluster.advance(1)
    assert cluster.get("replicasets", "web")["status"]["availableReplicas"] == 1


def test_similar_events_are_combined_and_do_not_mute_a_warning(api, namespace, core):
    impose(api, core, {"pods": "26"})
    web = Workload(api, namespace, "ReplicaSet")
    web.post(replicas=27)
    eventually(lambda: web.events("FailedCreate"))
    combined = "(combined from similar events): Created pod: web-"
    eventually(
        lambda: (
            sorted(each.startswith(combined) for each in web.events("SuccessfulCreate"))
            == [False] * 9 + [True]
        )
    )
    created = api.items(f"{core}/events", fieldSelector="reason=SuccessfulCreate")
    reporters = {
        each["message"].startswith(combined): each["reportingComponent"] for each in created
    }
    assert reporters == {False: "replicaset-controller", True: ""}


def test_a_finished_pod_stays_its_sets_whatever_its_labels(api, core, apps):
    api.post(f"{apps}/replicasets", replica_set("web")).ok()
    (finished,) = eventually(lambda: names(api.items(f"{core}/pods")))
    api.patch(f"{core}/pods/{finished}/status", {"status": {"phase": "Failed"}}).ok()
    (active,) = eventually(lambda: set(names(api.items(f"{core}/pods"))) - {finished})
    for name in (finished, active):
        api.patch(f"{core}/pods/{name}", {"metadata": {"labels": None}}).ok()
    eventually(lambda: not owners(api.get(f"{core}/pods/{active}").ok()))
    assert owners(api.get(f"{core}/pods/{finished}").ok()) == [("ReplicaSet", "web")]
