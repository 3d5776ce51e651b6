import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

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
        (500, {"verb": "get"}, TypeError),
    ],
)
def test_a_fault_that_could_never_strike_is_refused(cluster, code, requests, error):
    with pytest.raises(error):
        cluster.fail_requests(code, **requests)
