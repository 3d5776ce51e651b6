import pytest

from tests.support.custom import ANYTHING, INTEGER, STRING, array, keyed, ruled, struct, version
from tests.support.waiting import eventually

TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
SCALE = {
    "specReplicasPath": ".spec.size",
    "statusReplicasPath": ".status.size",
    "labelSelectorPath": ".status.selector",
}


def test_unknown_fields_are_pruned_and_named(widgets):
    widgets.with_spec(struct(open=ANYTHING, parts=array(struct(size=INTEGER))))
    spec = {"open": {"any": [1]}, "parts": [{"size": 1, "colour": "red"}], "stray": 1}
    reply = widgets.attempt(spec)
    assert reply.ok()["spec"] == {"open": {"any": [1]}, "parts": [{"size": 1}]}
    assert reply.warnings == ['unknown field "spec.parts[0].colour"', 'unknown field "spec.stray"']
    assert widgets.attempt(spec, fieldValidation="Strict").code == 400


def test_a_null_is_kept_dropped_or_defaulted_as_the_schema_says(widgets):
    kept, filled = STRING | {"nullable": True, "default": "x"}, STRING | {"default": "y"}
    nested = struct(size=INTEGER | {"default": 3}) | {"default": {}}
    widgets.with_spec(struct(kept=kept, dropped=STRING, filled=filled, nested=nested))
    spec = widgets.attempt(dict.fromkeys(("kept", "dropped", "filled"))).ok()["spec"]
    assert spec == {"kept": None, "filled": "y", "nested": {"size": 3}}


def test_stored_objects_follow_a_new_schema(widgets):
    widgets.with_spec(struct(old=STRING))
    widgets.create(spec={"old": "a"}).ok()
    widgets.redefine(version(schema=struct(spec=struct(new=STRING | {"default": "b"})))).ok()
    eventually(lambda: widgets.get().ok()["spec"] == {"new": "b"})


def test_formats_are_checked(widgets):
    good_and_bad = {
        "byte": ("YQ==", "YQ"),
        "cidr": ("10.0.0.0/8", "10.0.0.0/33"),
        "creditcard": ("4111 1111 1111 1111", "4111 1111 1111 1112"),
        "date": ("2020-02-29", "2021-02-29"),
        "date-time": ("2020-01-01T00:00:00.5+01:00", "2020-01-01T00:00:00"),
        "duration": ("3 weeks", "1x"),
        "email": ("Ops <ops@example.com>", "ops"),
        "hostname": ("a.example.com", "a_b.example.com"),
        "ipv4": ("10.0.0.1", "::1"),
        "ipv6": ("::1", "10.0.0.1"),
        "isbn": ("978-0321751041", "978-0321751042"),
        "mac": ("aabb.ccdd.eeff", "aa-bb:cc:dd:ee:ff"),
        "uri": ("https://example.com/a", "example.com"),
        "uuid4": ("123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"),
    }
    widgets.with_spec(struct(**{name: STRING | {"format": name} for name in good_and_bad}))
    good, bad = ({name: pair[side] for name, pair in good_and_bad.items()} for side in (0, 1))
    assert widgets.attempt(good).ok()["spec"] == good
    assert widgets.attempt(bad).fields == {f"spec.{name}" for name in bad}


def test_rules_word_and_place_their_refusals(widgets):
    bounds = ruled(
        struct(low=INTEGER, high=INTEGER, unit=STRING | {"maxLength": 5}),
        "self.low <= self.high",
        messageExpression="'too many ' + self.unit",
        message="out of order",
        fieldPath=".low",
        reason="FieldValueForbidden",
    )
    widgets.with_spec(bounds)
    refusal = widgets.attempt({"low": 2, "high": 1, "unit": "cores"}).body
    assert refusal["message"].endswith("spec.low: Forbidden: too many cores")
    assert widgets.attempt({"low": 2, "high": 1}).body["message"].endswith("out of order")
    assert "no such key: high" in widgets.attempt({"low": 2}).text
    assert "were not checked" in widgets.attempt({"low": "two"}).text


def test_a_transition_rule_follows_an_item_by_its_key(widgets):
    widgets.with_spec(keyed(struct(name=STRING, size=ruled(INTEGER, "self >= oldSelf")), "name"))
    widgets.create(spec=[{"name": "a", "size": 5}]).ok()
    shrunk = [{"name": "b", "size": 1}, {"name": "a", "size": 4}]
    assert widgets.patch({"spec": shrunk}).fields == {"spec[1].size"}


def test_a_rule_that_runs_too_long_is_stopped(widgets):
    widgets.with_spec(ruled(array(INTEGER, maxItems=600), "self.all(a, self.all(b, a == b))"))
    assert widgets.attempt([1] * 10).code == 201
    assert "cost exceeds limit" in widgets.attempt([1] * 600).text


