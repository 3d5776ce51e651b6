from kubeling.registry.client import LocalClient
from tests.support.objects import pod, times_seen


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
