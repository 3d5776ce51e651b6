from kubeling.registry.client import LocalClient
from tests.support.objects import container, pod, times_seen
from tests.support.pods import scripted


def test_an_event_whose_write_crashes_is_written_at_the_next_try(cluster, monkeypatch, caplog):
    create, crashed = LocalClient.create, []

    async def crashing_once(client, resource, obj, *rest):
        if obj.get("reason") == "Scheduled" and not crashed:
            crashed.append(obj)
            raise OSError("too many open files")
        return await create(client, resource, obj, *rest)

    monkeypatch.setattr(LocalClient, "create", crashing_once)
    cluster.apply(pod("web"))
    cluster.advance(10)
    assert [times_seen(event) for event in cluster.list("events", fields="reason=Scheduled")] == [1]
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [OSError]
    caplog.clear()


def test_repeats_beyond_the_rate_limit_count_in_the_next_that_is_written(cluster):
    def count_after_failing(times):
        for ready in ("false", "true") * times:
            cluster.patch("pod", "web", {"metadata": {"annotations": scripted(ready=ready)}})
            cluster.advance(1)
        (event,) = cluster.list("events", fields="reason=Unhealthy")
        return event["count"]

    probe = {"httpGet": {"port": 80}, "periodSeconds": 1, "failureThreshold": 1}
    cluster.apply(pod("web", containers=[container(readinessProbe=probe)]))
    assert count_after_failing(30) == 25
    cluster.advance(minutes=5)
    assert count_after_failing(1) == 31
