import pytest

from tests.support.objects import named, pod
from tests.support.waiting import eventually

STORAGE = "/apis/storage.k8s.io/v1"


def size(storage):
    return {"resources": {"requests": {"storage": storage}}}


def claim(name, **spec):
    spec |= {"accessModes": ["ReadWriteOnce"], **size("1Gi")}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": spec} | named(name)


def test_a_claim_that_names_no_class_gets_the_newest_default(cluster):
    marks = {"storageclass.kubernetes.io/is-default-class": "true"}
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "a.io/disk"}
    for name in ("early", "late"):
        cluster.apply(kind | named(name, annotations=marks))
        cluster.advance(seconds=1)
    cluster.apply([claim("any"), claim("none", storageClassName="")])
    assert [each["spec"]["storageClassName"] for each in cluster.list("pvc")] == ["late", ""]


def test_an_ingress_that_names_no_class_gets_the_default(cluster):
    group = {"apiVersion": "networking.k8s.io/v1"}
    marks = {"ingressclass.kubernetes.io/is-default-class": "true"}
    class_ = {"kind": "IngressClass", "spec": {"controller": "example.com/proxy"}}
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    ingress = group | {"kind": "Ingress", "spec": {"defaultBackend": backend}}
    cluster.apply(group | class_ | named("usual", annotations=marks))
    cluster.apply(ingress | named("any"))
    cluster.apply(ingress | named("old", annotations={"kubernetes.io/ingress.class": "own"}))
    classes = [each["spec"].get("ingressClassName") for each in cluster.list("ingresses")]
    assert classes == ["usual", None]


def test_a_claim_stays_until_its_pod_has_gone(api, core):
    path = f"{core}/persistentvolumeclaims"
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "used"}}]
    for name in ("used", "idle"):
        created = api.post(path, claim(name)).ok()
        assert created["metadata"]["finalizers"] == ["kubernetes.io/pvc-protection"]
    api.post(f"{core}/pods", pod("web", nodeName="somewhere", volumes=volumes)).ok()
    for name in ("used", "idle"):
        api.delete(f"{path}/{name}").ok()
    eventually(lambda: api.get(f"{path}/idle").code == 404)
    assert "deletionTimestamp" in api.get(f"{path}/used").ok()["metadata"]
    api.delete(f"{core}/pods/web", gracePeriodSeconds=0).ok()
    eventually(lambda: api.get(f"{path}/used").code == 404)


def test_a_volume_stays_while_it_is_bound(api, core, unique):
    path, modes = "/api/v1/persistentvolumes", {"accessModes": ["ReadWriteOnce"]}
    common, bound, spare = modes | {"storageClassName": unique}, f"{unique}-a", f"{unique}-b"
    spec = common | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    for name in (bound, spare):
        api.post(path, named(name) | {"spec": spec}).ok()
    claim = named("data") | {"spec": common | size("1Gi") | {"volumeName": bound}}
    api.post(f"{core}/persistentvolumeclaims", claim).ok()
    eventually(lambda: api.get(f"{path}/{bound}").ok()["status"]["phase"] == "Bound")
    for name in (bound, spare):
        api.delete(f"{path}/{name}").ok()
    eventually(lambda: api.get(f"{path}/{spare}").code == 404)
    assert api.get(f"{path}/{bound}").ok()["status"]["phase"] == "Bound"
    api.delete(f"{core}/persistentvolumeclaims/data").ok()
    eventually(lambda: api.get(f"{path}/{bound}").code == 404)


def test_an_attributes_class_stays_until_no_claim_names_it(api, core, unique):
    path = f"{STORAGE}/volumeattributesclasses"
    created = api.post(path, named(unique) | {"driverName": "disk", "parameters": {"iops": "9"}})
    assert created.ok()["metadata"]["finalizers"] == ["kubernetes.io/vac-protection"]
    api.post(f"{core}/persistentvolumeclaims", claim("data", volumeAttributesClassName=unique)).ok()
    api.delete(f"{path}/{unique}").ok()
    api.delete(f"{core}/persistentvolumeclaims/data").ok()
    eventually(lambda: api.get(f"{path}/{unique}").code == 404)


@pytest.mark.parametrize("expands", [True, False])
def test_a_claim_grows_only_if_its_class_allows(api, core, unique, expands, request):
    class_ = named(unique) | {"provisioner": "example.com/disk", "allowVolumeExpansion": expands}
    api.post(f"{STORAGE}/storageclasses", class_).ok()
    request.addfinalizer(lambda: api.delete(f"{STORAGE}/storageclasses/{unique}"))
    api.post(f"{core}/persistentvolumeclaims", claim("data", storageClassName=unique)).ok()
    path = f"{core}/persistentvolumeclaims/data"

    def grow():
        api.patch(f"{path}/status", {"status": {"phase": "Bound"}}).ok()
        return api.patch(path, {"spec": size("2Gi")})

    wanted = '"storage":"2Gi"' if expands else "only dynamically provisioned pvc can be resized"
    eventually(lambda: wanted in grow().text)
