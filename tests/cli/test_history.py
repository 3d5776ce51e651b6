import contextlib
import re

from click.testing import CliRunner

from kubeling.cli.main import main
from tests.support.api import Api
from tests.support.objects import config_map, deployment, named
from tests.support.programs import kubectl_for


def history(cluster, *arguments):
    result = CliRunner().invoke(main, ["history", f"--kubeconfig={cluster.kubeconfig}", *arguments])
    return re.sub(r" \(revision \d+\)", "", result.output)


def test_it_says_who_changed_which_field_and_when(cluster):
    kubectl = kubectl_for(cluster.kubeconfig)
    cluster.apply(deployment("web") | named("web", labels={"example.com/tier": "front"}))
    cluster.advance(minutes=5)
    kubectl("scale", "deployment/web", "--replicas=3")
    kubectl("label", "deployment/web", "example.com/tier-")
    cluster.apply(deployment("web", replicas=3, image="app:2"))
    cluster.advance(minutes=1)
    cluster.delete("deployment", "web")
    told = history(cluster, "deploy/web")
    assert told.startswith("2030-01-01T00:00:00Z created by kubeling\n")
    assert told.endswith("2030-01-01T00:06:00Z deleted by kubeling\n")
    assert "00:05:00Z changed by kubernetes-admin with kubectl\n  ~ spec.replicas: 1 -> 3\n" in told
    assert 'with kubectl-label\n  - metadata.labels["example.com/tier"]: "front"\n' in told
    assert '~ spec.template.spec.containers[name="main"].image: "app:1" -> "app:2"' in told
    controller = "system:serviceaccount:kube-system:deployment-controller"
    assert f"changed by {controller} with kube-controller-manager\n" in told


def test_a_long_value_is_shown_by_its_changed_lines(cluster):
    lines = [f"line {number}\n" for number in range(20)]
    for text in ("".join(lines), "".join(lines).replace("line 9", "\x1b[2J")):
        cluster.apply(config_map("c", {"file": text}), namespace="kube-public")
    assert history(cluster, "-n", "kube-public", "configmap/c").splitlines()[2:] == [
        "  ~ data.file:",
        *(
            "     line 7",
            "     line 8",
            "    -line 9",
            r"    +\x1b[2J",
            "     line 10",
            "     line 11",
        ),
    ]


def test_the_values_of_a_secret_are_hidden_wherever_they_are(cluster):
    kubectl = kubectl_for(cluster.kubeconfig)
    for data in (
        "{same: YWJj}",
        "{same: YWJj, key: c2VjcmV0}",
        "{same: YWJj, key: b3RoZXI=}",
        "{}",
    ):
        text = f"{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, data: {data}}}"
        kubectl("apply", "--filename=-", stdin=f"---\n{text}")
    told = history(cluster, "secret/s")
    assert re.findall(r"(.) data\.(\w+): \(hidden\)", told) == [
        ("+", "key"), ("~", "key"), ("-", "key"), ("-", "same"),
    ]  # fmt: skip
    assert not re.search("YWJj|c2VjcmV0|b3RoZXI", told)


def test_what_cannot_be_told_is_said(cluster):
    cluster.apply(config_map("old"))
    cluster.expire_watches()
    assert "not retained" in history(cluster, "cm/old")
    assert 'Error: configmaps "none" not found' in history(cluster, "cm/none")
    assert "unicorns" in history(cluster, "unicorns/u")
    assert "KIND/NAME" in history(cluster, "pods")


def test_it_shows_nobody_an_object_that_they_may_not_watch(cluster):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1"}
    role = rbac | named("paths") | {"kind": "ClusterRole"}
    role["rules"] = [{"nonResourceURLs": ["*"], "verbs": ["get"]}]
    binding = rbac | named("paths") | {"kind": "ClusterRoleBinding"}
    binding["roleRef"] = {"kind": "ClusterRole", "name": "paths"}
    cluster.apply(
        [role, binding | {"subjects": [{"kind": "User", "name": "ann"}]}, config_map("c")]
    )
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        query = {"resource": "cm", "namespace": "default", "name": "c"}
        refused = api.get("/kubeling/history", headers={"Impersonate-User": "ann"}, **query)
    assert refused.code == 403
    assert 'cannot watch resource "configmaps"' in refused.body["message"]


def test_it_finds_the_cluster_of_a_state_directory(service):
    service.up("--runtime=simulated")
    assert "by system:node:node-1 with kubelet" in service.kubeling("history", "node/node-1").stdout


def test_it_follows_kubeconfig_unless_a_state_directory_is_named(cluster, tmp_path):
    cluster.apply(config_map("c"))
    runner = CliRunner(env={"KUBECONFIG": str(cluster.kubeconfig), "KUBELING_STATE_DIR": None})
    assert "created by kubeling" in runner.invoke(main, ["history", "cm/c"]).output
    elsewhere = runner.invoke(main, ["history", f"--state-dir={tmp_path}", "cm/c"])
    assert "no cluster is running" in elsewhere.output
