import pytest

from tests.controllers.job.jobs import events_of
from tests.support.objects import named, pod
from tests.support.waiting import eventually

PROTECTION = "resource.kubernetes.io/delete-protection"
SPEC = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpus"}}]}}
DEVICE = {"request": "gpu", "driver": "example.com", "pool": "pool", "device": "gpu-0"}


@pytest.fixture
def group(namespace):
    return f"/apis/resource.k8s.io/v1/namespaces/{namespace}"


def finish(api, core, name):
    api.patch(f"{core}/pods/{name}/status", {"status": {"phase": "Succeeded"}}).ok()


def test_a_pod_has_a_claim_from_its_template_while_it_needs_one(api, core, group):
    name = "p" * 70
    wanted = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    created = api.post(f"{core}/pods", pod(name, resourceClaims=wanted, nodeName="somewhere")).ok()
    why = 'resource claim template "one": resourceclaimtemplate.resource.k8s.io "one" not found'
    warning = ("Warning", "FailedResourceClaimCreation", f"PodResourceClaim gpu: {why}")
    eventually(lambda: warning in events_of(api.items(f"{core}/events"), name))
    template = {"spec": {"metadata": {"labels": {"team": "a"}}, "spec": SPEC}}
    api.post(f"{group}/resourceclaimtemplates", named("one") | template).ok()
    statuses = eventually(
        lambda: api.get(f"{core}/pods/{name}").ok()["status"].get("resourceClaimStatuses")
    )
    (meta,) = (claim["metadata"] for claim in api.items(f"{group}/resourceclaims"))
    assert statuses == [{"name": "gpu", "resourceClaimName": meta["name"]}]
    entries = api.get(f"{core}/pods/{name}").ok()["metadata"]["managedFields"]
    assert ("ResourceClaimController", "Apply") in [(e["manager"], e["operation"]) for e in entries]
    assert (meta["generateName"], meta["labels"]) == ("p" * 53 + "-gp", {"team": "a"})
    assert meta["annotations"] == {"resource.kubernetes.io/pod-claim-name": "gpu"}
    assert meta["ownerReferences"][0]["uid"] == created["metadata"]["uid"]
    finish(api, core, name)
    eventually(lambda: not api.items(f"{group}/resourceclaims"))


def test_a_shared_claim_is_freed_when_its_last_pod_is_done(api, core, group):
    def holders():
        return sorted(each["name"] for each in api.get(path).ok()["status"].get("reservedFor", ()))

    path = f"{group}/resourceclaims/shared"
    claim = named("shared", finalizers=[PROTECTION]) | {"spec": SPEC}
    api.post(f"{group}/resourceclaims", claim).ok()
    api.patch(f"{path}/status", {"status": {"allocation": {"devices": {"results": [DEVICE]}}}}).ok()
    wanted = [{"name": "gpu", "resourceClaimName": "shared"}]
    for name in "ab":
        api.post(f"{core}/pods", pod(name, resourceClaims=wanted, nodeName="somewhere")).ok()
    eventually(lambda: holders() == ["a", "b"])
    api.delete(f"{core}/pods/a", gracePeriodSeconds=0).ok()
    eventually(lambda: holders() == ["b"])
    assert "allocation" in api.get(path).ok()["status"]
    finish(api, core, "b")
    eventually(lambda: "finalizers" not in api.get(path).ok()["metadata"])
    assert api.get(path).ok()["status"] == {}
