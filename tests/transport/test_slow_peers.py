"""What peers that do not finish their requests, or do not read their replies, can make us hold."""

import asyncio
import contextlib
import json
import select
import socket
import ssl
from collections import namedtuple
from urllib.parse import urlsplit

import kubernetes
import pytest

from kubeling import Cluster
from kubeling.transport import budget
from tests.support import wire
from tests.support.api import Api
from tests.support.objects import config_map
from tests.support.programs import kubectl_for
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
MIB = 2**20
LARGE = config_map("large", {"k": "v" * 900_000})
WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec_WebSocket_Version": 13,
    "Sec_WebSocket_Key": "dGhlIHNhbXBsZSBub25jZQ==",
}
Site = namedtuple("Site", "cluster admin anonymous token")


@pytest.fixture
def site(monkeypatch):
    """With a budget of 8 MiB, and an account that may read ConfigMaps."""
    monkeypatch.setattr(budget, "STALLED_BYTES", 4 * MIB)
    monkeypatch.setattr(budget, "BUSY_BYTES", 8 * MIB)
    with Cluster(nodes=0, clock="virtual") as cluster:
        admin = Api(cluster.kubeconfig)
        cluster.settle()
        rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/default"
        rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}
        admin.post(f"{rbac}/roles", {"metadata": {"name": "r"}, "rules": [rule]}).ok()
        binding = {
            "metadata": {"name": "r"},
            "roleRef": {"kind": "Role", "name": "r"},
            "subjects": [{"kind": "ServiceAccount", "name": "default"}],
        }
        admin.post(f"{rbac}/rolebindings", binding).ok()
        granted = admin.post("/api/v1/namespaces/default/serviceaccounts/default/token", {}).ok()
        yield Site(cluster, admin, Api(cluster.kubeconfig, b""), granted["status"]["token"])


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda api: stack.enter_context(wire.connect(api))


def status_of(connection):
    return int(wire.read_until(connection, b"\r\n\r\n").split()[1])


def has_ended(connection):
    connection.setblocking(False)
    try:
        while connection.recv(MIB):
            pass
    except ssl.SSLWantReadError:
        return False
    except OSError:
        pass
    return True


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content_Length": 3 * MIB}, 403),
        ({"Content_Length": 3 * MIB, "Authorization": "Bearer forged"}, 401),
        ({"Content_Length": 99, "Expect": "100-continue"}, 403),
        ({"Transfer_Encoding": "chunked"}, 403),
    ],
)
def test_a_stranger_is_refused_before_sending_a_body(site, connect, headers, status):
    connection = connect(site.anonymous)
    connection.sendall(wire.head("POST", MAPS, **headers))
    assert status_of(connection) == status


def test_an_allowed_body_is_invited_and_the_cluster_settles_meanwhile(site, connect):
    connection, body = connect(site.admin), json.dumps(LARGE).encode()
    connection.sendall(wire.head("POST", MAPS, Content_Length=len(body), Expect="100-continue"))
    assert status_of(connection) == 100
    site.cluster.settle()
    connection.sendall(body)
    assert status_of(connection) == 201


def test_a_connection_outlives_the_refusal_of_a_short_body(site, connect):
    connection, smuggled = connect(site.anonymous), wire.head("GET", "/version")
    connection.sendall(wire.head("POST", MAPS, Content_Length=len(smuggled)))
    assert b"Connection: close" not in wire.read_until(connection, b'"code":403}')
    connection.sendall(smuggled + wire.head("GET", "/livez"))
    assert b"gitVersion" not in wire.read_until(connection, b"\r\n\r\nok")


def test_large_bodies_may_be_pipelined(site, connect):
    connection = connect(site.admin)
    for name in "abc":
        body = json.dumps(config_map(name, {"k": "v" * 100_000})).encode()
        connection.sendall(wire.head("POST", MAPS, Content_Length=len(body)) + body)
    connection.sendall(b"nonsense\r\n\r\n")
    assert wire.read_until(connection, b"malformed").count(b"201 Created") == 3


def test_a_refusal_reaches_kubectl_and_the_python_client_in_mid_upload(site):
    huge = config_map("huge", {"k": "v" * 3_000_000})
    done = kubectl_for(site.cluster.kubeconfig)(
        "create", "--filename=-", "--validate=false", "--as=x", stdin=json.dumps(huge), check=False
    )
    assert "configmaps is forbidden" in done.stderr
    with kubernetes.config.new_client_from_config(str(site.cluster.kubeconfig)) as client:
        client.set_default_header("Impersonate-User", "x")
        for _ in range(3):
            with pytest.raises(kubernetes.client.ApiException, match="configmaps is forbidden"):
                kubernetes.client.CoreV1Api(client).create_namespaced_config_map("default", huge)


def test_a_refusal_reaches_a_client_in_mid_upload_without_uvloop(monkeypatch, connect):
    monkeypatch.setattr("kubeling.assembly.loops.new_loop", asyncio.new_event_loop)
    with Cluster(nodes=0, clock="virtual") as cluster:
        connection = connect(Api(cluster.kubeconfig, b""))
        connection.sendall(wire.head("POST", MAPS, Content_Length=3 * MIB) + b" " * 3 * MIB)
        assert status_of(connection) == 403


