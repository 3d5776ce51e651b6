"""However much is wrong with a request, its refusal takes little work and few bytes."""

import json
import re

import pytest

from kubeling import Cluster
from kubeling.machinery import field_errors
from kubeling.machinery.encoding.protobuf_writing import write_protobuf
from kubeling.machinery.resources import group_version_path
from kubeling.machinery.schema import decoding
from kubeling.machinery.selectors import parse_field_selector, parse_label_selector
from tests.support import long_lists
from tests.support.api import PATCH_TYPES, Api
from tests.support.waiting import eventually

MANY, MIB = 30_000, 2**20
PODS, MAPS = (f"/api/v1/namespaces/default/{plural}" for plural in ("pods", "configmaps"))
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
NOT_ALL = "not all are listed"


def pod(containers, **metadata):
    head = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", **metadata}}
    return head | {"spec": {"containers": containers}}


@pytest.fixture(scope="module")
def server():
    with Cluster(nodes=0, disable=["controllers", "scheduler"]) as cluster:
        api = Api(cluster.kubeconfig)
        api.post("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
        api.post(PODS, pod([{"name": "c", "image": "i"}])).ok()
        yield api


@pytest.fixture
def decoded(monkeypatch):
    """Counts the structs that are decoded, which is the first work on each item."""
    calls, walk = [], decoding._WALKERS["struct"]
    monkeypatch.setitem(decoding._WALKERS, "struct", lambda *a: calls.append(1) or walk(*a))
    return calls


def is_small(reply):
    return len(reply.data) + len(str(reply.headers)) < MIB


def define(api, plural, spec):
    schema = {"type": "object", "properties": {"spec": spec}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"plural": plural, "kind": plural.title()}
    spec = {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]}
    body = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    body |= {"metadata": {"name": f"{plural}.example.com"}, "spec": spec}
    api.patch(f"{CRDS}/{plural}.example.com", body, "apply", fieldManager="tests").ok()
    path = f"/apis/example.com/v1/{plural}"
    eventually(lambda: api.get(path).code == 200)
    return path, {"apiVersion": "example.com/v1", "kind": names["kind"], "metadata": {"name": "a"}}


def test_a_review_with_very_many_empty_requirements(server, decoded):
    asked = {"resourceAttributes": {"labelSelector": {"requirements": [{}] * 100_000}}}
    reply = server.post(REVIEWS, {"spec": asked})
    assert (reply.code, is_small(reply), NOT_ALL in reply.body["message"]) == (422, True, True)
    assert "spec.resourceAttributes.labelSelector.requirements[0].key" in reply.fields
    assert len(decoded) < 5000


IMAGELESS = pod([{"name": f"c{n}"} for n in range(MANY)])
WAYS = {
    "JSON": ("POST", "application/json"),
    "YAML": ("POST", "application/yaml"),
    "protobuf": ("POST", "application/vnd.kubernetes.protobuf"),
    "update": ("PUT", "application/json"),
    **{name: ("PATCH", media) for name, media in PATCH_TYPES.items()},
}


@pytest.mark.parametrize("way", WAYS)
def test_a_pod_with_very_many_bad_containers(server, decoded, way):
    method, media = WAYS[way]
    body = IMAGELESS
    if way == "json":
        body = [{"op": "add", "path": "/spec/containers", "value": body["spec"]["containers"]}]
    body = write_protobuf(body) if way == "protobuf" else body
    path = PODS if method == "POST" else f"{PODS}/p"
    reply = server.request(method, path, body, {"Content-Type": media}, fieldManager="tests")
    assert (reply.code, is_small(reply)) == (422, True)
    assert "spec.containers[5].image" in reply.fields
    assert len(decoded) < MANY // 2


def test_validation_stops_also_where_the_bad_items_come_late(server, monkeypatch):
    made, required = [], field_errors.required
    monkeypatch.setattr(field_errors, "required", lambda *a: made.append(1) or required(*a))
    good = [{"name": f"c{n}", "image": "i"} for n in range(600)]
    reply = server.post(PODS, pod(good + [{}] * 6000))
    assert "spec.containers[600].name" in reply.fields
    assert len(made) < 3000


