"""Each stream of HTTP/2 has the guarantees that a connection of HTTP/1.1 has."""

import asyncio
import contextlib
import gc
import json
import sys
import threading
from unittest import mock

import pytest
from h2.errors import ErrorCodes

from kubeling import Cluster
from kubeling.store.memory import MemoryStore
from kubeling.transport import budget
from kubeling.transport.http2 import limits
from kubeling.transport.http2.connection import Http2Connection
from kubeling.transport.http2.heads import HeadReader, HeadTracker, head_of
from kubeling.transport.http2.stream import Stream
from kubeling.transport.messages import HttpResponse
from tests.support import wire
from tests.support.api import Api
from tests.support.http2 import Http2, frame
from tests.support.objects import config_map
from tests.support.programs import kubectl_for, run
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
MIB = 2**20
LARGE = {"k": "v" * 900_000}
HEADERS, CONTINUATION, SETTINGS, PING = 1, 9, 4, 6


@pytest.fixture
def cluster():
    with Cluster(nodes=0, clock="virtual") as cluster:
        cluster.settle()
        yield cluster


@pytest.fixture
def connect(cluster):
    with contextlib.ExitStack() as stack:
        yield lambda *identity, **options: stack.enter_context(
            contextlib.closing(Http2(cluster.kubeconfig, *identity, **options))
        )


@pytest.fixture
def admin(cluster):
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        yield api


def bearer(admin):
    granted = admin.post("/api/v1/namespaces/default/serviceaccounts/default/token", {}).ok()
    return [("authorization", f"Bearer {granted['status']['token']}")]


def open_watches(admin):
    lines = admin.get("/metrics").text.splitlines()
    prefix = "apiserver_longrunning_requests"
    return sum(float(line.split()[-1]) for line in lines if line.startswith(prefix))


def test_kubectl_speaks_it_with_large_bodies_both_ways(cluster):
    kubectl = kubectl_for(cluster.kubeconfig)
    kubectl("create", "--validate=false", "-f-", stdin=json.dumps(config_map("large", LARGE)))
    done = kubectl("get", f"--raw={MAPS}/large")
    assert json.loads(done.stdout)["data"] == LARGE


def test_a_header_too_long_to_read_ends_the_connection_and_the_goodbye_says_why(connect):
    client = connect()
    client.send(frame(HEADERS, 1, 1, b"\x04\x7f\xff\xff\x07"))  # announces a path of 128 KiB
    assert b"too large: limit is 65536" in wire.read_until(client.socket, b"65536")


def test_the_library_is_not_loaded_for_other_clients():
    script = """
import sys, kubeling
from tests.support.api import Api
with kubeling.Cluster(nodes=0) as cluster:
    print(Api(cluster.kubeconfig).get("/version").code, "ngh2" in sys.modules)
"""
    assert run(sys.executable, "-c", script).stdout.split() == ["200", "False"]


def test_each_stream_has_its_own_user(connect, admin):
    client = connect(b"")
    named = client.request("POST", REVIEWS, {}, bearer(admin))
    assert named.body["status"]["userInfo"]["username"] == "system:serviceaccount:default:default"
    assert "system:anonymous" in client.request("POST", REVIEWS, {}).body["message"]


def test_a_reply_to_head_has_a_length_and_no_body(connect):
    reply = connect().request("HEAD", "/livez")
    assert (reply.code, reply.headers["content-length"], reply.data) == (200, "2", b"")


def test_a_stranger_is_refused_before_sending_a_body_and_told_to_keep_it(connect):
    client = connect(b"")
    upload = client.begin("POST", MAPS, [("expect", "100-continue")], ends=False)
    client.until(lambda: upload.reset is not None)
    assert (upload.code, upload.has_ended, upload.is_invited) == (403, True, False)
    assert upload.reset == ErrorCodes.NO_ERROR
    assert client.request("GET", "/livez").code == 200


@pytest.mark.parametrize(("size", "code"), [(200_000, 403), (3 * MIB + 1, 413)])
def test_a_client_that_sends_all_before_it_reads_gets_its_refusal(monkeypatch, connect, size, code):
    monkeypatch.setattr("kubeling.transport.http2.stream.LINGER_SECONDS", 600)
    client = connect(b"")
    upload = client.begin("POST", MAPS, [("content-length", str(size))], ends=False)
    client.upload(upload, b" " * size, heeds_answer=False)
    assert (client.finished(upload).code, upload.reset) == (code, None)


