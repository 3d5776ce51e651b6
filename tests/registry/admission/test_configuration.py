"""An AdmissionConfiguration at work. kube-apiserver 1.34.3 gives the same answers."""

from contextlib import closing

import pytest

from kubeling import Cluster
from tests.support.api import Api
from tests.support.auditing import policy
from tests.support.objects import deployment, named, pod
from tests.support.quotas import quota
from tests.support.server_settings import admission, limited, pod_security
from tests.support.waiting import eventually

LABEL = "pod-security.kubernetes.io/"
HIGH = {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}
GOLD = "gold.storageclass.storage.k8s.io/requests.storage"
CONFIG = admission(
    PodSecurity=pod_security(
        defaults={"enforce": "baseline", "enforce-version": "v1.30", "warn": "restricted"},
        exemptions={"namespaces": ["free", "lax"], "usernames": ["ops"], "runtimeClasses": ["vm"]},
    ),
    ResourceQuota=limited(
        {"resource": "pods", "matchScopes": [HIGH]},
        {"resource": "persistentvolumeclaims", "matchContains": ["gold.storageclass"]},
    ),
)
ON_HOST = {"hostNetwork": True}
AS_OPS = {"Impersonate-User": "ops", "Impersonate-Group": "system:masters"}


@pytest.fixture(scope="module")
def api():
    with Cluster(nodes=0, config=CONFIG) as cluster, closing(Api(cluster.kubeconfig)) as api:
        yield api


def make_namespace(api, name, **labels):
    labels = {LABEL + key.replace("_", "-"): value for key, value in labels.items()}
    reply = api.post("/api/v1/namespaces", named(name, labels=labels))
    eventually(lambda: api.get(f"/api/v1/namespaces/{name}/serviceaccounts/default").code == 200)
    return reply


def relabel(api, name, level):
    patch = {"metadata": {"labels": {f"{LABEL}enforce": level}}}
    return api.patch(f"/api/v1/namespaces/{name}", patch)


def test_defaults_hold_where_a_namespace_has_no_labels(api, core, apps):
    refused = api.post(f"{core}/pods", pod("a", **ON_HOST))
    assert 'violates PodSecurity "baseline:v1.30"' in refused.body["message"]
    for path, body in ((f"{core}/pods", pod("b")), (f"{apps}/deployments", deployment("c"))):
        (warning,) = api.post(path, body, dryRun="All").warnings
        assert warning.startswith('would violate PodSecurity "restricted:latest"')


@pytest.mark.parametrize(
    ("labels", "code", "told"),
    [
        ({"enforce": "privileged"}, 201, "restricted:latest"),
        ({"enforce": "privileged", "warn": "baseline"}, 201, "baseline:latest"),
        ({"enforce": "restricted"}, 403, "restricted:v1.30"),
        ({"enforce_version": "latest"}, 403, "baseline:latest"),
    ],
)
def test_each_label_overrides_its_own_default(api, unique, labels, code, told):
    make_namespace(api, unique, **labels)
    reply = api.post(f"/api/v1/namespaces/{unique}/pods", pod("a", **ON_HOST))
    assert reply.code == code
    assert told in (reply.text if code == 403 else reply.warnings[0])


def test_an_exempt_user_or_runtime_class_is_not_checked(api, namespace, core, apps):
    api.post("/apis/node.k8s.io/v1/runtimeclasses", named("vm") | {"handler": "vm"}).ok()
    in_vm = ON_HOST | {"runtimeClassName": "vm"}
    replies = [
        api.post(f"{core}/pods", pod("by-ops", **ON_HOST), headers=AS_OPS),
        api.post(f"{core}/pods", pod("in-vm", **in_vm)),
        api.post(f"{apps}/deployments", deployment("a", pod_spec=in_vm), dryRun="All"),
        api.post(f"{apps}/deployments", deployment("b"), headers=AS_OPS, dryRun="All"),
    ]
    assert [(each.code, each.warnings) for each in replies] == [(201, [])] * 4
    _, violator = relabel(api, namespace, "restricted").warnings
    assert violator.startswith("by-ops: ")


def test_an_exempt_namespace_is_told_that_its_labels_do_nothing(api):
    ignored = 'namespace "{}" is exempt from Pod Security, and the policy ({}) will be ignored'
    assert make_namespace(api, "free").warnings == []
    reply = api.post("/api/v1/namespaces/free/pods", pod("a", **ON_HOST))
    assert (reply.code, reply.warnings) == (201, [])
    told = relabel(api, "free", "restricted").warnings
    assert told == [ignored.format("free", "enforce=restricted:v1.30")]
    told = make_namespace(api, "lax", audit="baseline", warn_version="v1.25").warnings
    assert told == [ignored.format("lax", "audit=baseline:latest, warn=restricted:v1.25")]


def test_the_audit_log_tells_what_exempted_a_pod(tmp_path):
    (tmp_path / "log").touch()
    log = {"apiVersion": "kubeling.io/v1", "kind": "AuditLog", "path": str(tmp_path / "log")}
    config = [CONFIG, policy({"level": "Metadata"}), log]
    with Cluster(nodes=0, config=config) as cluster, closing(Api(cluster.kubeconfig)) as api:
        api.post("/api/v1/namespaces/default/pods", pod("a"), headers=AS_OPS).ok()
        eventually(lambda: f'"{LABEL}exempt":"user"' in (tmp_path / "log").read_text())


def test_a_limited_scope_needs_a_quota(api, core):
    api.post("/apis/scheduling.k8s.io/v1/priorityclasses", named("high") | {"value": 9}).ok()
    urgent = pod("urgent", priorityClassName="high")
    refused = api.post(f"{core}/pods", urgent)
    assert (refused.code, refused.body["message"]) == (
        500,
        "insufficient quota to match these scopes: [{PriorityClass In [high]}]",
    )
    api.post(f"{core}/pods", pod("plain")).ok()
    granted = quota({"pods": "1"}, scopeSelector={"matchExpressions": [HIGH]})
    api.post(f"{core}/resourcequotas", granted).ok()
    eventually(lambda: api.get(f"{core}/resourcequotas/limits").ok()["status"].get("used"))
    eventually(lambda: api.post(f"{core}/pods", urgent).code == 201)


def test_a_limited_resource_needs_a_quota(api, core):
    def claim(storage_class):
        size = {"requests": {"storage": "1Gi"}}
        spec = {"accessModes": ["ReadWriteOnce"], "resources": size}
        body = named(storage_class) | {"spec": spec | {"storageClassName": storage_class}}
        return api.post(f"{core}/persistentvolumeclaims", body)

    counted = "gold.storageclass.storage.k8s.io/persistentvolumeclaims"
    assert claim("tin").code == 201
    refused = claim("gold")
    assert refused.code == 403
    assert refused.body["message"].endswith(f"insufficient quota to consume: {counted},{GOLD}")
    api.post(f"{core}/resourcequotas", quota({GOLD: "1Gi", counted: "1"})).ok()
    eventually(lambda: claim("gold").code == 201)
