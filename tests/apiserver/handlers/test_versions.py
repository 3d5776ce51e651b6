"""What `resourceVersion` means to a list and to a watch."""

import json
import os
from itertools import islice

import pytest

from kubeling.registry.rest.reading import TOKEN_SECONDS
from tests.support.api import Api
from tests.support.custom import DEFINITIONS, definition
from tests.support.objects import config_map, names
from tests.support.programs import kubectl_for
from tests.support.waiting import eventually
from tests.support.websocket import connect

OURS = {"labelSelector": "ours"}
STREAMED = {"resourceVersionMatch": "NotOlderThan", "allowWatchBookmarks": "true"}


def fill(api, path):
    for name in "abc":
        api.post(path, config_map(name, labels={"ours": ""})).ok()
    return path


def version_of(obj):
    return obj["metadata"]["resourceVersion"]


@pytest.fixture
def maps(api, core):
    return fill(api, f"{core}/configmaps")


@pytest.fixture
def own(cluster):
    """A server of the test's own, and the path of three ConfigMaps on it."""
    api = Api(cluster.kubeconfig)
    return api, fill(api, "/api/v1/namespaces/default/configmaps")


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("resourceVersionMatch=Exact", "resourceVersionMatch"),
        ("resourceVersionMatch=Exact&resourceVersion=0", "resourceVersionMatch"),
        ("resourceVersionMatch=Newest&resourceVersion=1", "resourceVersionMatch"),
        ("resourceVersionMatch=NotOlderThan&resourceVersion=0&continue=x", "resourceVersionMatch"),
        ("sendInitialEvents=false", "sendInitialEvents"),
        ("watch=1&resourceVersionMatch=NotOlderThan", "resourceVersionMatch"),
        ("watch=1&sendInitialEvents=true", "resourceVersionMatch"),
    ],
)
def test_options_that_do_not_go_together(api, query, field):
    reply = api.get(f"/api/v1/namespaces?{query}")
    assert (reply.code, field in reply.fields) == (422, True)


def test_an_exact_version_shows_the_past(api, maps):
    then = {"resourceVersion": version_of(api.get(maps).ok())} | OURS
    api.delete(f"{maps}/a").ok()
    assert names(api.items(maps, resourceVersionMatch="Exact", **then)) == list("abc")
    assert names(api.items(maps, limit=9, **then)) == list("abc")
    eventually(lambda: names(api.items(maps, **then)) == list("bc"))


def test_version_zero_knows_no_pages(api, maps):
    eventually(lambda: len(api.items(maps, resourceVersion=0, limit=1, **OURS)) == 3)


def test_a_version_from_the_future_is_too_large(api):
    reply = api.get("/api/v1/namespaces", resourceVersion=10**12)
    assert (reply.code, reply.body["details"]["causes"][0]["reason"]) == (
        504,
        "ResourceVersionTooLarge",
    )


def test_pages_count_what_remains(api, core):
    path, counts, query = f"{core}/secrets", [], {}
    for name in "abcde":
        api.post(path, {"metadata": {"name": name}}).ok()
    for _ in range(3):
        metadata = api.get(path, limit=2, **query).ok()["metadata"]
        counts.append(metadata.get("remainingItemCount"))
        query = {"continue": metadata.get("continue")}
    assert (counts, query) == ([3, 1, None], {"continue": None})


def test_deleting_a_collection_takes_only_what_is_selected(api, maps):
    assert names(api.delete(maps, fieldSelector="metadata.name=b").ok()["items"]) == ["b"]
    assert names(api.items(maps, **OURS)) == list("ac")


def test_an_expired_token_comes_with_a_fresh_one(cluster, own):
    api, maps = own
    token = api.get(maps, limit=1, **OURS).ok()["metadata"]["continue"]
    api.delete(f"{maps}/b").ok()
    cluster.advance(seconds=TOKEN_SECONDS + 1)
    expired = api.get(maps, **OURS, **{"continue": token})
    assert (expired.code, expired.body["reason"]) == (410, "Expired")
    assert names(api.items(maps, **OURS, **expired.body["metadata"])) == ["c"]


