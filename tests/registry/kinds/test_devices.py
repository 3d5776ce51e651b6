import pytest

from tests.support.objects import named, names
from tests.support.tables import table_row

GROUP = "/apis/resource.k8s.io/v1"
DEVICE = {"driver": "gpu.example.com", "pool": "rack", "device": "gpu-0"}
ALLOCATION = {"devices": {"results": [DEVICE | {"request": "gpu"}]}}


def spec(**request):
    return {
        "devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"} | request}]}
    }


@pytest.fixture
def claims(namespace):
    return f"{GROUP}/namespaces/{namespace}/resourceclaims"


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ('device.attributes["example.com"].healthy', None),
        ('device.attributes["a"].v.isGreaterThan(semver("1.0.0")) && device.driver != ""', None),
        ('cel.bind(gpu, device.capacity["a"], gpu.memory.isLessThan(quantity("1Gi")))', None),
        ('device.attributes["a"].model.matches("^big") || "a" in device.capacity', None),
        ("device.driver", "FieldValueInvalid"),
        ("device.colour == 1", "FieldValueInvalid"),
        (
            "device.attributes.all(a, device.attributes.all(b, device.attributes.all(c, "
            "device.attributes.all(d, a + b == c + d))))",
            "FieldValueForbidden",
        ),
    ],
)
def test_a_selector_is_a_cheap_test_of_a_device(api, unique, expression, reason):
    device_class = named(unique) | {"spec": {"selectors": [{"cel": {"expression": expression}}]}}
    body = api.post(f"{GROUP}/deviceclasses", device_class, dryRun="All").body
    causes = body.get("details", {}).get("causes", ())
    assert [cause["reason"] for cause in causes] == ([reason] if reason else [])


def test_only_a_labelled_namespace_grants_admin_access(api, core, claims):
    claim = named("watch") | {"spec": spec(adminAccess=True)}
    template = named("watch") | {"spec": {"spec": claim["spec"]}}
    templates = claims.replace("resourceclaims", "resourceclaimtemplates")
    assert api.post(claims, claim).fields == {"spec.devices.requests[0].adminAccess"}
    assert api.post(templates, template).fields == {"spec.devices.requests[0].adminAccess"}
    api.patch(core, {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}).ok()
    assert (api.post(claims, claim).code, api.post(templates, template).code) == (201, 201)


def test_an_allocation_is_made_and_cleared_but_never_changed(api, claims):
    api.post(claims, named("gpu") | {"spec": spec()}).ok()
    path = f"{claims}/gpu/status"
    assert table_row(api, f"{claims}/gpu") == {"State": "pending"}
    user = {"apiGroup": "example.com", "resource": "users", "name": "a", "uid": "1"}
    assert api.patch(path, {"status": {"reservedFor": [user]}}).fields == {"status.reservedFor"}
    api.patch(path, {"status": {"allocation": ALLOCATION, "devices": [DEVICE]}}).ok()
    assert table_row(api, f"{claims}/gpu") == {"State": "allocated"}
    other = {"devices": {"results": [DEVICE | {"request": "gpu", "device": "gpu-1"}]}}
    assert api.patch(path, {"status": {"allocation": other}}).fields == {"status.allocation"}
    assert api.patch(path, {"status": {"allocation": None}}).ok()["status"] == {}


def test_slices_are_selected_by_node_and_driver(api, unique):
    slices, pool = f"{GROUP}/resourceslices", {"name": "rack", "resourceSliceCount": 2}
    for name, place in (("local", {"nodeName": unique}), ("shared", {"allNodes": True})):
        body = named(f"{unique}-{name}") | {"spec": {"driver": unique, "pool": pool} | place}
        api.post(slices, body).ok()
    found = api.items(slices, fieldSelector=f"spec.driver={unique},spec.nodeName=")
    assert names(found) == [f"{unique}-shared"]
    row = table_row(api, f"{slices}/{unique}-local")
    assert row == {"Node": unique, "Driver": unique, "Pool": "rack"}
    api.delete(slices, fieldSelector=f"spec.driver={unique}").ok()
