import contextlib
from itertools import islice

import pytest
import yaml

from kubeling import Cluster
from tests.support.api import Api
from tests.support.objects import config_map, names, pod

TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}


@pytest.fixture
def maps(api, core):
    for name, tier in zip("abcde", ("web", "web", "db", "db", "cache"), strict=True):
        api.post(f"{core}/configmaps", config_map(name, labels={"tier": tier})).ok()
    return f"{core}/configmaps"


@pytest.mark.parametrize(
    ("labels", "fields", "expected"),
    [
        ("tier=web", "", "ab"),
        ("tier in (db, cache)", "", "cde"),
        ("tier,tier!=db", "", "abe"),
        ("tier", "metadata.name!=a", "bcde"),
        ("", "metadata.name=c", "c"),
    ],
)
def test_selectors(api, maps, labels, fields, expected):
    assert names(api.items(maps, labelSelector=labels, fieldSelector=fields)) == list(expected)


@pytest.mark.parametrize(
    "query", [{"labelSelector": "a b"}, {"fieldSelector": "data=1"}, {"limit": "x"}]
)
def test_a_bad_query_is_refused(api, core, query):
    assert api.get(f"{core}/configmaps", **query).code == 400


def test_pages_show_one_moment(api, maps):
    page = api.get(maps, limit=2, labelSelector="tier").ok()
    api.delete(f"{maps}/d").ok()
    api.post(maps, config_map("cc", labels={"tier": "new"})).ok()
    rest = api.items(maps, labelSelector="tier", **{"continue": page["metadata"]["continue"]})
    assert names(page["items"] + rest) == list("abcde")


def test_a_watch_resumes_from_a_list(api, maps):
    version = api.get(maps).ok()["metadata"]["resourceVersion"]
    api.patch(f"{maps}/a", {"data": {"k": "v"}}).ok()
    with api.watch(maps, resourceVersion=version, labelSelector="tier=web") as events:
        api.patch(f"{maps}/c", {"metadata": {"labels": {"tier": "web"}}}).ok()
        api.patch(f"{maps}/b", {"metadata": {"labels": {"tier": "db"}}}).ok()
        api.delete(f"{maps}/a").ok()
        seen = [(e["type"], e["object"]["metadata"]["name"]) for e in islice(events, 4)]
    assert seen == [("MODIFIED", "a"), ("ADDED", "c"), ("DELETED", "b"), ("DELETED", "a")]


def test_a_watch_begins_with_what_is_there_and_ends_at_its_time_out(api, maps):
    with api.watch(maps, labelSelector="tier=db", timeoutSeconds=1) as events:
        assert sorted(names(event["object"] for event in events)) == ["c", "d"]


def test_a_table_has_the_columns_of_kubectl(api, core):
    api.post(f"{core}/pods", pod("p", nodeName="n1")).ok()
    table = api.get(f"{core}/pods", headers=TABLE).ok()
    row = dict(
        zip((c["name"] for c in table["columnDefinitions"]), table["rows"][0]["cells"], strict=True)
    )
    assert {"Name": "p", "Ready": "0/1", "Status": "Pending", "Node": "n1"}.items() <= row.items()


@pytest.mark.parametrize(
    "path", ["/api/v1/absent", "/apis/absent/v1", "/api/v1/namespaces/default/nodes"]
)
def test_an_unknown_path_is_not_found(api, path):
    assert api.get(path).code == 404


@pytest.fixture(scope="module")
def crowded():
    with Cluster(nodes=0) as cluster, contextlib.closing(Api(cluster.kubeconfig)) as api:
        cluster.apply([config_map(f"n{n:04}", labels={"odd": str(n % 2)}) for n in range(2300)])
        yield api


@pytest.mark.parametrize(
    "headers",
    [{}, {"User-Agent": "curl"}, {"Accept": "application/yaml"}, TABLE],
    ids=["json", "indented", "yaml", "table"],
)
def test_a_long_list_is_whole_and_in_order(crowded, headers):
    path, query = "/api/v1/namespaces/default/configmaps", {"labelSelector": "odd=1"}
    text = crowded.get(path, headers=headers, **query).text
    body = yaml.load(text, yaml.CSafeLoader)
    items = body.get("items") or [row["object"] for row in body["rows"]]
    assert names(items) == [f"n{n:04}" for n in range(1, 2300, 2)]
    assert body["metadata"]["resourceVersion"]
