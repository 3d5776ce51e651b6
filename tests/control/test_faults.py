import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection

import pytest
from urllib3.exceptions import ProtocolError

from kubeling import NotFound, SetupError
from tests.support.api import Api
from tests.support.objects import config_map, deployment, names
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
WEB = "/apis/apps/v1/namespaces/default/deployments/web"


@pytest.fixture
def client(cluster):
    with contextlib.closing(Api(cluster.kubeconfig)) as client:
        yield client


def test_a_conflict_strikes_as_often_as_asked_and_writes_nothing(cluster, client):
    cluster.apply([config_map("a"), config_map("b")])
    fault = cluster.fail_requests(409, verbs="update,patch", resource="cm", name="a", times=2)
    change = {"data": {"k": "v"}}
    assert [client.get(f"{MAPS}/a").code, client.patch(f"{MAPS}/b", change).code] == [200, 200]
    refused = client.patch(f"{MAPS}/a", change)
    assert (refused.code, refused.body["reason"]) == (409, "Conflict")
    assert "data" not in cluster.get("cm", "a")
    assert [client.patch(f"{MAPS}/a", change).code for _ in range(2)] == [409, 200]
    assert fault.hits == 2


def test_throttling_says_when_to_retry_and_spares_the_cluster_itself(cluster, client):
    with cluster.fail_requests(429):
        reply = client.get(MAPS)
        cluster.apply(deployment("web"))
        cluster.wait_for("deployment", "web", "Available")
    assert (reply.code, reply.body["reason"]) == (429, "TooManyRequests")
    assert reply.headers["Retry-After"] == "1"
    assert client.get(MAPS).code == 200


def test_requests_are_chosen_by_subresource_namespace_and_user(cluster, client):
    cluster.apply(deployment("web"))
    cluster.fail_requests(500, resource="deployments/status")
    cluster.fail_requests(503, namespace="kube-system")
    cluster.fail_requests(504, user="somebody-else")
    paths = (WEB, f"{WEB}/status", "/api/v1/namespaces/kube-system/pods")
    assert [client.get(path).code for path in paths] == [200, 500, 503]


def test_a_stalled_request_goes_on_when_the_fault_is_lifted(cluster, client):
    with ThreadPoolExecutor() as pool:
        with cluster.stall_requests(verbs="create") as fault:
            posting = pool.submit(client.post, MAPS, config_map("slow"))
            eventually(lambda: fault.hits)
            cluster.advance(minutes=1)
            assert "slow" not in names(cluster.list("configmaps"))
        assert posting.result().code == 201


def test_an_expired_watch_ends_with_gone_and_cannot_resume(cluster, client):
    since = client.get(MAPS).ok()["metadata"]["resourceVersion"]
    with client.watch(MAPS, resourceVersion=since) as events:
        cluster.apply(config_map("a"))
        assert next(events)["type"] == "ADDED"
        cluster.expire_watches("configmaps")
        assert [(e["type"], e["object"]["code"]) for e in events] == [("ERROR", 410)]
    with client.watch(MAPS, resourceVersion=since) as events:
        assert next(events)["object"]["reason"] == "Expired"
    fresh = client.get(MAPS).ok()["metadata"]["resourceVersion"]
    with client.watch(MAPS, resourceVersion=fresh) as events:
        cluster.apply(config_map("b"))
        assert next(events)["object"]["metadata"]["name"] == "b"


@pytest.mark.parametrize(
    ("code", "requests", "error"),
    [
        (200, {}, SetupError),
        (500, {"verbs": "post"}, SetupError),
        (500, {"resource": "pods/mood"}, SetupError),
        (500, {"resource": "unicorns"}, NotFound),
        (500, {"verbs": "create", "name": "a"}, SetupError),
        (500, {"resource": "nodes", "namespace": "default"}, SetupError),
        (500, {"verb": "get"}, TypeError),
    ],
)
def test_a_fault_that_could_never_strike_is_refused(cluster, code, requests, error):
    with pytest.raises(error):
        cluster.fail_requests(code, **requests)


def test_the_first_requests_may_pass(cluster, client):
    fault = cluster.fail_requests(500, verbs="list", skip=2, times=1)
    assert [client.get(MAPS).code for _ in range(4)] == [200, 200, 500, 200]
    assert (fault.hits, fault.ended) == (1, True)


def test_a_write_takes_effect_though_its_reply_is_lost(cluster, client):
    cluster.lose_replies(verbs="create", times=1)
    with pytest.raises(ProtocolError):
        client.post(MAPS, config_map("a"))
    assert client.post(MAPS, config_map("a")).body["reason"] == "AlreadyExists"


def test_an_error_may_stand_in_for_the_lost_reply_of_any_outcome(cluster, client):
    with cluster.lose_replies(504, verbs="create") as fault:
        assert [client.post(MAPS, config_map("a")).code for _ in range(2)] == [504, 504]
    assert (fault.hits, "a" in names(cluster.list("configmaps"))) == (2, True)


def test_a_stalled_write_is_dropped_if_its_client_has_gone(cluster, client):
    body = json.dumps(config_map("orphan"))
    for _ in range(5):  # the lift comes at once, and must not overtake the news
        link = HTTPSConnection(client.url.removeprefix("https://"), context=client.tls)
        with cluster.stall_requests(verbs="create") as fault, contextlib.closing(link):
            link.request("POST", MAPS, body)
            eventually(lambda fault=fault: fault.hits)
        client.post(MAPS, config_map("later"))
        cluster.settle()
    assert names(cluster.list("configmaps")) == ["kube-root-ca.crt", "later"]


def test_an_open_watch_falls_behind_and_catches_up_in_order(cluster, client):
    since = client.get(MAPS).ok()["metadata"]["resourceVersion"]
    with (
        client.watch("/api/v1/configmaps", resourceVersion=since) as everywhere,
        client.watch("/api/v1/namespaces", resourceVersion=since) as namespaces,
        ThreadPoolExecutor() as pool,
    ):
        first = pool.submit(next, everywhere)
        with cluster.delay_watches(resource="configmaps", namespace="default") as fault:
            cluster.apply(config_map("a"))
            eventually(lambda: fault.hits)
            cluster.delete("configmap", "a")
            cluster.patch("namespace", "default", {"metadata": {"labels": {"a": "b"}}})
            assert next(namespaces)["type"] == "MODIFIED"
            cluster.advance(minutes=5)
            assert not first.done()
        assert [first.result()["type"], next(everywhere)["type"]] == ["ADDED", "DELETED"]


def test_a_delay_of_some_seconds_needs_no_lift(cluster, client):
    fault = cluster.delay_watches(0.05)
    with client.watch(MAPS) as events:
        assert next(events)["object"]["metadata"]["name"] == "kube-root-ca.crt"
    assert (fault.hits, fault.ended) == (1, False)


@pytest.mark.parametrize(
    ("method", "arguments", "error"),
    [
        ("stall_requests", {"skip": -1}, SetupError),
        ("lose_replies", {"code": 201}, SetupError),
        ("delay_watches", {"seconds": 0}, SetupError),
        ("delay_watches", {"times": 1}, TypeError),
    ],
)
def test_other_faults_check_their_arguments_too(cluster, method, arguments, error):
    with pytest.raises(error):
        getattr(cluster, method)(**arguments)
