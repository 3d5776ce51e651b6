import json

import pytest

from tests.support.custom import DEFINITIONS, definition, struct, version
from tests.support.descriptions import needs_texts
from tests.support.objects import config_map, names
from tests.support.programs import program, run
from tests.support.waiting import eventually

SPEC = {
    "type": "object",
    "description": "What the widget should be.",
    "required": ["size", "note"],
    "properties": {
        "size": {"type": "integer", "minimum": -1, "maximum": 9, "default": 3},
        "note": {"type": "string", "nullable": True},
        "port": {"x-kubernetes-int-or-string": True},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        "tags": {"type": "object", "additionalProperties": {"type": "string", "enum": ["a"]}},
    },
}


@pytest.fixture
def group(api, unique):
    group = f"{unique}.example.com"
    api.post(DEFINITIONS, definition(group, version(schema=struct(spec=SPEC)))).ok()
    eventually(lambda: f"apis/{group}/v1" in api.get("/openapi/v3").ok()["paths"])
    yield group
    api.delete(f"{DEFINITIONS}/widgets.{group}")


def test_a_document_is_fetched_only_when_its_hash_changes(api):
    url = api.get("/openapi/v3").ok()["paths"]["apis/apps/v1"]["serverRelativeURL"]
    reply = api.get(url)
    assert reply.headers["Cache-Control"] == "public, immutable"
    assert api.get(url, headers={"If-None-Match": reply.headers["Etag"]}).code == 304
    assert api.get(url[:-1]).data == reply.data  # by way of a redirect


def test_the_schema_has_what_a_client_needs_to_merge_lists(api):
    schemas = api.get("/openapi/v3/api/v1").ok()["components"]["schemas"]
    ports = schemas["io.k8s.api.core.v1.Container"]["properties"]["ports"]
    assert ports["x-kubernetes-list-map-keys"] == ["containerPort", "protocol"]
    assert schemas["io.k8s.api.core.v1.ContainerPort"]["properties"]["protocol"]["default"] == "TCP"


def test_every_reference_in_v2_leads_somewhere(api):
    reply = api.get("/openapi/v2")
    referred = {text.partition('"')[0] for text in reply.text.split('"#/definitions/')[1:]}
    assert "io.k8s.api.core.v1.PodList" in referred
    assert referred <= reply.ok()["definitions"].keys()


def test_v2_leaves_out_what_it_cannot_say_of_a_custom_resource(api, group):
    name = ".".join([*reversed(group.split(".")), "v1", "Widget"])
    widget = eventually(lambda: api.get("/openapi/v2").ok()["definitions"].get(name))
    assert widget["properties"]["spec"] == SPEC | {
        "required": ["size"],
        "properties": SPEC["properties"]
        | {
            "size": {"type": "integer", "minimum": -1, "maximum": 9},
            "note": {},
            "free": {"x-kubernetes-preserve-unknown-fields": True},
        },
    }


@pytest.mark.parametrize("output", ["plaintext", "plaintext-openapiv2"])
@needs_texts
def test_kubectl_explains_built_in_and_custom_kinds(kubectl, group, output):
    def explain(*what):
        return kubectl("explain", *what, f"--output={output}", check=False).stdout

    assert "containerPort\t<integer> -required-" in explain("pods.spec.containers.ports")
    eventually(lambda: SPEC["description"] in explain("widgets.spec", f"--api-version={group}/v1"))
    assert "CreationTimestamp is a" in explain("widgets.metadata", f"--api-version={group}/v1")


def test_kubectl_applies_a_list(api, core, kubectl):
    items = [config_map(name, labels={"listed": "yes"}) for name in "ab"]
    listed = {"apiVersion": "v1", "kind": "List", "items": items}
    kubectl("apply", "-f", "-", stdin=json.dumps(listed))
    assert names(api.items(f"{core}/configmaps", labelSelector="listed")) == ["a", "b"]


def test_helm_validates_and_installs_a_chart(api, core, namespace, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: demo, version: 1.0.0}")
    (tmp_path / "templates/map.yaml").write_text(json.dumps(config_map("made", {"k": "v"})))
    where = (f"--kubeconfig={api.kubeconfig}", f"--namespace={namespace}")
    run(program("helm"), "install", "demo", tmp_path, *where)
    assert api.get(f"{core}/configmaps/made").ok()["data"] == {"k": "v"}


@pytest.mark.parametrize(
    ("type_name", "field", "text"),
    [
        (
            "api.core.v1.ServiceAccountTokenProjection",
            None,
            "ServiceAccountTokenProjection represents a projected service account token volume. "
            "This projection can be used to insert a service account token",
        ),
        ("api.core.v1.ConfigMapVolumeSource", None, "into a volume.\n\nThe contents of the"),
        ("apimachinery.pkg.apis.meta.v1.ObjectMeta", "uid", "operations.\n\nPopulated by the"),
        ("apimachinery.pkg.apis.meta.v1.ListMeta", "continue", "continue may be set if"),
        ("api.core.v1.PodSpec", "hostPID", "Use the host's pid namespace."),
    ],
)
@needs_texts
def test_descriptions_have_the_lines_of_their_authors(api, type_name, field, text):
    schema = api.get("/openapi/v3/api/v1").ok()["components"]["schemas"][f"io.k8s.{type_name}"]
    assert text in (schema["properties"][field] if field else schema)["description"]
