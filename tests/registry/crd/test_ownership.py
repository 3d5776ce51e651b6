"""Applies to custom objects: nulls, several versions, and a schema that changes."""

import pytest

from tests.support.custom import (
    ANYTHING,
    INTEGER,
    STRING,
    Widgets,
    array,
    keyed,
    ruled,
    struct,
    version,
)
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

SET_OF_STRINGS = array(STRING) | {"x-kubernetes-list-type": "set"}
SCALE = {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}}


def apply(widgets, manager, spec, version="v1", **query):
    config = widgets.body(version=version, spec=spec)
    path = f"{widgets.at(version)}/one"
    return widgets.api.patch(path, config, "apply", fieldManager=manager, **query)


def owners(reply):
    return {e["manager"]: e["fieldsV1"]["f:spec"] for e in reply.ok()["metadata"]["managedFields"]}


def test_an_object_that_its_applier_empties_becomes_null(widgets):
    widgets.with_spec(ANYTHING)
    apply(widgets, "one", {"door": "shut", "timer": {"minutes": 5}}).ok()
    emptied = apply(widgets, "one", {"door": "shut", "timer": {}})
    assert emptied.ok()["spec"] == {"door": "shut", "timer": None}


def test_null_replaces_a_nullable_object(widgets):
    widgets.with_spec(struct(shelves=INTEGER, freezer=struct(drawers=INTEGER) | {"nullable": True}))
    apply(widgets, "one", {"shelves": 3, "freezer": {"drawers": 2}}).ok()
    spec = {"shelves": 3, "freezer": None}
    assert apply(widgets, "one", spec).ok()["spec"] == spec


def test_a_null_that_a_creation_drops_is_refused_in_an_apply(widgets):
    stock = {"type": "object", "additionalProperties": INTEGER}
    widgets.with_spec(struct(colour=STRING, stock=stock, size=INTEGER | {"default": 1}))
    spec = {"colour": None, "stock": {"rice": None}, "size": None}
    assert widgets.attempt(spec).ok()["spec"] == {"stock": {}, "size": 1}
    refusal = apply(widgets, "one", spec)
    assert (refusal.code, refusal.fields) == (422, {"spec.colour", "spec.stock.rice"})


def test_the_owner_of_an_item_owns_the_list_once_that_is_atomic(widgets):
    widgets.with_spec(struct(spices=SET_OF_STRINGS))
    apply(widgets, "one", {"spices": ["mace"]}).ok()
    widgets.redefine(version(schema=struct(spec=struct(spices=array(STRING))))).ok()
    eventually(
        lambda: apply(widgets, "two", {"spices": ["dill"]}, dryRun="All").fields == {".spec.spices"}
    )
    assert owners(apply(widgets, "two", {"spices": ["mace"]})) == {
        "one": {"f:spices": {}},
        "two": {"f:spices": {}},
    }


@pytest.fixture
def renaming(widgets):
    """`spec.colour` of v1 is `spec.color` in v2."""

    def renamed(obj, api_version):
        old, new = ("colour", "color") if api_version.endswith("v2") else ("color", "colour")
        spec = {new if name == old else name: value for name, value in obj.get("spec", {}).items()}
        return obj | {"apiVersion": api_version} | ({"spec": spec} if spec else {})

    def answer(request):
        objects = [renamed(obj, request["desiredAPIVersion"]) for obj in request["objects"]]
        return {"result": {"status": "Success"}, "convertedObjects": objects}

    with Webhook() as webhook:
        hook = {"conversionReviewVersions": ["v1"], "clientConfig": webhook.serve(answer)}
        widgets.define(
            version("v1", struct(spec=struct(colour=STRING, size=INTEGER))),
            version("v2", struct(spec=struct(color=STRING, size=INTEGER))),
            conversion={"strategy": "Webhook", "webhook": hook},
        )
        yield widgets


def test_a_renamed_field_has_one_owner_in_both_versions(renaming):
    apply(renaming, "one", {"colour": "red", "size": 1}).ok()
    assert apply(renaming, "two", {"color": "blue"}, "v2").fields == {".spec.colour"}
    patch = {"spec": {"color": "blue"}}
    patched = renaming.api.patch(f"{renaming.at('v2')}/one", patch, fieldManager="two")
    assert owners(patched) == {"one": {"f:size": {}}, "two": {"f:color": {}}}


def test_an_applier_that_moves_to_another_version_lets_go_of_its_fields(renaming):
    apply(renaming, "one", {"colour": "red", "size": 1}).ok()
    assert apply(renaming, "one", {"size": 1}, "v2").ok()["spec"] == {"size": 1}


def test_a_field_stays_while_it_is_owned_in_another_version(renaming):
    apply(renaming, "one", {"colour": "red", "size": 1}).ok()
    apply(renaming, "two", {"color": "red"}, "v2").ok()
    assert apply(renaming, "one", {"size": 1}).ok()["spec"] == {"colour": "red", "size": 1}