def unfinished(what, token):
    """A request that makes the server hold about a megabyte, or would."""
    bearer = {"Authorization": f"Bearer {token}"}
    watch = f"{MAPS}?watch=1&fieldSelector=metadata.name=none"
    return {
        "headers": b"GET / HTTP/1.1\r\nLong: " + b"a" * 900_000,
        "many headers": b"GET / HTTP/1.1\r\n" + b"a:\r\n" * 9000,
        "body": wire.head("POST", REVIEWS, Content_Length=MIB, **bearer) + b" " * 900_000,
        "chunks": wire.head("POST", REVIEWS, Transfer_Encoding="chunked", **bearer)
        + (b"1000\r\n" + b" " * 4096 + b"\r\n") * 250,
        "pipeline": wire.head("GET", watch, **bearer) + wire.head("GET", "/livez") * 1000,
        "frame": wire.head("GET", watch, **bearer, **WEBSOCKET)
        + (b"\x82\xff" + MIB.to_bytes(8) + bytes(900_000)),
    }[what]


@pytest.mark.parametrize("what", ["headers", "many headers", "body", "chunks", "pipeline", "frame"])
def test_unfinished_requests_share_a_budget_and_cost_the_administrator_nothing(site, connect, what):
    upload, body = connect(site.admin), json.dumps(LARGE).encode()
    upload.sendall(wire.head("POST", MAPS, Content_Length=len(body)) + body[:-1])
    flood = [connect(site.anonymous) for _ in range(24)]
    for connection in flood:
        connection.sendall(unfinished(what, site.token))
    eventually(lambda: sum(map(has_ended, flood)) >= 16)
    upload.sendall(body[-1:])
    assert status_of(upload) == 201


@pytest.mark.parametrize("has_uvloop", [True, False])
def test_unfinished_handshakes_share_the_budget(monkeypatch, has_uvloop):
    def has_been_closed(link):
        return bool(select.select([link], [], [], 0)[0])

    monkeypatch.setattr(budget, "STALLED_BYTES", MIB)
    monkeypatch.setattr(budget, "BUSY_BYTES", 2 * MIB)
    if not has_uvloop:
        monkeypatch.setattr("kubeling.assembly.loops.new_loop", asyncio.new_event_loop)
    with contextlib.ExitStack() as links:
        with Cluster(nodes=0, clock="virtual") as cluster:
            admin = Api(cluster.kubeconfig)
            address = "127.0.0.1", urlsplit(admin.url).port
            flood = [links.enter_context(socket.create_connection(address)) for _ in range(100)]
            assert admin.get("/version").code == 200
            eventually(lambda: all(map(has_been_closed, flood[:60])), seconds=10)
            assert not has_been_closed(flood[-1])
        assert all(map(has_been_closed, flood))


def test_an_upload_that_loses_its_place_is_told_to_come_back(site, connect):
    flood = [connect(site.anonymous) for _ in range(12)]
    for connection in flood:
        connection.sendall(unfinished("body", site.token))
    reply = wire.read_until(flood[0], b"TooManyRequests")
    assert (reply.split()[1], b"Retry-After: 1" in reply) == (b"429", True)


@pytest.mark.parametrize("query", ["", "?watch=1"], ids=["lists", "watches"])
def test_readers_that_are_stuck_share_the_budget(site, connect, query):
    for count in range(12):
        site.admin.post(MAPS, config_map(f"m{count}", LARGE["data"])).ok()
    own, flood = connect(site.admin), [connect(site.anonymous) for _ in range(16)]
    own.sendall(wire.head("GET", f"{MAPS}{query}"))
    for connection in flood:
        connection.sendall(wire.head("GET", f"{MAPS}{query}", Authorization=f"Bearer {site.token}"))

    def streams():
        lines = site.admin.get("/metrics").text.splitlines()
        prefix = "apiserver_longrunning_requests"
        return sum(float(line.split()[-1]) for line in lines if line.startswith(prefix))

    assert {status_of(connection) for connection in flood} == {200}
    eventually(lambda: streams() <= 8)
    received = 0
    while received < 12 * 900_000:
        data = own.recv(MIB)
        assert data
        received += len(data)


class Holder:
    evicted = False

    def evict(self):
        self.evicted = True


def test_whoever_holds_most_loses_the_connection_that_has_been_still_for_longest():
    shared, modest, greedy = budget.MemoryBudget(), Holder(), [Holder() for _ in range(5)]
    shared.charge(modest, "modest", MIB)
    for index in (0, 1, 2, 3, 0, 4):
        shared.charge(greedy[index], "greedy", 30 * MIB)
    assert [each for each in (modest, *greedy) if each.evicted] == [greedy[1]]


def test_a_lone_reader_may_take_its_time_over_a_reply_of_any_size(monkeypatch):
    monkeypatch.setattr(budget, "STALLED_SECONDS", -1)
    shared, reader = budget.MemoryBudget(), Holder()
    shared.charge(reader, "reader", 1000 * MIB)
    shared.charge(Holder(), "another", MIB)
    assert not reader.evicted
