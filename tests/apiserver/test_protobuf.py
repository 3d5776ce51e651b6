"""What a client gets that accepts nothing but protobuf."""

import pytest

from kubeling.machinery.encoding.protobuf import parse_protobuf, records
from kubeling.machinery.encoding.protobuf_writing import write_protobuf
from kubeling.machinery.schema.catalog import type_of
from kubeling.machinery.schema.decoding import decode
from tests.support.objects import config_map, container, named, pod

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
