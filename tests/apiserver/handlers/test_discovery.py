import pytest

AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


def is_built_in(group):
    """In Kubernetes these two are add-ons."""
    added = "gateway" in group or group == "metrics.k8s.io"
    return "." not in group or (group.endswith(".k8s.io") and not added)


def resources(api, path):
    """A storage version's hash is opaque, and Kubernetes still stores a few kinds as betas."""
    document = api.get(path).ok()
    for resource in document["resources"]:
        resource["storageVersionHash"] = "storageVersionHash" in resource
    return document


def built_in_groups(api):
    return [group for group in api.get("/apis").ok()["groups"] if is_built_in(group["name"])]


@pytest.mark.reference
def test_discovery_is_that_of_kubernetes(kubeling_api, reference_api):
    groups = built_in_groups(reference_api)
    assert built_in_groups(kubeling_api) == groups
    paths = [f"/apis/{each['groupVersion']}" for group in groups for each in group["versions"]]
    for path in ["/api/v1", *paths]:
        assert resources(kubeling_api, path) == resources(reference_api, path)


@pytest.mark.reference
@pytest.mark.parametrize("path", ["/api", "/apis"])
def test_aggregated_discovery_is_that_of_kubernetes(kubeling_api, reference_api, path):
    def groups(api):
        items = api.get(path, headers=AGGREGATED).ok()["items"]
        return [group for group in items if is_built_in(group["metadata"].get("name", ""))]

    assert groups(kubeling_api) == groups(reference_api)
