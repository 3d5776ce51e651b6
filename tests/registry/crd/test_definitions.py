from tests.support.custom import (
    DEFINITIONS,
    INTEGER,
    STRING,
    array,
    definition,
    ruled,
    struct,
    version,
)
from tests.support.objects import named
from tests.support.waiting import eventually

SPEC = "spec.validation.openAPIV3Schema.properties[spec]"
RULE = "x-kubernetes-validations[0]"


def attempt(api, body):
    return api.post(DEFINITIONS, body, dryRun="All")


def test_unsound_schemas_are_refused_where_they_go_wrong(api):
    for schema, path in [
        (STRING | {"pattern": "(?=a)"}, "pattern"),
        (STRING | {"$ref": "#/a"}, "$ref"),
        (STRING | {"anyOf": [STRING]}, "anyOf[0].type"),
        (array(STRING, uniqueItems=True), "uniqueItems"),
        (struct(a=STRING) | {"additionalProperties": False}, "additionalProperties"),
        (struct(a=STRING) | {"default": {"b": 1}}, "default"),
        (ruled(INTEGER, "self > 0") | {"default": 0}, "default"),
        (ruled(STRING, "self.absent"), f"{RULE}.rule"),
        (ruled(STRING, "true", optionalOldSelf=True), f"{RULE}.optionalOldSelf"),
        (array(ruled(INTEGER, "self == oldSelf"), maxItems=3), f"items.{RULE}.rule"),
        (ruled(array(STRING, maxItems=40), "self.all(s, s.contains('a'))"), f"{RULE}.rule"),
    ]:
        body = definition("trial.example.com", version(schema=struct(spec=schema)))
        assert attempt(api, body).fields == {f"{SPEC}.{path}"}


def test_a_selectable_field_must_be_a_declared_scalar(api):
    paths = [".spec.name", ".spec.absent", ".spec", ".spec['name']", ".spec.name"]
    selectable = [{"jsonPath": path} for path in paths]
    declared = version(schema=struct(spec=struct(name=STRING)), selectableFields=selectable)
    reply = attempt(api, definition("trial.example.com", declared))
    assert reply.fields == {f"spec.selectableFields[{index}].jsonPath" for index in (1, 2, 3, 4)}


def test_kubernetes_own_groups_need_approval(api):
    body, key = definition("trial.k8s.io"), "api-approved.kubernetes.io"
    assert attempt(api, body).fields == {f"metadata.annotations[{key}]"}
    for text, code in (("yes", 422), ("unapproved, a trial", 201), ("https://example.com/1", 201)):
        body["metadata"]["annotations"] = {key: text}
        assert attempt(api, body).code == code


def test_a_name_in_use_is_granted_once_it_is_free(api, widgets):
    widgets.define()
    api.post(DEFINITIONS, definition(widgets.group, plural="rivals")).ok()
    waiting = {"NamesAccepted": "ListKindConflict", "Established": "NotAccepted"}
    eventually(lambda: widgets.conditions("rivals") == waiting)
    rivals = f"/apis/{widgets.group}/v1/rivals"
    assert api.get(rivals).code == 404
    api.delete(widgets.definition_path).ok()
    eventually(lambda: api.get(rivals).code == 200)
    api.delete(f"{DEFINITIONS}/rivals.{widgets.group}").ok()


def test_a_definition_outlasts_its_instances(api, widgets):
    widgets.define()
    widgets.create("free").ok()
    held = widgets.create(metadata={"finalizers": ["example.com/hold"]}).ok()
    with api.watch(widgets.path, resourceVersion=held["metadata"]["resourceVersion"]) as events:
        api.delete(widgets.definition_path).ok()
        eventually(lambda: "deletionTimestamp" in widgets.get().ok()["metadata"])
        eventually(lambda: widgets.attempt({}).code == 403)
        assert widgets.conditions()["Terminating"] == "InstanceDeletionInProgress"
        widgets.patch({"metadata": {"finalizers": None}}).ok()
        gone = [e["object"]["metadata"]["name"] for e in events if e["type"] == "DELETED"]
    assert gone == ["free", "one"]
    eventually(lambda: api.get(widgets.definition_path).code == 404)
    eventually(lambda: api.get(widgets.path).code == 404)


def test_custom_objects_are_served_again_after_a_crash(service):
    service.up("--runtime=simulated")
    service.apply(definition("example.com"))
    service.kubectl("wait", "--for=condition=Established", "crd/widgets.example.com")
    service.apply({"apiVersion": "example.com/v1", "kind": "Widget", "size": 3} | named("one"))
    service.end()
    service.up()
    assert service.get("widgets", "one")["size"] == 3