def test_a_refused_upload_that_does_not_end_is_reset(monkeypatch, connect):
    monkeypatch.setattr("kubeling.transport.http2.stream.LINGER_SECONDS", 0)
    client = connect(b"")
    upload = client.begin("POST", MAPS, ends=False)
    client.until(lambda: upload.reset is not None)
    assert (upload.code, upload.reset) == (403, ErrorCodes.NO_ERROR)


def test_an_allowed_body_is_invited_and_the_cluster_settles_meanwhile(cluster, connect):
    client = connect()
    upload = client.begin("POST", MAPS, [("expect", "100-continue")], ends=False)
    assert client.h2.local_flow_control_window(upload.id) < 2**16
    client.until(lambda: upload.is_invited)
    cluster.settle()
    client.upload(upload, json.dumps(config_map("large", LARGE)).encode(), ends=False)
    client.h2.send_headers(upload.id, [("impersonate-user", "late")], end_stream=True)
    assert client.finished(upload).body["data"] == LARGE


@pytest.mark.parametrize(
    ("method", "path", "headers", "body", "status"),
    [
        ("POST", MAPS, [("content-length", str(4 * MIB))], bytes(4 * MIB), 413),
        ("POST", MAPS, [], bytes(4 * MIB), 413),
        ("GET", "/livez", [("long", "a" * 4000)] * 20, None, 431),
        ("GET", "/livez", [("a", "")] * 1100, None, 431),
        ("GET", "/livez?" + "&" * 20_000, [], None, 400),
        ("INVENTED", "/livez", [], None, 400),
    ],
    ids=["announced body", "endless body", "large headers", "many headers", "query", "method"],
)
def test_a_request_past_a_limit_gets_a_status_and_the_others_go_on(
    connect, method, path, headers, body, status
):
    client = connect()
    reply = client.request(method, path, body, headers)
    assert (reply.code, reply.body["kind"]) == (status, "Status")
    assert client.request("GET", "/livez").code == 200


def test_a_body_that_is_cut_short_is_not_served(connect, admin):
    client, body = connect(), json.dumps(config_map("short")).encode()
    reply = client.request("POST", MAPS, body, [("content-length", str(len(body) + 1))])
    assert reply.reset == ErrorCodes.PROTOCOL_ERROR
    assert admin.get(f"{MAPS}/short").code == 404


def test_an_unread_watch_holds_up_no_other_stream_and_loses_nothing(connect, admin):
    client = connect(window=4096)
    stuck = client.begin("GET", f"{MAPS}?watch=1")
    client.until(lambda: stuck.headers)
    for name in ("a", "b"):
        admin.post(MAPS, config_map(name, LARGE)).ok()
    client.until(lambda: len(stuck.data) == 4096)
    assert client.request("POST", MAPS, config_map("last")).code == 201
    client.h2.increment_flow_control_window(8 * MIB, stuck.id)
    client.until(lambda: b'"last"' in stuck.data[-4096:] and stuck.data.endswith(b"\n"))
    names = [json.loads(line)["object"]["metadata"]["name"] for line in stuck.data.splitlines()]
    assert names[-3:] == ["a", "b", "last"]


@pytest.mark.parametrize("has_uvloop", [True, False])
def test_replies_wait_for_a_client_that_does_not_read(monkeypatch, request, has_uvloop):
    if not has_uvloop:
        monkeypatch.setattr("kubeling.assembly.loops.new_loop", asyncio.new_event_loop)
    admin, client = request.getfixturevalue("admin"), request.getfixturevalue("connect")()
    admin.post(MAPS, config_map("large", LARGE)).ok()
    replies = [client.begin("GET", f"{MAPS}/large") for _ in range(16)]
    client.send()
    assert admin.get("/livez").code == 200
    replies.append(client.begin("GET", f"{MAPS}/large"))
    assert all(client.finished(each).body["data"] == LARGE for each in replies)


def test_a_watch_ends_with_its_stream_or_its_connection_and_leaves_nothing(connect, admin):
    def streams():
        return sum(type(each) is Stream for each in gc.get_objects())

    gc.collect()
    before, client = streams(), connect()
    gc.disable()  # as `kubeling up` does for old objects
    try:
        watches = [client.begin("GET", f"{MAPS}?watch=1") for _ in range(3)]
        client.until(lambda: all(each.data for each in watches))
        client.h2.reset_stream(watches[0].id, ErrorCodes.CANCEL)
        assert client.request("POST", MAPS, config_map("a")).code == 201
        eventually(lambda: open_watches(admin) == 2)
        client.close()
        eventually(lambda: open_watches(admin) == 0)
        eventually(lambda: streams() <= before)
    finally:
        gc.enable()


