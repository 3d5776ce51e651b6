from kubeling import Cluster
from kubeling.registry.controllers import event_ttl
from tests.support.objects import named, names, pod

INVALID = "kubernetes.io/legacy-token-invalid-since"


def event(name, count=1):
    subject = {"involvedObject": {"namespace": "default"}, "count": count}
    return {"apiVersion": "v1", "kind": "Event"} | named(name) | subject


def token(name, **labels):
    meta = named(name, labels=labels, annotations={"kubernetes.io/service-account.name": "old"})
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/service-account-token",
    } | meta


def test_an_event_lasts_an_hour_from_its_last_write_with_no_controller():
    with Cluster(nodes=0, clock="virtual", disable="controllers") as cluster:
        cluster.apply([event("once"), event("twice")])
        cluster.advance(minutes=59)
        cluster.apply(event("twice", count=2))
        assert names(cluster.list("events")) == ["once", "twice"]
        with cluster.fork() as copy:
            copy.advance(minutes=59)
            assert names(copy.list("events")) == ["twice"]
            copy.advance(minutes=1)
            assert copy.list("events") == []


def test_the_oldest_events_make_room_for_new_ones(monkeypatch):
    monkeypatch.setattr(event_ttl, "MOST_EVENTS", 4)
    monkeypatch.setattr(event_ttl, "_TRIMMED_AT_ONCE", 2)
    with Cluster(nodes=0, clock="virtual") as cluster:
        for name in "edcba":
            cluster.apply(event(name))
        cluster.settle()
        assert names(cluster.list("events")) == ["a", "b", "c"]


def test_an_unused_generated_token_is_invalidated_and_then_deleted():
    with Cluster(nodes=0, clock="virtual", seed=1) as cluster:
        listed = [{"name": name} for name in ("idle", "mounted", "used")]
        cluster.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "secrets": listed} | named("old")
        )
        used = token("used", **{"kubernetes.io/legacy-token-last-used": "2030-06-01"})
        volume = {"name": "token", "secret": {"secretName": "mounted"}}
        cluster.apply([token("idle"), token("manual"), token("mounted"), used])
        cluster.apply(pod("user", volumes=[volume]))
        cluster.advance(days=367)
        assert names(cluster.list("secrets", labels=INVALID)) == ["idle"]
        cluster.advance(days=366)
        assert names(cluster.list("secrets")) == ["manual", "mounted", "used"]
        assert names(cluster.list("secrets", labels=INVALID)) == ["used"]