@pytest.mark.parametrize("way", ["JSON", "update", "merge", "json"])
def test_bad_items_between_good_ones_are_found_early_and_named_by_their_place(server, decoded, way):
    method, media = WAYS[way]
    good = [{"name": f"c{n}", "image": "i"} for n in range(6000)]
    body = pod(containers := good[:3000] + [{}] * MANY + good[3000:])
    if way == "json":
        body = [{"op": "add", "path": "/spec/containers", "value": containers}]
    path = PODS if method == "POST" else f"{PODS}/p"
    reply = server.request(method, path, body, {"Content-Type": media})
    named = [int(n) for n in re.findall(r"containers\[(\d+)\]\.image", " ".join(reply.fields))]
    assert (reply.code, len(named) > 100) == (422, True)
    assert all(containers[index] == {} for index in named)
    assert len(decoded) < MANY // 2


def test_one_heavy_item_does_not_hide_the_bad_ones_after_it(server, decoded):
    heavy = {"name": "c", "image": "i", "args": ["a"] * 4000}
    reply = server.post(PODS, pod([heavy] + [{}] * MANY))
    assert f"spec.containers[{MANY}].image" in reply.fields
    assert len(decoded) < MANY // 2


def test_only_the_start_of_an_endless_accept_header_is_read(server):
    assert server.get(PODS, headers={"Accept": "," * 500_000 + "application/json"}).code == 406
    assert server.get(PODS, headers={"Accept": "application/json" + "," * 500_000}).code == 200


def test_an_ordinary_refusal_lists_every_problem(api, core):
    reply = api.post(f"{core}/pods", pod([{"name": f"c{n}"} for n in range(900)]))
    listed = ", ".join(f"spec.containers[{n}].image: Required value" for n in range(900))
    assert reply.body["message"] == f'Pod "p" is invalid: [{listed}]'
    assert len(reply.body["details"]["causes"]) == 900


def test_every_list_and_map_of_every_kind(server, monkeypatch):
    """In miniature, with a limit of 20 problems."""
    monkeypatch.setattr(field_errors, "MOST_PROBLEMS", 20)
    seen, stopped = set(), 0
    for sample, type_ in long_lists.samples():
        base = group_version_path(sample["apiVersion"])
        served = server.get(base).ok()["resources"]
        resource = next(each for each in served if each["kind"] == sample["kind"])
        url = f"{base}{'/namespaces/default' * resource['namespaced']}/{resource['name']}"
        for path, collection in long_lists.collections_in(type_, seen):
            body = long_lists.with_value(sample, path, long_lists.empty_items(collection, 50))
            reply = server.post(url, body, dryRun="All")
            assert reply.code < 500, path
            if reply.code == 422:
                assert len(reply.body["details"]["causes"]) <= 20, path
                stopped += NOT_ALL in reply.body["message"]
    assert stopped > 100


LONG = {
    "a name": {"metadata": {"name": "A" * 2_000_000}},
    "control characters": {"metadata": {"name": "a"}, "data": {"\1" * 400_000: ""}},
    "labels": {"metadata": {"name": "a", "labels": {f"{n}": "!" * 9000 for n in range(300)}}},
    "unknown fields": {f"{n}{'x' * 25_000}": 1 for n in range(100)},
    "a version": {"apiVersion": "v" * 2_000_000},
    "owners, each quoted with all others": {
        "metadata": {
            "name": "a",
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "A", "name": "a", "uid": f"{n}", "controller": True}
                for n in range(1000)
            ],
        }
    },
}


@pytest.mark.parametrize("accept", ["application/json", "application/yaml"])
@pytest.mark.parametrize("case", LONG)
def test_long_values_are_not_echoed_whole(server, case, accept):
    reply = server.post(MAPS, LONG[case], headers={"Accept": accept}, fieldValidation="Strict")
    assert (reply.code in (400, 422), is_small(reply)) == (True, True)


def test_a_shortened_message_still_says_what_is_wrong(server):
    reply = server.post(MAPS, LONG["a name"])
    assert 'AAA": must be no more than 253 characters' in reply.body["message"]