def test_a_lost_reply_costs_only_its_own_stream(cluster, connect):
    client = connect()
    watch = client.begin("GET", f"{MAPS}?watch=1")
    cluster.lose_replies(verbs="create", resource="configmaps", times=1)
    lost = client.request("POST", MAPS, config_map("written"))
    assert (lost.headers, lost.reset) == ({}, ErrorCodes.INTERNAL_ERROR)
    client.until(lambda: b'"written"' in watch.data)


def test_a_stalled_write_is_dropped_with_its_stream(cluster, connect):
    client = connect()
    with cluster.stall_requests(verbs="create", resource="configmaps") as fault:
        write = client.begin("POST", MAPS, ends=False)
        client.upload(write, json.dumps(config_map("dropped")).encode())
        client.send()
        eventually(lambda: fault.hits == 1)
        client.h2.reset_stream(write.id, ErrorCodes.CANCEL)
        client.catch_up()
    cluster.settle()
    assert client.request("GET", f"{MAPS}/dropped").code == 404


@pytest.fixture
def hurry(monkeypatch):
    """Makes all time-outs pass at once when it is called, and none before."""
    connections = []
    made = Http2Connection.connection_made

    def noting(connection, transport):
        connections.append(connection)
        made(connection, transport)

    def an_hour_later(connection):
        loop = connection.loop
        connection._watchdog.cancel()
        later = mock.Mock(wraps=loop, time=lambda: loop.time() + 3600)
        with mock.patch.object(connection, "loop", later):
            connection._drop_if_silent()

    monkeypatch.setattr(Http2Connection, "connection_made", noting)
    return lambda: connections[-1].loop.call_soon_threadsafe(an_hour_later, connections[-1])


def test_only_time_in_which_it_is_the_clients_turn_counts_against_it(hurry, connect):
    client = connect(window=4096)
    upload = client.begin("POST", MAPS, [("expect", "100-continue")], ends=False)
    unread = client.begin("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles")
    quiet = client.begin("GET", f"{MAPS}?watch=1&fieldSelector=metadata.name=none")
    client.until(lambda: upload.is_invited and unread.data and quiet.headers)
    hurry()
    assert client.finished(upload).code == 408
    assert client.finished(unread).reset == ErrorCodes.INTERNAL_ERROR
    client.catch_up()
    assert (quiet.has_ended, quiet.reset) == (False, None)
    client.h2.reset_stream(quiet.id, ErrorCodes.CANCEL)
    client.catch_up()
    hurry()
    client.until(lambda: client.goodbye is not None)
    assert client.goodbye == ErrorCodes.NO_ERROR


