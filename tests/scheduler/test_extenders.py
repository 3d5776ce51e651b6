import json

import pytest

from tests.support.objects import condition, container, names, pod, times_seen
from tests.support.scheduling import complaint, placements, wanting
from tests.support.webhook import Webhook

CRITICAL = {"priorityClassName": "system-node-critical"}


@pytest.fixture
def server():
    with Webhook() as server:
        yield server


@pytest.fixture
def extender(server):
    """Takes what answers each verb, and gives the extender's settings."""

    def reply(answer, body):
        result = answer(body)
        return result if isinstance(result, tuple) else (200, json.dumps(result).encode())

    def settings(**answers):
        for verb, answer in answers.items():
            server.serve_bodies(f"/x/{verb}", lambda body, answer=answer: reply(answer, body))
        url, tls = f"https://127.0.0.1:{server.port}/x/", {"caData": server.ca_bundle}
        own = {"urlPrefix": url, "tlsConfig": tls, "nodeCacheCapable": True, "weight": 100}
        return own | {f"{verb}Verb": verb for verb in answers}

    return settings


def only(*allowed):
    def answer(body):
        refused = {name: "not on the list" for name in body["NodeNames"] if name not in allowed}
        return {
            "NodeNames": [name for name in body["NodeNames"] if name in allowed],
            "FailedNodes": refused,
        }

    return answer


def test_it_filters_whole_nodes_and_scores_them(configured, extender):
    def all_but_first(body):
        return {"nodes": {"items": body["Nodes"]["items"][1:]}, "failedNodes": None}

    def last_is_best(body):
        return [
            {"Host": names(body["Nodes"]["items"])[-1], "Score": 10},
            {"host": "node-1", "score": 10},
        ]

    settings = extender(filter=all_but_first, prioritize=last_is_best) | {"nodeCacheCapable": False}
    cluster = configured(extenders=[settings])
    cluster.apply([pod("a"), pod("b")])
    assert placements(cluster) == {"a": "node-3", "b": "node-3"}


def test_its_reasons_are_reported_and_it_is_asked_again(configured, extender):
    allowed = []
    cluster = configured(extenders=[extender(filter=lambda body: only(*allowed)(body))])
    cluster.apply(pod("p"))
    assert complaint(cluster, "p").startswith("0/3 nodes are available: 3 not on the list.")
    allowed.append("node-2")
    cluster.advance(seconds=1)
    assert placements(cluster) == {"p": "node-2"}


def test_a_change_while_it_is_being_asked_is_not_lost(configured, extender):
    def slow_to_refuse(body):
        cluster.patch("nodes", "node-2", {"metadata": {"labels": {"pick": "me"}}})
        return only("node-2")(body)

    cluster = configured(extenders=[extender(filter=slow_to_refuse)])
    cluster.patch("nodes", "node-1", {"metadata": {"labels": {"pick": "me"}}})
    cluster.apply(pod("p", nodeSelector={"pick": "me"}))
    assert placements(cluster) == {"p": "node-2"}


def test_it_binds_only_the_pods_that_use_its_resource(configured, extender):
    def bind(body):
        target = {"apiVersion": "v1", "kind": "Binding", "target": {"name": "node-2"}}
        cluster.apply(target | {"metadata": {"name": body["PodName"]}})
        bound.append(body["PodName"])
        return {}

    bound, managed = [], [{"name": "example.com/dongle", "ignoredByScheduler": True}]
    cluster = configured(extenders=[extender(bind=bind) | {"managedResources": managed}])
    main = container(resources={"limits": {"example.com/dongle": "1"}})
    cluster.apply([pod("dongle", containers=[main]), pod("plain")])
    assert all(placements(cluster).values())
    assert (bound, placements(cluster)["dongle"]) == (["dongle"], "node-2")


def test_a_binding_that_fails_gives_its_room_back(configured, extender):
    cluster = configured(nodes=1, extenders=[extender(bind=lambda _: {"Error": "no"})])
    cluster.apply([wanting("a", "8"), wanting("b", "8")])
    assert (complaint(cluster, "a"), complaint(cluster, "b")) == ("no", "no")
    cluster.advance(seconds=25)  # after 1, 3, 7, 15 and 25
    events = cluster.list("events", fields="involvedObject.name=a")
    assert [times_seen(each) for each in events if each["message"] == "no"] == [6]


def test_a_pod_is_bound_without_an_ignorable_one_that_fails_to_bind(configured, extender):
    settings = extender(bind=lambda _: {"Error": "no"}) | {"ignorable": True}
    cluster = configured(nodes=1, extenders=[settings])
    cluster.apply(pod("p"))
    assert placements(cluster) == {"p": "node-1"}


def test_an_ignorable_one_is_asked_last(configured, extender):
    def fussy(body):
        offered.append(body["NodeNames"])
        return only("node-2", "node-3")(body)

    offered, both = [], extender(first=fussy, second=only("node-3"))
    shared = {name: value for name, value in both.items() if not name.endswith("Verb")}
    extenders = [
        shared | {"filterVerb": "first", "ignorable": True},
        shared | {"filterVerb": "second"},
    ]
    cluster = configured(extenders=extenders)
    cluster.apply(pod("p"))
    assert (placements(cluster), offered) == ({"p": "node-3"}, [["node-3"]])


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((500, b""), "code 500"),
        ((200, b"<html>"), "JSON is malformed"),
        ({"NodeNames": "all"}, "cannot be read"),
        ({"NodeNames": ["node-9"]}, "not in the input node list"),
        ({"Error": "out of order"}, "out of order"),
        (None, "context deadline exceeded"),
    ],
)
def test_a_failure_holds_a_pod_up_unless_it_is_ignorable(
    configured, extender, server, reply, words
):
    settings = extender(filter=lambda _: reply or server.released.wait())
    settings |= {} if reply else {"httpTimeout": "50ms"}
    strict, lenient = (configured(extenders=[settings | {"ignorable": i}]) for i in (False, True))
    for cluster in (strict, lenient):
        cluster.apply(pod("p"))
    assert words in complaint(strict, "p")
    assert condition(strict.get("pods", "p"), "PodScheduled")["reason"] == "SchedulerError"
    assert placements(lenient)["p"]


def filled_up(cluster):
    cluster.apply([wanting(f"on-{n}", "8", nodeName=f"node-{n}") for n in (1, 2, 3)])
    cluster.apply(wanting("urgent", "8", **CRITICAL))
    cluster.advance(minutes=1)
    return placements(cluster)


def test_it_chooses_among_the_victims(configured, extender):
    def second(body):
        return {"NodeNameToMetaVictims": {"node-2": body["NodeNameToMetaVictims"]["node-2"]}}

    after = filled_up(configured(extenders=[extender(preempt=second)]))
    assert after == {"on-1": "node-1", "urgent": "node-2", "on-3": "node-3"}


def test_nobody_is_evicted_from_a_node_that_it_would_refuse(configured, extender):
    after = filled_up(configured(extenders=[extender(filter=only("node-3"))]))
    assert after == {"on-1": "node-1", "on-2": "node-2", "urgent": "node-3"}
