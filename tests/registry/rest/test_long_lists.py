"""A long list gives way to other work, and still shows one moment."""

import asyncio

import pytest

from kubeling.registry.rest import reading
from kubeling.store import WatchCache
from tests.support.objects import named

KEYS = [(namespace, name) for namespace in ("a", "a-b", "b") for name in "123"]


@pytest.mark.parametrize("limit", [2, 4, 5, 9, 100])
def test_writes_between_its_turns_do_not_show(monkeypatch, limit):
    def write(key, deleted=False):
        obj = named(key[1], namespace=key[0])
        cache.publish("things", key, obj, cache.revision + 1, deleted)

    async def disturb():
        for namespace, name in reversed(KEYS):
            write((namespace, name), deleted=name != "2")
            write((namespace, f"{name}-new"))
            await asyncio.sleep(0)

    async def listing():
        scan = reading.scan_in_turns(table, "", None, cache.revision, limit)
        return (await asyncio.gather(scan, disturb()))[0]

    monkeypatch.setattr(reading, "_SCANNED_AT_ONCE", 2)
    table = (cache := WatchCache()).table("things")
    for key in KEYS:
        write(key)
    before = table.scan()
    assert asyncio.run(listing()) == before[:limit]