def test_the_managers_of_a_removed_version_are_forgotten(kubeling_api, unique):
    """Not on Kubernetes, which from then on answers 500 to every apply."""
    widgets = Widgets(kubeling_api, f"{unique}.example.com")
    widgets.define(version("v1"), version("v2"))
    apply(widgets, "kept", {"size": 1}).ok()
    apply(widgets, "former", {"colour": "red"}, "v2").ok()
    widgets.redefine(version("v1")).ok()
    eventually(lambda: kubeling_api.get(widgets.at("v2")).code == 404)
    assert set(owners(apply(widgets, "new", {"colour": "blue"}))) == {"kept", "new"}
    kubeling_api.delete(widgets.definition_path).ok()


def test_absent_replicas_are_not_taken_for_zero(widgets):
    widgets.with_spec(struct(replicas=INTEGER), subresources=SCALE)
    widgets.create(spec={}).ok()
    assert widgets.get("one/scale").code == 500
    assert widgets.patch({}, "/scale").code == 400
    assert widgets.patch({"spec": {"replicas": 2}}, "/scale").ok()["spec"] == {"replicas": 2}


def test_a_number_in_another_spelling_raises_the_generation(widgets):
    widgets.with_spec(ANYTHING)
    widgets.create(spec={"ratio": 1}).ok()
    assert apply(widgets, "one", {"ratio": 1.0}).ok()["metadata"]["generation"] == 1
    assert widgets.patch({"spec": {"ratio": 1.0}}).ok()["metadata"]["generation"] == 2


def test_a_status_that_its_applier_empties_is_refused(widgets):
    widgets.with_spec(ANYTHING, subresources={"status": {}})
    widgets.create().ok()
    path = f"{widgets.path}/one/status"
    widgets.api.patch(path, widgets.body(status={"a": 1}), "apply", fieldManager="one").ok()
    refusal = widgets.api.patch(path, widgets.body(status={}), "apply", fieldManager="one")
    assert (refusal.code, refusal.fields) == (422, {"status"})


def test_an_item_without_its_key_is_not_forgiven_as_unchanged(widgets):
    item = struct(name=STRING, size=INTEGER)
    widgets.with_spec(struct(parts=array(item)))
    widgets.create(spec={"parts": [{"size": 1}]}).ok()
    widgets.redefine(version(schema=struct(spec=struct(parts=keyed(item, "name"))))).ok()
    eventually(lambda: widgets.patch({}).fields == {"spec.parts[0].name"})


def test_an_apply_cannot_change_the_scale(widgets):
    widgets.with_spec(struct(replicas=INTEGER), subresources=SCALE)
    widgets.create(spec={"replicas": 1}).ok()

    def apply_scale(replicas, **query):
        scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {"replicas": replicas}}
        body = scale | {"metadata": {"name": "one"}}
        path = f"{widgets.path}/one/scale"
        return widgets.api.patch(path, body, "apply", fieldManager="a", **query).code

    assert (apply_scale(2), apply_scale(2, force="true"), apply_scale(1)) == (409, 500, 200)
    assert widgets.get().ok()["spec"] == {"replicas": 1}


def test_a_whole_float_is_an_integer_to_the_schema_but_not_to_the_scale_or_a_rule(widgets):
    numbers = array({"type": "number"}) | {"x-kubernetes-list-type": "set"}
    fields = {"plain": INTEGER | {"enum": [2]}, "judged": ruled(INTEGER, "self > 0")}
    subresources = SCALE | {"status": {}}
    spec = struct(replicas=INTEGER, large=INTEGER, numbers=numbers, **fields)
    widgets.with_spec(spec, subresources=subresources)
    assert '"plain":2}' in widgets.attempt({"plain": 2.0}).text.replace('"f:plain"', "")
    assert widgets.attempt({"numbers": [2, 2.0]}).code == 201
    assert "spec.large" in widgets.attempt({"large": 1e18}).fields
    assert widgets.attempt({"judged": 2.0}).fields == {"spec.judged"}
    assert widgets.attempt({"replicas": 2.0}).fields == {".spec.replicas"}
    widgets.create(spec={"replicas": 1}, status={"replicas": 1.0}).ok()
    assert widgets.patch({"spec": {"replicas": 1.0}}).fields == {".spec.replicas"}
    assert widgets.patch({"status": {"replicas": 1.0}}, "/status").fields == {".status.replicas"}
    assert apply(widgets, "a", {"replicas": 2.0}, force="true").code == 200


def test_a_whole_float_repeats_an_integer_only_within_a_compound_identity(widgets):
    point = struct(x=INTEGER, y=INTEGER) | {"required": ["x", "y"]}
    by_both = keyed(point, "x") | {"items": point, "x-kubernetes-list-map-keys": ["x", "y"]}
    points = array(point | {"x-kubernetes-map-type": "atomic"}) | {"x-kubernetes-list-type": "set"}
    widgets.with_spec(struct(one=keyed(point, "x"), two=by_both, points=points))
    twins = [{"x": 1, "y": 1}, {"x": 1.0, "y": 1}]
    reply = widgets.attempt(dict.fromkeys(("one", "two", "points"), twins))
    assert reply.fields == {"spec.two[1]", "spec.points[1]"}
