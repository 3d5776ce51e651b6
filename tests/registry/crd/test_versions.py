import base64

import pytest

from tests.support.custom import DEFINITIONS, STRING, definition, struct, version
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

OLD = version("v1", struct(address=STRING))
NEW = version("v2", struct(host=STRING, port=STRING), selectableFields=[{"jsonPath": ".host"}])


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


def conversion(client_config):
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client_config}
    return {"strategy": "Webhook", "webhook": webhook}


def converting(change):
    def answer(request):
        wanted = {"apiVersion": request["desiredAPIVersion"]}
        objects = [change(obj) | wanted for obj in request["objects"]]
        return {"result": {"status": "Success"}, "convertedObjects": objects}

    return answer


def split_or_join(obj):
    if "address" in obj:
        return obj | dict(zip(("host", "port"), obj["address"].split(":"), strict=True))
    return obj | {"address": f"{obj.get('host')}:{obj.get('port')}"}


def test_without_a_webhook_versions_differ_in_name_alone(api, widgets):
    widgets.define(version("v1"), version("v1beta1", deprecated=True), version("v3", served=False))
    reply = widgets.create(version="v1beta1", spec={"a": 1})
    group = widgets.group
    assert reply.warnings == [f"{group}/v1beta1 Widget is deprecated; use {group}/v1 Widget"]
    shown = widgets.get().ok()
    assert (shown["apiVersion"], shown["spec"]) == (f"{group}/v1", {"a": 1})
    assert api.get(widgets.at("v3")).code == 404


def test_a_webhook_converts_writes_reads_and_selections(api, widgets, webhook):
    widgets.define(OLD, NEW, conversion=conversion(webhook.serve(converting(split_or_join))))
    widgets.create("a", "v2", host="east", port="80").ok()
    widgets.create("b", address="west:81").ok()
    stored = widgets.get("a").ok()
    assert (stored["address"], "host" in stored) == ("east:80", False)
    [found] = eventually(lambda: api.items(widgets.at("v2"), fieldSelector="host=west"))
    assert (found["port"], "address" in found) == ("81", False)


def test_a_webhook_may_change_labels_but_no_other_metadata(widgets, webhook):
    def meddle(obj):
        return obj | {"metadata": obj["metadata"] | {"labels": {"a": "b"}, "finalizers": ["x/y"]}}

    widgets.define(OLD, NEW, conversion=conversion(webhook.serve(converting(meddle))))
    widgets.create().ok()
    metadata = widgets.get(version="v2").ok()["metadata"]
    assert (metadata["labels"], "finalizers" in metadata) == ({"a": "b"}, False)


@pytest.mark.parametrize(
    "answer",
    [
        lambda _: {"result": {"status": "Failure", "message": "no way"}},
        lambda _: {"result": {"status": "Success"}, "convertedObjects": []},
        lambda _: (200, b"[]"),
        converting(lambda obj: obj | {"metadata": {"name": "another"}}),
    ],
    ids=["refusal", "too few", "nonsense", "renamed"],
)
def test_a_failed_conversion_stores_nothing(widgets, webhook, answer):
    widgets.define(OLD, NEW, conversion=conversion(webhook.serve(answer)))
    reply = widgets.create(version="v2")
    assert (reply.code, "conversion webhook" in reply.text) == (500, True)
    assert widgets.get().code == 404


def test_a_placeholder_for_the_bundle_delays_establishment(api, widgets, webhook):
    real = webhook.serve(converting(split_or_join))
    placeholder = real | {"caBundle": base64.b64encode(b"\n").decode()}
    api.post(DEFINITIONS, definition(widgets.group, conversion=conversion(placeholder))).ok()
    eventually(lambda: widgets.conditions().get("Established") == "InvalidCABundle")
    api.patch(widgets.definition_path, {"spec": {"conversion": conversion(real)}}).ok()
    eventually(lambda: widgets.conditions()["Established"] == "InitialNamesAccepted")
    reply = api.patch(widgets.definition_path, {"spec": {"conversion": conversion(placeholder)}})
    assert reply.fields == {"spec.conversion.webhookClientConfig.caBundle"}


def test_a_version_can_go_once_its_objects_are_migrated(api, widgets):
    widgets.define(version("v1"), version("v2"))
    before = widgets.create(spec={"a": 1}).ok()["metadata"]["resourceVersion"]
    stored = version("v2", storage=True)
    changed = widgets.redefine(version("v1", storage=False), stored).ok()
    assert changed["status"]["storedVersions"] == ["v1", "v2"]
    assert widgets.redefine(stored).fields == {"status.storedVersions[0]"}
    eventually(lambda: widgets.patch({}).ok()["metadata"]["resourceVersion"] != before)
    api.patch(f"{widgets.definition_path}/status", {"status": {"storedVersions": ["v2"]}}).ok()
    widgets.redefine(stored).ok()
    eventually(lambda: api.get(widgets.path).code == 404)
    assert widgets.get(version="v2").ok()["spec"] == {"a": 1}