def test_a_bookmark_says_how_far_a_quiet_watch_has_come(api, maps):
    quiet = {"labelSelector": "none", "allowWatchBookmarks": "true", "timeoutSeconds": 3}

    def bookmarked():
        """Kubernetes marks only what is written after the watch began, and promises no mark."""
        with api.watch(maps, **quiet) as events:
            latest = version_of(api.post(maps, {"metadata": {"generateName": "m"}}).ok())
            marks = [int(version_of(e["object"])) for e in events if e["type"] == "BOOKMARK"]
        return max(marks, default=0) >= int(latest)

    eventually(bookmarked)


def test_a_bookmark_also_covers_changes_from_before_the_watch(own):
    api, maps = own
    start = version_of(api.get(maps).ok())
    latest = version_of(api.patch(f"{maps}/a", {"data": {"k": "v"}}).ok())
    quiet = {"labelSelector": "none", "allowWatchBookmarks": "true", "timeoutSeconds": 3}
    with api.watch(maps, resourceVersion=start, **quiet) as events:
        marks = [int(version_of(e["object"])) for e in events if e["type"] == "BOOKMARK"]
    assert max(marks) >= int(latest)


def test_initial_events_end_with_a_bookmark(own):
    api, maps = own
    start = version_of(api.get(f"{maps}/b").ok())
    with api.watch(maps, sendInitialEvents=True, resourceVersion=start, **STREAMED, **OURS) as seen:
        api.delete(f"{maps}/a").ok()
        events = list(islice(seen, 5))
    assert [event["type"] for event in events] == ["ADDED"] * 3 + ["BOOKMARK", "DELETED"]
    assert events[3]["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}


def test_an_informer_of_client_go_fills_itself_from_initial_events(cluster, own, tmp_path):
    kubectl = kubectl_for(cluster.kubeconfig, cache=tmp_path)
    streaming = os.environ | {"KUBE_FEATURE_WatchListClient": "true"}
    log = kubectl("wait", "cm/a", "--for=jsonpath={.metadata.name}=a", "-v=6", env=streaming).stderr
    assert ("sendInitialEvents=true" in log, "limit=500" in log) == (True, False)


def test_a_watch_without_initial_events_starts_now(own):
    api, maps = own
    with api.watch(maps, sendInitialEvents=False, **STREAMED, **OURS) as events:
        api.delete(f"{maps}/b").ok()
        assert next(events)["type"] == "DELETED"


def test_clients_recover_from_a_version_that_is_too_old(cluster, own, monkeypatch, tmp_path):
    api, maps = own
    old = version_of(api.get(f"{maps}/a").ok())
    monkeypatch.setattr("kubeling.store.watch_cache.HISTORY", 2)
    for count in range(20):
        api.patch(f"{maps}/c", {"data": {"count": str(count)}}).ok()
    with api.watch(maps, resourceVersion=old) as events:
        assert [(event["type"], event["object"]["code"]) for event in events] == [("ERROR", 410)]
    assert api.get(maps, resourceVersion=old, resourceVersionMatch="Exact").code == 410
    kubectl = kubectl_for(cluster.kubeconfig, cache=tmp_path)
    kubectl("wait", "configmap/a", "--for=jsonpath={.metadata.name}=a")
    kubectl("delete", "configmap/a")
    assert api.get(f"{maps}/a").code == 404


def test_a_watch_of_one_name_cannot_be_widened(api, maps):
    path = maps.replace("/v1/", "/v1/watch/") + "/a"
    assert api.get(path, fieldSelector="metadata.name=b").code == 400


def test_a_watch_over_a_websocket(api, maps):
    url = f"{api.url.replace('https', 'wss')}{maps}?watch=1&fieldSelector=metadata.name%3Da"
    with connect(url, ssl=api.tls, origin=api.url) as socket:
        assert json.loads(socket.recv(60))["type"] == "ADDED"
        api.delete(f"{maps}/a").ok()
        assert json.loads(socket.recv(60))["type"] == "DELETED"
        assert socket.answers_ping(60)


def test_a_watch_ends_when_its_kind_is_no_longer_served(api, unique):
    group = f"{unique}.example.com"
    api.post(DEFINITIONS, definition(group)).ok()
    eventually(lambda: api.get(f"/apis/{group}/v1/widgets").code == 200)
    with api.watch(f"/apis/{group}/v1/widgets") as events:
        api.delete(f"{DEFINITIONS}/widgets.{group}").ok()
        assert [event for event in events if event["type"] != "ERROR"] == []
