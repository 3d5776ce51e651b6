"""What a client gets that accepts nothing but protobuf."""

import pytest

from kubeling.apiserver.replies import refusal
from kubeling.machinery.encoding.protobuf import parse_protobuf, records
from kubeling.machinery.encoding.protobuf_writing import write_protobuf
from kubeling.machinery.errors import Forbidden
from kubeling.machinery.schema.catalog import type_of
from kubeling.machinery.schema.decoding import decode
from kubeling.transport.messages import HttpRequest
from tests.support.api import Api
from tests.support.objects import config_map, container, named, pod
from tests.support.websocket import connect

PROTOBUF = "application/vnd.kubernetes.protobuf"
ONLY = {"Accept": PROTOBUF}


def read(data, api_version, kind):
    type_ = type_of(api_version, kind)
    return decode(type_, parse_protobuf(data, type_))[0]


def test_an_object_says_what_its_json_says(api, core):
    probes = {"livenessProbe": {"tcpSocket": {"port": 80}}}
    probes["readinessProbe"] = {"httpGet": {"port": "web"}}
    sized = container(resources={"limits": {"cpu": "100m"}}, args=["", "é"], **probes)
    tolerations = [{"key": "a", "effect": "NoExecute", "tolerationSeconds": -1}]
    body = pod("a", containers=[sized], tolerations=tolerations, schedulerName="nobody")
    created = api.post(f"{core}/pods", body).ok()
    reply = api.get(f"{core}/pods/a", headers=ONLY)
    assert (reply.headers["Content-Type"], read(reply.data, "v1", "Pod")) == (PROTOBUF, created)


def test_a_list_and_a_status_come_in_protobuf(api, core):
    api.post(f"{core}/secrets", named("a") | {"data": {"k": "AP8="}}).ok()
    listed = read(api.get(f"{core}/secrets", headers=ONLY).data, "v1", "SecretList")
    assert [each["data"] for each in listed["items"]] == [{"k": "AP8="}]
    deleted = api.delete(f"{core}/secrets/a", headers=ONLY)
    assert read(deleted.data, "meta.k8s.io/v1", "Status")["status"] == "Success"


def test_a_watch_sends_frames(api, core):
    created = api.post(f"{core}/configmaps", config_map("a", {"k": "v"})).ok()
    query = {"watch": "true", "timeoutSeconds": 1, "fieldSelector": "metadata.name=a"}
    reply = api.get(f"{core}/configmaps", headers=ONLY, **query)
    assert reply.headers["Content-Type"] == f"{PROTOBUF};stream=watch"
    assert int.from_bytes(reply.data[:4]) == len(reply.data) - 4
    event = dict(records(reply.data[4:]))
    assert (event[1], read(dict(records(event[2]))[1], "v1", "ConfigMap")) == (b"ADDED", created)


def test_a_watch_over_a_websocket_sends_each_event_as_a_message(api, core):
    made = [api.post(f"{core}/secrets", named(name)).ok() for name in "ab"]
    url = f"{api.url.replace('https', 'wss')}{core}/secrets?watch=true"
    with connect(url, ssl=api.tls, additional_headers=ONLY, origin="https://localhost") as socket:
        events = [dict(records(socket.recv(60))) for _ in made]
    objects = [read(dict(records(event[2]))[1], "v1", "Secret") for event in events]
    assert sorted(objects, key=lambda each: each["metadata"]["name"]) == made


def test_a_refusal_says_what_its_json_says(api, core):
    stranger = Api(api.kubeconfig, token="forged")
    for ask in (
        lambda **how: api.get(f"{core}/pods/absent", **how),
        lambda **how: api.post(f"{core}/configmaps", config_map("No name"), **how),
        lambda **how: stranger.get("/api", **how),
    ):
        reply, in_json = ask(headers=ONLY), ask()
        assert (reply.code, reply.headers["Content-Type"]) == (in_json.code, PROTOBUF)
        status = read(reply.data, "meta.k8s.io/v1", "Status")
        assert {"metadata": {}} | status == in_json.body


def test_a_refusal_survives_details_that_fit_no_status():
    http = HttpRequest("GET", "/", {}, [("accept", PROTOBUF)], b"", None)
    reply = refusal(http, Forbidden("denied", {"name": 7}))
    assert read(reply.body, "meta.k8s.io/v1", "Status")["message"] == "denied"


@pytest.mark.parametrize("path", ["/api", "/api/v1", "/apis/apps", "/apis/apps/v1"])
def test_discovery_says_what_its_json_says(api, path):
    reply, in_json = api.get(path, headers=ONLY), api.get(path).ok()
    assert reply.headers["Content-Type"] == PROTOBUF
    untyped = {"apiVersion": ""}
    assert read(reply.data, "meta.k8s.io/v1", in_json["kind"]) | untyped == in_json | untyped


def test_aggregated_discovery_comes_in_protobuf(api):
    form = "g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
    reply = api.get("/api", headers={"Accept": f"{PROTOBUF};{form}"})
    in_json = api.get("/api", headers={"Accept": f"application/json;{form}"}).ok()
    assert reply.headers["Content-Type"] == f"{PROTOBUF};{form}"
    document = read(reply.data, "apidiscovery.k8s.io/v2", "APIGroupDiscoveryList")
    assert document["items"][0]["versions"] == in_json["items"][0]["versions"]


@pytest.mark.parametrize("path", ["/apis", "/api/v1/namespaces/absent"])
def test_a_client_that_takes_both_gets_the_cheaper(kubeling_api, path):
    reply = kubeling_api.get(path, headers={"Accept": f"{PROTOBUF}, */*"})
    assert reply.headers["Content-Type"] == "application/json"


@pytest.mark.parametrize(
    "schema",
    [
        {"items": {"type": "string"}, "additionalProperties": False, "maximum": 1.5},
        {"items": [{"type": "string"}], "additionalProperties": {"default": {"a": [1]}}},
        {"dependencies": {"a": ["b"], "c": {"type": "object"}}, "enum": [1, "x"]},
    ],
)
def test_a_definition_keeps_each_form_of_schema(schema):
    names = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    obj = names | {"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]}}
    assert parse_protobuf(write_protobuf(obj), type_of(*names.values())) == obj
