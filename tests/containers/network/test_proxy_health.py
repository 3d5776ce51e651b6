"""Port 10256. `test_neighbours` checks who may reach it."""

import json

import pytest

from tests.containers.network.lab import GATEWAY, fetch
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers


def test_a_taken_port_is_told_of_and_a_leaving_node_fails_its_check(bare):
    def ask(path, address="127.0.0.1"):
        code, body = fetch(bare.host, address, 10256, path)
        return code, json.loads(body)

    with bare.host.socket() as other_program:
        other_program.bind(("127.0.0.1", 10256))
        other_program.listen()
        bare.up()
        eventually(lambda: "port 10256 of 127.0.0.1: Address already in use" in bare.log())
        eventually(lambda: fetch(bare.host, GATEWAY, 10256, "/healthz")[0] == 200)
        reason = "reason=FailedToStartProxierHealthcheck"
        eventually(lambda: bare.api.items("/api/v1/events", fieldSelector=reason))
    eventually(lambda: fetch(bare.host, "127.0.0.1", 10256, "/livez")[0] == 200)
    code, body = ask("/healthz")
    assert sorted(body) == ["currentTime", "healthy", "lastUpdated", "nodeEligible", "status"]
    assert (code, body["healthy"], body["nodeEligible"]) == (200, True, True)

    [node] = bare.api.items("/api/v1/nodes")
    taint = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
    path = f"/api/v1/nodes/{node['metadata']['name']}"
    bare.api.patch(path, {"spec": {"taints": [taint]}}).ok()
    eventually(lambda: ask("/healthz")[0] == 503)
    held = {"metadata": {"finalizers": ["example.com/drain"]}, "spec": {"taints": None}}
    bare.api.patch(path, held).ok()
    eventually(lambda: ask("/healthz")[0] == 200)
    bare.api.delete(path).ok()
    eventually(lambda: ask("/healthz")[0] == 503)
    assert ask("/healthz")[1]["nodeEligible"] is False
    code, body = ask("/livez")
    assert (code, "nodeEligible" in body) == (200, False)
