import pytest
import yaml

from tests.support.objects import config_map, named
from tests.support.waiting import eventually

PROTOBUF = "application/vnd.kubernetes.protobuf"
YAML = {"Content-Type": "application/yaml"}
SAVED = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  day: 2024-01-02\n  k: é\n"


def as_form(kind):
    return {"Accept": f"application/json;as={kind};v=v1;g=meta.k8s.io"}


@pytest.fixture
def maps(api, core):
    api.post(f"{core}/configmaps", config_map("a", {"k": "v"})).ok()
    return f"{core}/configmaps"


def test_metadata_alone(api, maps):
    expected = {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1"}
    expected["metadata"] = api.get(f"{maps}/a").ok()["metadata"]
    one, only_a = as_form("PartialObjectMetadata"), {"fieldSelector": "metadata.name=a"}
    assert api.get(f"{maps}/a", headers=one).ok() == expected
    assert api.items(maps, headers=as_form("PartialObjectMetadataList"), **only_a) == [expected]
    with api.watch(maps, headers=one, **only_a) as events:
        assert next(events)["object"] == expected


@pytest.mark.parametrize(
    ("path", "accept"),
    [
        ("", as_form("PartialObjectMetadata")),
        ("/a", as_form("PartialObjectMetadataList")),
        ("/a", as_form("Absent")),
        ("/a", {"Accept": "text/html"}),
        ("?watch=1", {"Accept": "application/yaml"}),
    ],
)
def test_a_form_that_does_not_fit_is_not_acceptable(api, maps, path, accept):
    assert api.get(maps + path, headers=accept).code == 406


def test_a_review_has_no_table(api):
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    review = {"spec": {"nonResourceAttributes": {"path": "/", "verb": "get"}}}
    assert api.post(path, review, headers=as_form("Table")).code == 406


def test_a_watched_table_gives_its_columns_once(api, maps):
    with api.watch(maps, headers=as_form("Table"), fieldSelector="metadata.name=a") as events:
        first = next(events)["object"]
        api.patch(f"{maps}/a", {"data": {"l": "w"}}).ok()
        second = next(events)["object"]
    assert [column["name"] for column in first["columnDefinitions"]] == ["Name", "Data", "Age"]
    assert (second["columnDefinitions"], second["rows"][0]["cells"][:2]) == (None, ["a", 2])


def test_people_get_indented_json(api, maps):
    assert api.get(f"{maps}/a", pretty="true").text.startswith('{\n  "')
    assert api.get(f"{maps}/a", headers={"User-Agent": "curl/8"}).text.startswith('{\n  "')


def test_large_objects_arrive_whole_in_every_form(api, core):
    path, data = f"{core}/configmaps", {name: {"k": name * 600_000} for name in "abc"}
    query = {"labelSelector": "large"}
    for name, each in data.items():
        api.post(path, config_map(name, each, labels={"large": ""})).ok()
    with api.watch(path, **query) as events:
        watched = [next(events)["object"] for _ in data]
    as_yaml = api.get(path, headers={"Accept": "application/yaml"}, **query).text
    listed = (api.items(path, **query), api.items(path, pretty="true", **query))
    for items in (*listed, yaml.load(as_yaml, yaml.CSafeLoader)["items"], watched):
        assert {each["metadata"]["name"]: each["data"] for each in items} == data


def test_a_refusal_comes_in_yaml_too(api, maps):
    reply = api.get(f"{maps}/absent", headers={"Accept": "application/yaml"})
    assert (reply.text[0], yaml.safe_load(reply.text)["reason"]) == ("a", "NotFound")


def test_a_client_that_prefers_protobuf_gets_json(kubeling_api):
    accept = {"Accept": f"{PROTOBUF}, application/json"}
    assert kubeling_api.get("/api/v1/namespaces", headers=accept).ok()["kind"] == "NamespaceList"


@pytest.mark.parametrize(
    "body",
    [
        SAVED.replace("\n", "\r\n").encode(),
        SAVED.encode("utf-8-sig"),
        SAVED.encode("utf-16"),
        f"# saved by hand\n---\n{SAVED}---\n".encode(),
    ],
    ids=["crlf", "byte-order mark", "utf-16", "comment and separators"],
)
def test_yaml_as_people_save_it(api, core, body):
    made = api.post(f"{core}/configmaps", body, headers=YAML).ok()
    assert made["data"] == {"day": "2024-01-02", "k": "é"}


@pytest.mark.parametrize(("written", "mode"), [("0644", 420), ("0o400", 256), ("1e2", 100)])
def test_numbers_in_yaml(api, core, written, mode):
    body = f"""
        metadata: {{name: a}}
        template:
          spec:
            containers: [{{name: c, image: i}}]
            volumes: [{{name: v, secret: {{secretName: s, defaultMode: {written}}}}}]
    """
    made = api.post(f"{core}/podtemplates", body.encode(), headers=YAML).ok()
    assert made["template"]["spec"]["volumes"][0]["secret"]["defaultMode"] == mode


def test_apply_needs_a_manager_and_force_needs_apply(api, maps):
    assert api.patch(f"{maps}/a", config_map("a"), "apply").fields == {"fieldManager"}
    assert api.patch(f"{maps}/a", {}, force="false").fields == {"force"}


def test_apply_takes_yaml_and_says_when_it_creates(api, core):
    def apply():
        return api.patch(f"{core}/configmaps/a", SAVED.encode(), "apply", fieldManager="me").code

    assert (apply(), apply()) == (201, 200)


def test_a_change_that_creates_takes_the_permission_to_create(api, namespace, maps):
    rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}"
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["patch", "update"]}
    api.post(f"{rbac}/roles", named("r") | {"rules": [rule]}).ok()
    grant = {
        "roleRef": {"kind": "Role", "name": "r"},
        "subjects": [{"kind": "User", "name": "ann"}],
    }
    api.post(f"{rbac}/rolebindings", named("r") | grant).ok()
    as_ann = {"Impersonate-User": "ann"}

    def apply(name):
        headers = as_ann | {"Content-Type": "application/apply-patch+yaml"}
        return api.request("PATCH", f"{maps}/{name}?fieldManager=ann", config_map(name), headers)

    eventually(lambda: apply("a").code == 200)
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/new"
    assert (apply("new").code, api.put(lease, named("new"), headers=as_ann).code) == (403, 403)


def test_only_a_dry_run_takes_a_new_object_that_has_a_version(api, core):
    saved = config_map("saved", resourceVersion="3")
    assert api.post(f"{core}/configmaps", saved, dryRun="All").code == 201
    assert api.post(f"{core}/configmaps", saved).code == 500


def test_a_deletion_with_another_kind_for_its_options_deletes_nothing(api, core):
    api.post(f"{core}/configmaps", config_map("a")).ok()
    assert api.delete(f"{core}/configmaps/a", {"apiVersion": "v1", "kind": "Pod"}).code >= 400
    assert api.get(f"{core}/configmaps/a").code == 200
