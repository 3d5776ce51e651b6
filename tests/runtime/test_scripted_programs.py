"""Scripts that speak for a simulated program: its webhook, and the objects that it creates."""

import json

import pytest

from kubeling import ApiError, Cluster, SetupError
from tests.support.custom import definition
from tests.support.objects import config_map, container, deployment, is_ready, named, names, pod
from tests.support.simulated_servers import operator, pretended, webhooks

JUDGED = config_map("judged", labels={"judged": ""})
SECRET = {"apiVersion": "v1", "kind": "Secret", "stringData": {"k": "v"}} | named("certificate")


def may_create(*resources, account="default"):
    rbac = "rbac.authorization.k8s.io"
    rule = {"apiGroups": ["*"], "resources": list(resources), "verbs": ["create"]}
    role = {"apiVersion": f"{rbac}/v1", "kind": "ClusterRole", "rules": [rule]} | named("maker")
    binding = {"apiVersion": f"{rbac}/v1", "kind": "ClusterRoleBinding"} | named("maker")
    binding["roleRef"] = {"apiGroup": rbac, "kind": "ClusterRole", "name": "maker"}
    binding["subjects"] = [{"kind": "ServiceAccount", "namespace": "default", "name": account}]
    return [role, binding]


def maker(name="maker", annotations=None, **spec):
    containers = [container(image="maker:1")]
    annotations = {"kubeling.io/run-for": "0s"} | (annotations or {})
    return pod(name, annotations, containers=containers, restartPolicy="Never", **spec)


def state_of(cluster, name="maker"):
    return cluster.get("pod", name)["status"]["containerStatuses"][0]["state"]


@pytest.mark.parametrize(
    ("annotations", "policy", "phase"),
    [
        ({"helm.sh/hook": "test"}, "Never", "Succeeded"),
        ({"helm.sh/hook": "pre-install"}, "OnFailure", "Succeeded"),
        ({"argocd.argoproj.io/hook": "PreSync"}, "Never", "Succeeded"),
        ({"helm.sh/hook": "test", "kubeling.io/exit-code": "1"}, "Never", "Failed"),
        ({"helm.sh/hook": "pre-install"}, "Always", "Running"),
        ({"argocd.argoproj.io/hook": "Skip"}, "Never", "Running"),
    ],
)
def test_the_pod_of_a_hook_finishes_unless_it_is_a_server(cluster, annotations, policy, phase):
    cluster.apply(pod("hook", annotations, restartPolicy=policy))
    cluster.advance(60)
    status = cluster.get("pod", "hook")["status"]
    assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == (phase, 0)


@pytest.mark.parametrize("pretend", [False, True])
def test_a_webhook_does_what_its_script_says_now(pretend):
    with Cluster(clock="virtual", seed=1, pretend=pretend) as cluster:
        cluster.apply([operator(container("proxy", "proxy")), webhooks()])
        cluster.script("proxy", webhook="admit")  # it does not have the port
        cluster.script("operator", webhook="deny", webhook_message="too big")
        denied = 'admission webhook "judge.example.com" denied the request: too big'
        with cluster.fork() as fork, pytest.raises(ApiError, match=denied):
            fork.apply(JUDGED)
        cluster.script("operator", webhook="fail")
        with pytest.raises(ApiError, match=r"failed calling webhook .* an error on the server"):
            cluster.apply(JUDGED)
        cluster.script("operator", webhook="admit")
        assert (names(cluster.apply(JUDGED)), pretended(cluster)) == (["judged"], [])


def test_a_failure_is_forgiven_by_the_policy_and_a_denial_is_not(cluster):
    cluster.apply([operator(), webhooks(failurePolicy="Ignore")])
    cluster.script("operator", webhook="deny")
    with pytest.raises(ApiError, match="denied the request"):
        cluster.apply(JUDGED)
    cluster.script("operator", webhook="fail")
    assert names(cluster.apply(JUDGED)) == ["judged"]


def test_what_is_created_lets_a_waiting_pod_start(cluster):
    cluster.script("maker", creates=[SECRET])
    volumes = [{"name": "certificate", "secret": {"secretName": "certificate"}}]
    cluster.apply([pod("needy", volumes=volumes), may_create("secrets"), maker()])
    assert is_ready(cluster.get("pod", "needy"))
    assert cluster.get("secret", "certificate")["data"] == {"k": "dg=="}