def test_unread_replies_share_the_budget_and_cost_the_administrator_nothing(
    monkeypatch, connect, admin
):
    monkeypatch.setattr(budget, "STALLED_BYTES", 2 * MIB)
    monkeypatch.setattr(budget, "BUSY_BYTES", 4 * MIB)
    admin.post(MAPS, config_map("large", LARGE)).ok()
    binding = {
        "metadata": {"name": "r"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default"}],
    }
    admin.post("/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings", binding).ok()
    own, greedy, token = connect(window=1), connect(b"", window=1), bearer(admin)
    kept = own.begin("GET", f"{MAPS}/large")
    own.until(lambda: kept.data)
    flood = [greedy.begin("GET", f"{MAPS}/large", token) for _ in range(12)]
    greedy.until(lambda: sum(each.reset is not None for each in flood) >= 8)
    own.h2.increment_flow_control_window(MIB, kept.id)
    assert own.finished(kept).body["data"] == LARGE


def test_an_upload_that_loses_its_place_is_told_to_come_back(monkeypatch, connect, admin):
    monkeypatch.setattr(budget, "STALLED_BYTES", MIB)
    monkeypatch.setattr(budget, "BUSY_BYTES", 2 * MIB)
    client, token = connect(b""), bearer(admin)
    uploads = [client.begin("POST", REVIEWS, token, ends=False) for _ in range(4)]
    for upload in uploads:
        client.upload(upload, bytes(900_000), ends=False)
    client.until(lambda: any(each.headers for each in uploads))
    refused = next(each for each in uploads if each.headers)
    assert (refused.code, refused.headers["retry-after"]) == (429, "1")


def test_unfinished_headers_share_the_budget(monkeypatch, connect):
    monkeypatch.setattr(budget, "STALLED_BYTES", MIB)
    first, *others = [connect(b"") for _ in range(4)]
    first.send(frame(HEADERS, 0, 1, b"\x82"))
    assert connect().request("GET", "/livez").code == 200  # so that the first is the stillest
    for client in others:
        client.send(frame(HEADERS, 0, 1, b"\x82"))
    first.until(lambda: first.has_ended)


def test_there_is_a_limit_to_streams(connect):
    client = connect()
    assert client.h2.remote_settings.max_concurrent_streams == limits.MAX_STREAMS
    watches = [client.begin("GET", f"{MAPS}?watch=1") for _ in range(limits.MAX_STREAMS)]
    client.until(lambda: all(each.headers for each in watches))
    client.send(frame(HEADERS, 5, watches[-1].id + 2, b"\x82\x87\x84\x01\x01a"))
    client.until(lambda: client.goodbye is not None)


def test_a_write_outlives_its_stream_and_its_time(monkeypatch, connect, admin):
    gate, commit, begun = threading.Event(), MemoryStore.commit, []

    async def held(store, write):
        if write.key[1] in ("left", "late"):
            begun.append(write)
            await asyncio.to_thread(gate.wait, 60)
        return await commit(store, write)

    monkeypatch.setattr(MemoryStore, "commit", held)
    client = connect()
    left = client.begin("POST", MAPS, ends=False)
    client.upload(left, json.dumps(config_map("left")).encode())
    client.send()
    eventually(lambda: begun)
    client.h2.reset_stream(left.id, ErrorCodes.CANCEL)
    assert client.request("POST", f"{MAPS}?timeout=10ms", config_map("late")).code == 504
    gate.set()
    eventually(lambda: {admin.get(f"{MAPS}/{name}").code for name in ("left", "late")} == {200})


def test_resets_cannot_pile_up_handlers(monkeypatch, connect):
    monkeypatch.setattr(limits, "MAX_HANDLERS", 10)
    client = connect()
    for _ in range(20):  # in one packet, so that no handler is done before the last has come
        client.h2.reset_stream(client.begin("GET", "/livez").id, ErrorCodes.CANCEL)
    client.until(lambda: client.goodbye is not None)
    assert client.goodbye == ErrorCodes.ENHANCE_YOUR_CALM


_INDEXED_4_KIB = b"\x40\x01a\x7f\xa1\x1e" + b"b" * 4000


@pytest.mark.parametrize(
    "flood",
    [
        frame(HEADERS, 1, 1, b"\x82") + frame(CONTINUATION, 0, 1) * 100,
        frame(HEADERS, 5, 1, b"\x82\x87\x84\x01\x01a" + _INDEXED_4_KIB + b"\xbe" * 10_000),
        frame(PING, payload=bytes(8)) * 900,
        frame(SETTINGS) * 900,
        b"\xff" * 64,
    ],
    ids=["continuations", "a bomb", "pings", "settings", "nonsense"],
)
def test_a_flood_ends_only_its_own_connection(connect, flood):
    other, client = connect(), connect(b"")
    client.send(flood)
    with contextlib.suppress(ConnectionError):
        while client.socket.recv(MIB):
            pass
    assert other.request("GET", "/livez").code == 200


def test_unfinished_headers_are_noticed_however_the_bytes_are_split():
    before = bytes(24) + frame(PING, payload=bytes(8))
    head = frame(HEADERS, 0, 1, b"abc") + frame(CONTINUATION, 4, 1, b"de")
    data = before + head + frame(0, 0, 1, bytes([HEADERS]) * 20)
    for step in range(1, len(data)):
        tracker = HeadTracker()
        for start in range(0, len(data), step):
            inside = len(before) + 9 <= start + step < len(before + head)
            assert tracker.is_unfinished_after(data[start : start + step]) == inside


def test_headers_suit_a_server_behind_the_proxy_and_come_back_fit_to_send():
    first = [(b":method", b"GET"), (b":scheme", b"https"), (b":path", b"/a?b=c")]
    fields = [*first, (b":authority", b"here"), (b"cookie", b"a=1"), (b"cookie", b"b=2")]
    assert HeadReader().read(fields, None).request.headers == [
        ("host", "here"),
        ("cookie", "a=1; b=2"),
    ]
    reply = HttpResponse(204, headers=[("Proxy-Connection", "close"), ("X-Text", " a\r\nb: c ")])
    assert head_of(reply) == [(b":status", b"204"), (b"x-text", b"a b: c")]
