import json

import pytest
import yaml

from kubeling import BadRequest, Cluster, Invalid, NotFound
from tests.support.objects import config_map, deployment, named, names, pod

TWO = [config_map("a", {"k": "\N{SNOWMAN} \N{ROCKET}"}), config_map("b")]
AS_YAML = yaml.safe_dump_all(TWO)
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": TWO}
UNTYPED = [{"metadata": each["metadata"], "data": each["data"]} for each in TWO]
SAVED = {
    "empty documents": f"---\n# none\n---\n{AS_YAML}---\n...\n".encode(),
    "Windows": AS_YAML.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": AS_YAML.encode("utf-16"),
    "a List": yaml.safe_dump(AS_LIST).encode(),
    "JSON with tabs": json.dumps(AS_LIST, indent="\t").encode("utf-8-sig"),
    "a JSON array": json.dumps(TWO).encode(),
    "the API's list": json.dumps(AS_LIST | {"kind": "ConfigMapList", "items": UNTYPED}).encode(),
    "JSON lines": "".join(f"{json.dumps(each)}\n" for each in TWO).encode(),
    "jq's output": "\r\n".join(json.dumps(each, indent=2) for each in TWO).encode("utf-16"),
    "joined JSON files": b"".join(json.dumps(each).encode("utf-8-sig") for each in TWO),
    "JSON, then YAML": f"{json.dumps(TWO[0])}\n---\n{yaml.safe_dump(TWO[1])}".encode(),
    "joined YAML files": b"---\n".join(yaml.safe_dump(each).encode("utf-8-sig") for each in TWO),
    "joined YAML files that start with ---": b"".join(
        yaml.safe_dump(each, explicit_start=True).encode("utf-8-sig") for each in TWO
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_is_read_as_it_was_saved(cluster, tmp_path, form):
    (tmp_path / "objects.yaml").write_bytes(SAVED[form])
    applied = cluster.apply(str(tmp_path / "objects.yaml"))
    assert (names(applied), applied[0]["data"]) == (["a", "b"], TWO[0]["data"])
    with (tmp_path / "objects.yaml").open("rb") as file:
        assert cluster.apply(file) == applied


def test_a_mark_within_a_value_is_the_users_text(cluster):
    text = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  k: |\n    \ufeffa,b\n"
    assert cluster.apply(text)[0]["data"] == {"k": "\ufeffa,b\n"}


def test_files_that_were_joined_without_a_separator_lose_no_object(cluster):
    with pytest.raises(BadRequest, match=r'line \d+: key "kind" already set.*line of ---'):
        cluster.apply("".join(map(yaml.safe_dump, TWO)))


def test_a_configuration_may_be_joined_files_too():
    nodes = {"apiVersion": "kubeling.io/v1", "kind": "SimulatedNodes", "groups": [{"count": 2}]}
    kubelet = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    joined = json.dumps(nodes) + json.dumps(kubelet | {"maxPods": 7})
    with Cluster(config=joined) as cluster:
        assert [node["status"]["capacity"]["pods"] for node in cluster.list("nodes")] == ["7", "7"]


def test_documents_are_taken_as_pyyaml_loads_them(cluster):
    assert names(cluster.apply(yaml.safe_load_all(SAVED["empty documents"]))) == ["a", "b"]


def test_objects_may_come_before_what_they_need(cluster):
    shop = {"namespace": "shop"}
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object"}}
    spec = {"group": "example.com", "scope": "Namespaced", "versions": [version]}
    spec["names"] = {"kind": "Thing", "plural": "things"}
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    manifest = [
        pod("plain") | named("plain", **shop),
        pod("p", serviceAccountName="own", priorityClassName="high") | named("p", **shop),
        {"apiVersion": "example.com/v1", "kind": "Thing"} | named("t", **shop),
        {"apiVersion": "v1", "kind": "ServiceAccount"} | named("own", **shop),
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 9} | named("high"),
        definition | {"spec": spec} | named("things.example.com"),
        {"apiVersion": "v1", "kind": "Namespace"} | named("shop"),
    ]
    assert names(cluster.apply(manifest)) == names(manifest)


def test_what_one_cluster_gives_another_takes(cluster):
    cluster.apply(deployment("web"))
    saved = cluster.wait_for("deployment", "web", "Available")
    with Cluster(clock="virtual") as other:
        other.apply(saved)
        assert other.wait_for("deployment", "web", "Available")["spec"] == saved["spec"]


@pytest.mark.parametrize(
    ("second", "error", "words"),
    [
        (yaml.safe_dump(deployment("w", replicas=-1)), Invalid, r"spec\.replicas"),
        (yaml.safe_dump(deployment("w", replicas="two")), BadRequest, r"spec\.replicas"),
        (yaml.safe_dump(deployment("w", replica=2)), BadRequest, r'unknown field "spec\.replica"'),
        ("apiVersion: v9\nkind: Pod\n", NotFound, 'kind "Pod" in version "v9"'),
        ("apiVersion: v1\nkind: Pod\nmetadata: web\n", BadRequest, "metadata"),
        ("kind: Pod\n", BadRequest, "apiVersion"),
        ("kind:\xa0Pod\n", BadRequest, r"it is the text 'kind:\\xa0Pod'"),
        ("a: b\n\tc: d\n", BadRequest, r"line \d+"),
    ],
)
def test_a_failure_names_the_file_the_document_and_the_field(
    cluster, tmp_path, second, error, words
):
    (tmp_path / "web.yaml").write_text(f"{yaml.safe_dump(TWO[1])}---\n{second}")
    with pytest.raises(error, match=rf"web\.yaml, document 2.*{words}") as caught:
        cluster.apply(tmp_path)
    assert caught.value.status["kind"] == "Status"


def test_nothing_to_read_is_an_error(cluster, tmp_path):
    with pytest.raises(BadRequest, match="holds no"):
        cluster.apply(tmp_path)
    (tmp_path / "failed-export.yaml").touch()
    with pytest.raises(BadRequest, match=r"no objects to apply in .*failed-export\.yaml"):
        cluster.apply(tmp_path / "failed-export.yaml")
    with pytest.raises(FileNotFoundError):
        cluster.apply(tmp_path / "missing.yaml")
    with pytest.raises(BadRequest, match="not plain data"):
        cluster.apply(config_map("a", {"k": object()}))
