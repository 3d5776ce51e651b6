from tests.support.objects import names, pod, replica_set
from tests.support.waiting import eventually


def test_pods_are_made_replaced_and_removed(api, core, apps):
    api.post(f"{apps}/replicasets", replica_set("web", replicas=3)).ok()
    eventually(lambda: len(api.items(f"{core}/pods")) == 3)
    lost = names(api.items(f"{core}/pods"))[0]
    api.delete(f"{core}/pods/{lost}", gracePeriodSeconds=0).ok()
    eventually(lambda: len(set(names(api.items(f"{core}/pods"))) - {lost}) == 3)
    api.patch(f"{apps}/replicasets/web", {"spec": {"replicas": 1}}).ok()
    eventually(lambda: api.get(f"{apps}/replicasets/web").ok()["status"]["replicas"] == 1)


def test_a_matching_pod_is_adopted_and_a_relabelled_one_released(api, core, apps):
    def owners():
        return api.get(f"{core}/pods/stray").ok()["metadata"].get("ownerReferences", [])

    api.post(f"{core}/pods", pod("stray", labels={"app": "web"})).ok()
    api.post(f"{apps}/replicasets", replica_set("web")).ok()
    eventually(lambda: [owner["name"] for owner in owners()] == ["web"])
    api.patch(f"{core}/pods/stray", {"metadata": {"labels": {"app": "other"}}}).ok()
    eventually(
        lambda: not owners() and len(api.items(f"{core}/pods", labelSelector="app=web")) == 1
    )
