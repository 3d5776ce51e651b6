"""The core kinds that have few rules of their own."""

from tests.support.objects import container, named, names
from tests.support.waiting import eventually

TEMPLATE = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container()]}}


def test_a_replication_controller_takes_its_selector_from_the_template(api, core, row):
    body = named("web") | {"spec": {"replicas": 0, "template": TEMPLATE}}
    created = api.post(f"{core}/replicationcontrollers", body).ok()
    assert created["spec"]["selector"] == created["metadata"]["labels"] == {"app": "web"}
    path = f"{core}/replicationcontrollers/web"
    scale = api.patch(f"{path}/scale", {"spec": {"replicas": 2}}, dryRun="All").ok()
    assert (scale["spec"]["replicas"], scale["status"]["selector"]) == (2, "app=web")
    assert list(row(path).values()) == ["web", 0, 0, 0, "main", "app:1", "app=web"]
    idle = api.items(f"{core}/replicationcontrollers", fieldSelector="status.replicas=0")
    assert names(idle) == ["web"]


def test_a_pod_template_counts_generations(api, core, row):
    api.post(f"{core}/podtemplates", named("web") | {"template": TEMPLATE}).ok()
    changed = api.patch(f"{core}/podtemplates/web", {"template": {"spec": {"hostname": "a"}}})
    assert changed.ok()["metadata"]["generation"] == 2
    assert list(row(f"{core}/podtemplates/web").values()) == ["web", "main", "app:1", "app=web"]


def test_a_limit_range_fills_in_its_defaults(api, core):
    item = {"type": "Container", "max": {"cpu": "2"}, "min": {"memory": "1Mi"}}
    created = api.post(f"{core}/limitranges", named("sizes") | {"spec": {"limits": [item]}}).ok()
    assert created["spec"]["limits"] == [
        item | {"default": {"cpu": "2"}, "defaultRequest": {"cpu": "2", "memory": "1Mi"}}
    ]


def test_a_quota_keeps_its_scopes_and_shows_its_use(api, core, row):
    spec = {"hard": {"pods": "2", "limits.cpu": "1"}, "scopes": ["Terminating"]}
    path = f"{core}/resourcequotas/small"
    api.post(f"{core}/resourcequotas", named("small") | {"spec": spec}).ok()
    assert api.patch(path, {"spec": {"scopes": ["NotBestEffort"]}}).fields == {"spec.scopes"}
    assert api.patch(path, {"spec": {"hard": {"secrets": "1"}}}).fields == {"spec.scopes"}
    shown = {"Name": "small", "Request": "pods: 0/2", "Limit": "limits.cpu: 0/1"}
    eventually(lambda: row(path) == shown)


def test_a_tls_secret_that_no_server_could_use_gets_a_warning(api, core):
    body = {"type": "kubernetes.io/tls", "stringData": {"tls.crt": "a", "tls.key": "b"}}
    reply = api.post(f"{core}/secrets", named("web") | body)
    assert reply.warnings == ["tls: failed to find any PEM data in certificate input"]


def test_a_nodes_range_is_set_once(api, unique, row):
    path = f"/api/v1/nodes/{unique}"
    labels = {"node-role.kubernetes.io/edge": ""}
    api.post("/api/v1/nodes", named(unique, labels=labels) | {"spec": {"unschedulable": True}}).ok()
    try:
        spec = api.patch(path, {"spec": {"podCIDR": "10.9.0.0/24"}}).ok()["spec"]
        assert spec["podCIDRs"] == ["10.9.0.0/24"]
        assert api.patch(path, {"spec": {"podCIDR": "10.8.0.0/24"}}).fields == {"spec.podCIDRs"}
        assert (row(path)["Status"], row(path)["Roles"]) == ("Unknown,SchedulingDisabled", "edge")
    finally:
        api.delete(path)


def test_component_statuses_can_only_be_read(api, row):
    path = "/api/v1/componentstatuses"
    assert sorted(names(api.items(path))) == ["controller-manager", "etcd-0", "scheduler"]
    assert row(f"{path}/etcd-0") == {
        "Name": "etcd-0",
        "Status": "Healthy",
        "Message": "ok",
        "Error": "",
    }
    assert api.get(path).warnings == ["v1 ComponentStatus is deprecated in v1.19+"]
    assert api.delete(f"{path}/etcd-0").code == 405