def test_a_tighter_schema_forgives_what_an_update_leaves_alone(widgets):
    widgets.with_spec(ANYTHING)
    widgets.create(spec={"size": 9, "even": 1, "sizes": [9]}).ok()
    small = INTEGER | {"maximum": 3}
    tight = struct(
        size=small, even=ruled(INTEGER, "self % 2 == 0"), sizes=array(small), note=STRING
    )
    widgets.redefine(version(schema=struct(spec=tight))).ok()
    eventually(lambda: widgets.attempt({"size": 9}).code == 422)
    reply = widgets.patch({"spec": {"note": "new"}})
    assert reply.ok()["spec"]["size"] == 9
    assert reply.warnings == ['spec.even: Invalid value: "integer": failed rule: self % 2 == 0']
    changes = {"size": 8, "even": 3, "sizes": [9, 1]}
    assert widgets.patch({"spec": changes}).fields == {"spec.size", "spec.even", "spec.sizes[0]"}


@pytest.mark.parametrize(("subresources", "generation"), [({}, 2), ({"status": {}}, 1)])
def test_the_generation_counts_all_but_metadata_and_a_separate_status(
    widgets, subresources, generation
):
    widgets.define(version(subresources=subresources))
    widgets.create().ok()
    widgets.patch({"metadata": {"labels": {"a": "b"}}}).ok()
    assert widgets.patch({"status": {"a": 1}}).ok()["metadata"]["generation"] == generation
    assert widgets.patch({"other": 1}).ok()["metadata"]["generation"] == generation + 1


def test_status_and_scale_write_their_own_fields(widgets):
    widgets.with_spec(struct(size=INTEGER), subresources={"status": {}, "scale": SCALE})
    assert "status" not in widgets.create(spec={"size": 1}, status={"size": 7}).ok()
    status = {"size": 1, "selector": "app=one"}
    everything = {"metadata": {"labels": {"a": "b"}}, "spec": {"size": 9}, "status": status}
    written = widgets.patch(everything, "/status").ok()
    assert (written["spec"], written["metadata"].get("labels")) == ({"size": 1}, None)
    scale = widgets.patch({"spec": {"replicas": 3}}, "/scale").ok()
    assert scale["status"] == {"replicas": 1, "selector": "app=one"}
    assert widgets.get().ok()["spec"] == {"size": 3}
    assert widgets.patch({"spec": {"replicas": -1}}, "/scale").fields == {".spec.size"}


def test_columns_show_the_first_match_of_their_path(api, widgets):
    cells = {
        ("string", '.spec.parts[?(@.name=="b")].size'): "2",
        ("integer", ".spec.parts[*].size"): 1,
        ("string", ".spec.parts[-1]"): '{"name":"b","size":2}',
        ("string", r".metadata.labels.example\.com/tier"): "gold",
        ("boolean", ".spec.parts[0].name"): None,
        ("date", ".spec.parts[0].name"): "<invalid>",
        ("string", ".spec.absent"): None,
    }
    columns = [{"name": "Cell", "type": type_, "jsonPath": path} for type_, path in cells]
    widgets.define(version(additionalPrinterColumns=columns))
    parts = [{"name": "a", "size": 1}, {"name": "b", "size": 2}]
    widgets.create(metadata={"labels": {"example.com/tier": "gold"}}, spec={"parts": parts}).ok()
    [row] = api.get(widgets.path, headers=TABLE).ok()["rows"]
    assert row["cells"] == ["one", *cells.values()]


def test_declared_fields_can_be_selected(api, widgets):
    selectable = [{"jsonPath": ".spec.size"}, {"jsonPath": ".spec.on"}]
    schema = struct(size=INTEGER, on={"type": "boolean"}, note=STRING)
    widgets.with_spec(schema, selectableFields=selectable)
    widgets.create("a", spec={"size": 1, "on": True}).ok()
    widgets.create("b", spec={"size": 1}).ok()
    for selector, name in (("spec.size=1,spec.on=true", "a"), ("spec.on=", "b")):
        found = api.items(widgets.path, fieldSelector=selector)
        assert [each["metadata"]["name"] for each in found] == [name]
    assert api.get(widgets.path, fieldSelector="spec.note=a").code == 400


def test_appliers_share_a_list_by_its_keys(api, widgets):
    widgets.with_spec(keyed(struct(name=STRING), "name"))
    for name in "ab":
        body = widgets.body(spec=[{"name": name}])
        applied = api.patch(f"{widgets.path}/one", body, "apply", fieldManager=name).ok()
    assert applied["spec"] == [{"name": "a"}, {"name": "b"}]
