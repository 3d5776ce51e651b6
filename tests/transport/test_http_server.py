import contextlib
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeling import Cluster
from kubeling.transport.messages import Peer, UnreadableRequest
from kubeling.transport.parsing import RequestParser
from tests.support import wire
from tests.support.api import Api

STREAM = (
    wire.head("POST", "/a?b=c", Content_Length=3)
    + b"one"
    + wire.head("PUT", "/d", Transfer_Encoding="chunked")
    + b"2\r\ntw\r\n1\r\no\r\n0\r\nImpersonate-User: late\r\n\r\n"
    + wire.head("GET", "/e", Connection="Upgrade", Upgrade="raw")
    + b"early"
)


def parsed(pieces):
    requests, pieces = [], iter(pieces)
    parser = RequestParser(Peer("", None, None, None), lambda each: requests.append(each.request))
    for piece in pieces:
        if (early := parser.feed(piece)) is not None:
            return requests, early + b"".join(pieces)
    return requests, None


@given(st.lists(st.integers(0, len(STREAM))).map(sorted))
def test_requests_are_the_same_however_the_bytes_are_split(cuts):
    requests, early = parsed(STREAM[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))
    assert [(each.path, each.body) for each in requests] == [
        ("/a", b"one"),
        ("/d", b"two"),
        ("/e", b""),
    ]
    assert (early, requests[1].header("impersonate-user")) == (b"early", "")


@given(st.integers(0, len(STREAM)), st.binary(max_size=8), st.integers(0, 8))
def test_damage_is_refused_and_nothing_else_goes_wrong(start, inserted, removed):
    with contextlib.suppress(UnreadableRequest):
        requests, _ = parsed([STREAM[:start] + inserted + STREAM[start + removed :]])
        assert len(requests) <= 3


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"nonsense\r\n\r\n", b"400"),
        (wire.head("POST", "/", Content_Length=1, Transfer_Encoding="chunked"), b"400"),
        (wire.head("POST", "/", Content_Length=1 << 30), b"413"),
        (b"GET / HTTP/1.1\r\nLong: " + b"a" * (2 << 20), b"431"),
        (b"GET / HTTP/1.1\r\n" + b"a:\r\n" * 20_000, b"431"),
        (wire.head("GET", "/livez?" + "a&" * 20_000), b"400"),
    ],
    ids=["no HTTP", "two lengths", "a large body", "large headers", "many headers", "a long query"],
)
def test_what_is_no_request_gets_a_status(kubeling_api, sent, status):
    with wire.connect(kubeling_api) as connection:
        connection.sendall(sent)
        assert wire.read_until(connection, b'"kind":"Status"').split()[1] == status


def test_pipelined_requests_are_all_answered(kubeling_api):
    with wire.connect(kubeling_api) as connection:
        connection.sendall(wire.head("GET", "/livez") * 40 + wire.head("GET", "/absent"))
        assert wire.read_until(connection, b"404 page").count(b"200 OK") == 40


def test_a_body_that_is_cut_short_is_refused(kubeling_api):
    with wire.connect(kubeling_api) as connection:
        connection.sendall(wire.head("POST", "/api/v1/namespaces", Content_Length=99) + b"{")
        connection.setblocking(False)
        with contextlib.suppress(ssl.SSLWantReadError):
            connection.unwrap()  # says that no more will come
        connection.settimeout(60)
        assert wire.read_until(connection, b"cut short").split()[1] == b"400"


def test_a_request_that_never_ends_is_dropped(monkeypatch):
    monkeypatch.setattr("kubeling.transport.connection.REQUEST_SECONDS", 1)
    with (
        Cluster(nodes=0, clock="virtual") as cluster,
        wire.connect(Api(cluster.kubeconfig)) as slow,
    ):
        slow.sendall(b"GET / HT")
        assert wire.read_until(slow, b'"kind":"Status"').split()[1] == b"408"