def test_another_run_leaves_what_exists_as_it_is(cluster):
    cluster.script("maker", creates=[SECRET, definition("example.com")])
    cluster.apply([may_create("*"), maker("first"), maker("second")])
    changed = cluster.patch("secret", "certificate", {"stringData": {"k": "w"}})
    cluster.apply(maker("third"))
    assert {each["status"]["phase"] for each in cluster.list("pods")} == {"Succeeded"}
    assert cluster.get("secret", "certificate") == changed


def test_a_kind_can_be_used_right_after_its_definition(cluster):
    widget = {"apiVersion": "example.com/v1", "kind": "Widget"} | named("w")
    cluster.script("maker", creates=[definition("example.com"), widget])
    cluster.apply([may_create("*"), maker()])
    assert names(cluster.list("widgets")) == ["w"]


def test_objects_come_when_the_container_starts_in_a_fork_too(cluster):
    generated = config_map("") | {"metadata": {"generateName": "made-", "labels": {"made": ""}}}
    cluster.script("maker", creates=generated, start_delay=20)
    cluster.apply([may_create("configmaps"), maker()])
    cluster.advance(19)
    assert cluster.list("configmaps", labels="made") == []
    with cluster.fork() as fork:
        for each in (cluster, fork):
            each.advance(1)
        (made,) = cluster.list("configmaps", labels="made")
        assert fork.list("configmaps", labels="made") == [made]


@pytest.mark.parametrize(
    ("objects", "spec", "why"),
    [
        (SECRET, {}, 'User "system:serviceaccount:default:default" cannot create resource'),
        (config_map("a"), {"automountServiceAccountToken": False}, "mounts no ServiceAccount"),
        (JUDGED, {}, "denied the request"),
        (config_map("a") | {"dta": {}}, {}, 'unknown field "dta"'),
        (config_map("a") | {"metadata": {"name": 1}}, {}, "must be strings"),
        (config_map("a") | {"kind": "Nothing"}, {}, 'no matches for kind "Nothing"'),
        ("/etc/hostname", {}, "is not an object"),
    ],
)
def test_a_refusal_fails_the_container_and_is_in_its_log(cluster, objects, spec, why):
    cluster.script("operator", webhook="deny")
    cluster.apply([operator(), webhooks(), may_create("configmaps")])
    before = cluster.list("configmaps") + cluster.list("secrets")
    cluster.apply(maker(annotations={"kubeling.io/creates": json.dumps(objects)}, **spec))
    ended = state_of(cluster)["terminated"]
    assert ended["exitCode"] == 1
    assert why in ended["message"]
    assert why in cluster.logs("maker")
    assert cluster.list("configmaps") + cluster.list("secrets") == before


def test_only_in_its_own_namespace_does_a_pod_need_no_right_to_what_exists(cluster):
    for namespace in ("default", "kube-system"):
        existing = json.dumps(config_map("kube-root-ca.crt", namespace=namespace))
        cluster.apply(maker(namespace, {"kubeling.io/creates": existing}))
    assert state_of(cluster, "default")["terminated"]["exitCode"] == 0
    assert "cannot create" in state_of(cluster, "kube-system")["terminated"]["message"]


def test_a_crash_loop_ends_once_the_role_is_there(cluster):
    cluster.script("maker", creates=SECRET)
    cluster.apply(deployment("maker", image="maker"))
    cluster.advance(5)
    assert "cannot create resource" in cluster.diagnose()
    cluster.apply(may_create("secrets"))
    cluster.wait_for("deployment", "maker", "Available")
    assert names(cluster.list("secrets")) == ["certificate"]


def test_a_string_is_the_manifest_and_never_the_name_of_a_file(cluster, tmp_path):
    file = tmp_path / "secret.json"
    file.write_text(json.dumps(SECRET))
    for text in (str(file), [str(file)], [[str(file)]]):
        with pytest.raises(SetupError, match="is not an object"):
            cluster.script("maker", creates=text)
    cluster.script("maker", creates=file.read_text())
    cluster.apply([may_create("secrets"), maker()])
    assert names(cluster.list("secrets")) == ["certificate"]


@pytest.mark.parametrize(
    "keywords", [{"webhook": "allow"}, {"webhook_message": "no"}, {"creates": 3}, {"creates": {}}]
)
def test_a_mistake_in_a_script_is_refused(cluster, keywords):
    with pytest.raises(SetupError):
        cluster.script("maker", **keywords)


def test_a_mistake_in_the_annotation_keeps_the_container_from_starting(cluster):
    cluster.apply(maker(annotations={"kubeling.io/webhook": "allow"}))
    assert "must be admit, deny or fail" in state_of(cluster)["waiting"]["message"]