def test_warnings_are_bounded(server):
    body = {"metadata": {"name": "a"}} | {f"{n}{'é' * 4000}": 1 for n in range(100)}
    reply = server.post(MAPS, body, dryRun="All")
    assert (reply.code, 0 < len(str(reply.headers)) < MIB // 4) == (201, True)


def test_a_body_has_a_limit_on_its_values(server):
    reply = server.post(PODS, pod([{"name": "c", "image": "i", "args": [""] * 300_000}]))
    assert (reply.code, "250000 values" in reply.body["message"]) == (413, True)
    message = b"k8s\0\x12\xc4\xcf\x24\x12\xc0\xcf\x24" + b"\x12\0" * 300_000
    reply = server.post(PODS, message, headers={"Content-Type": WAYS["protobuf"][1]})
    assert (reply.code, "250000 values" in reply.body["message"]) == (400, True)


ITEMS = {
    "types": ({"type": "string"}, 1),
    "requireds": ({"type": "object", "required": ["a"]}, {}),
    "rules": ({"type": "integer", "x-kubernetes-validations": [{"rule": "self > 1"}]}, 1),
    "embeddeds": (
        {"type": "object", "x-kubernetes-embedded-resource": True}
        | {"x-kubernetes-preserve-unknown-fields": True},
        {},
    ),
}


@pytest.mark.parametrize("count", [5000, MANY])
@pytest.mark.parametrize("plural", ITEMS)
def test_a_custom_object_with_very_many_bad_items(server, plural, count):
    schema, item = ITEMS[plural]
    path, head = define(server, plural, {"type": "array", "items": schema, "maxItems": MANY})
    reply = server.post(path, head | {"spec": [item] * count})
    assert (reply.code, is_small(reply), NOT_ALL in reply.body["message"]) == (422, True, True)
    assert len(reply.body["details"]["causes"]) <= 1000


def test_what_is_valid_only_as_a_whole_is_accepted(server):
    containers = [{"name": f"c{n}", "image": "i", "args": ["a"] * 60} for n in range(200)]
    prefix = "container.apparmor.security.beta.kubernetes.io"
    notes = {f"{prefix}/{each['name']}": "runtime/default" for each in containers}
    stored = server.post(PODS, pod(containers, name="wide", annotations=notes)).ok()
    assert len(stored["spec"]["containers"]) == 200


def test_a_large_definition_is_accepted(server):
    either = {
        "x-kubernetes-int-or-string": True,
        "anyOf": [{"type": "integer"}, {"type": "string"}],
    }
    names = [f"p{n}" for n in range(2000)]
    spec = {"type": "object", "properties": dict.fromkeys(names, either), "required": names[-200:]}
    path, head = define(server, "wides", spec)
    assert server.post(path, head | {"spec": dict.fromkeys(names, 1)}).code == 201


def test_very_many_problems_that_an_update_does_not_cause_are_forgiven(server):
    path, head = define(server, "olds", {"type": "array", "items": {"type": "integer"}})
    stored = server.post(path, head | {"spec": [1] * 10_000}).ok()
    rules = {"x-kubernetes-validations": [{"rule": "self > 1"}]}
    define(server, "olds", {"type": "array", "items": {"type": "integer"} | rules})
    probe = head | {"metadata": {"name": "b"}, "spec": [1]}
    eventually(lambda: server.post(path, probe, dryRun="All").code == 422)
    stored["metadata"]["labels"] = {"a": "b"}
    reply = server.put(f"{path}/a", json.dumps(stored).encode())
    assert (reply.code, bool(reply.warnings)) == (200, True)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_label_selector, "a," * 20_000 + "a"),
        (parse_field_selector, "a=b," * 20_000),
        # Each of these once took time in the square of its length, which is hours.
        (parse_label_selector, "a=" + " " * 1_000_000 + "("),
        (parse_field_selector, "a" * 1_000_000 + "\\"),
        (parse_field_selector, "a" + "=\\" * 500_000 + "a"),
    ],
    ids=range(5),
)
def test_an_overlong_selector_is_refused(parse, text):
    with pytest.raises(ValueError, match=r"invalid selector|unable to parse"):
        parse(text)
