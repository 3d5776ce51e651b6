"""The two Event APIs, which show the same objects."""

import pytest

from tests.support.objects import named, names


@pytest.fixture
def events(api, namespace):
    path = f"/apis/events.k8s.io/v1/namespaces/{namespace}/events"
    body = named("first") | {
        "eventTime": "2025-01-01T00:00:00.000000Z",
        "regarding": {"kind": "Pod", "namespace": namespace, "name": "web"},
        "reportingController": "example.com/tests",
        "reportingInstance": "one",
        "action": "Pull",
        "reason": "Pulled",
        "note": "It is here",
        "type": "Normal",
    }
    api.post(path, body).ok()
    return path


def test_each_api_sees_what_the_other_wrote(api, core, events):
    event = api.patch(f"{core}/events/first", {"count": 3}).ok()
    assert (event["message"], event["involvedObject"]["name"]) == ("It is here", "web")
    assert api.get(f"{events}/first").ok()["deprecatedCount"] == 3
    with api.watch(events) as changes:
        assert next(changes)["object"]["note"] == "It is here"
    api.delete(f"{events}/first").ok()
    assert api.items(f"{core}/events") == []


def test_the_newer_api_changes_nothing_but_the_series(api, events):
    series = {"count": 2, "lastObservedTime": "2025-01-01T00:01:00.000000Z"}
    assert api.patch(f"{events}/first", {"series": series}).ok()["series"] == series
    assert api.patch(f"{events}/first", {"note": "other"}).fields == {"message"}


def test_each_api_selects_by_its_own_field_names(api, core, events):
    own = "regarding.name=web,reportingController=example.com/tests"
    older = "involvedObject.name=web,source=example.com/tests"
    assert names(api.items(events, fieldSelector=own)) == ["first"]
    assert names(api.items(f"{core}/events", fieldSelector=older)) == ["first"]
    assert api.get(events, fieldSelector=older).code == 400


def test_both_apis_show_the_same_row(core, events, row):
    shown = row(f"{events}/first")
    assert shown == row(f"{core}/events/first")
    assert (shown["Object"], shown["Source"]) == ("pod/web", "example.com/tests, one")
