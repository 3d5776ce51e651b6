import pytest

from kubeling.machinery.objects import uid_of
from tests.support.objects import config_map, named, names, owned_by
from tests.support.waiting import eventually

HOLD = ["example.com/hold"]


@pytest.fixture
def maps(core):
    return f"{core}/configmaps"


@pytest.fixture
def make(api, maps):
    def make(name, *owners, **metadata):
        references = [owned_by(owner, blockOwnerDeletion=True) for owner in owners]
        body = config_map(name, ownerReferences=references, labels={"test": ""}, **metadata)
        return api.post(maps, body).ok()

    return make


@pytest.fixture
def left(api, maps):
    return lambda: names(api.items(maps, labelSelector="test"))


def test_background_deletion_reaches_grandchildren(api, maps, make, left):
    make("c", make("b", make("a")))
    api.delete(f"{maps}/a").ok()
    eventually(lambda: left() == [])


def test_foreground_deletion_waits_for_dependents(api, maps, make, left):
    make("b", make("a"), finalizers=HOLD)
    api.delete(f"{maps}/a", propagationPolicy="Foreground").ok()
    eventually(lambda: "deletionTimestamp" in api.get(f"{maps}/b").ok()["metadata"])
    assert left() == ["a", "b"]
    api.patch(f"{maps}/b", {"metadata": {"finalizers": None}}).ok()
    eventually(lambda: left() == [])


def test_orphans_stay_and_lose_their_reference(api, maps, make, left):
    make("b", make("a"))
    api.delete(f"{maps}/a", propagationPolicy="Orphan").ok()
    eventually(lambda: left() == ["b"])
    assert "ownerReferences" not in api.get(f"{maps}/b").ok()["metadata"]


def test_one_living_owner_is_enough(api, maps, make):
    make("c", make("a"), make("b"))
    api.delete(f"{maps}/a").ok()
    eventually(
        lambda: (
            [r["name"] for r in api.get(f"{maps}/c").ok()["metadata"]["ownerReferences"]] == ["b"]
        )
    )


def test_a_namesake_is_not_the_owner(api, maps, make, left):
    first = make("a")
    api.delete(f"{maps}/a").ok()
    make("a")
    make("b", first)
    eventually(lambda: left() == ["a"])


def test_a_cycle_of_owners_does_not_block_itself(api, maps, make, left):
    last = make("c", make("b", make("a")))
    closing = {"metadata": {"ownerReferences": [owned_by(last, blockOwnerDeletion=True)]}}
    api.patch(f"{maps}/a", closing).ok()
    api.delete(f"{maps}/a", propagationPolicy="Foreground").ok()
    eventually(lambda: left() == [])


def test_an_owner_in_another_namespace_is_no_owner(api, make, left, unique):
    def warnings(namespace, name):
        about = f"reason=OwnerRefInvalidNamespace,involvedObject.name={name}"
        found = api.items(f"/api/v1/namespaces/{namespace}/events", fieldSelector=about)
        return [event["message"] for event in found]

    foreign = api.get("/api/v1/namespaces/default/serviceaccounts/default").ok()
    make("b", foreign)
    owner = f"[v1/ServiceAccount, namespace: {unique}, name: default, uid: {uid_of(foreign)}]"
    assert eventually(lambda: warnings(unique, "b")) == [
        f'ownerRef {owner} does not exist in namespace "{unique}"'
    ]
    eventually(lambda: left() == [])
    # No namespace can be searched for the owner of a cluster-scoped object, so that one stays.
    roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
    api.post(roles, named(unique, ownerReferences=[owned_by(make("a"))])).ok()
    eventually(lambda: warnings("default", unique))
    api.delete(f"{roles}/{unique}").ok()


def test_an_owner_in_a_version_that_is_not_served_is_never_taken_for_gone(api, maps, make, left):
    def gone(api_version, kind):
        return {"apiVersion": api_version, "kind": kind} | named("gone", uid=api_version)

    old, current = gone("apps/v1beta2", "Deployment"), gone("apps/v1", "Deployment")
    make("old", old)
    make("old-and-current", old, current)
    make("current", current)
    make("served-but-not-preferred", gone("autoscaling/v1", "HorizontalPodAutoscaler"))
    eventually(lambda: left() == ["old", "old-and-current"])
    assert len(api.get(f"{maps}/old-and-current").ok()["metadata"]["ownerReferences"]) == 2


def test_a_dependent_outlives_an_owner_that_it_names_in_such_a_version(api, maps, make, left):
    owner = make("a")
    make("old", owner | {"apiVersion": "v1beta3"})
    make("current", owner)
    api.delete(f"{maps}/a").ok()
    eventually(lambda: "current" not in left())
    assert left() == ["old"]


def test_a_dependent_outlives_an_owner_that_it_names_by_no_kind(api, maps, make, left):
    owner = make("a")
    make("misspelled", owner | {"kind": "ConfigMaps"})
    make("current", owner)
    api.delete(f"{maps}/a").ok()
    eventually(lambda: "current" not in left())
    assert left() == ["misspelled"]


def test_an_owner_is_known_by_its_kind_in_lower_case(api, maps, make, left):
    owner = make("a") | {"kind": "configmap"}
    make("b", owner, finalizers=HOLD)
    make("of-a-lost-owner", owner | named("lost", uid="lost"))
    eventually(lambda: left() == ["a", "b"])
    api.delete(f"{maps}/a", propagationPolicy="Foreground").ok()
    eventually(lambda: "deletionTimestamp" in api.get(f"{maps}/b").ok()["metadata"])
    api.patch(f"{maps}/b", {"metadata": {"finalizers": None}}).ok()
    eventually(lambda: left() == [])
