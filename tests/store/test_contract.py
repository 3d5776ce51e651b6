import asyncio

import pytest

from kubeling.store import Compacted, MemoryStore, Write, WriteConflict, mirror
from kubeling.store.sqlite import SqliteStore


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    store = MemoryStore() if request.param == "memory" else SqliteStore(tmp_path / "state.db")
    yield store
    asyncio.run(store.close())


def write(name, expected=0, **fields):
    return Write("things", ("", name), {"metadata": {"name": name}, **fields}, expected)


def commit_together(store, *writes):
    async def commit():
        return await asyncio.gather(*map(store.commit, writes), return_exceptions=True)

    return asyncio.run(commit())


def test_of_rival_writes_exactly_one_wins(store):
    first, *others = commit_together(store, *(write("a", n=n) for n in range(5)))
    assert store.mirror.table("things").get(("", "a")) == first
    assert [type(outcome) for outcome in others] == [WriteConflict] * 4


def test_each_write_has_a_revision_of_its_own_and_is_heard_in_order(store):
    heard = []
    store.mirror.table("things").listen(lambda change: heard.append(change.revision))
    stored = commit_together(store, *(write(f"n{n}") for n in range(50)))
    assert [int(obj["metadata"]["resourceVersion"]) for obj in stored] == heard == [*range(2, 52)]


def test_the_past_can_be_read_as_far_as_history_reaches(store, monkeypatch):
    monkeypatch.setattr(mirror, "HISTORY", 2)
    for revision in (0, 2, 3, 4):
        commit_together(store, write("a", revision, was=revision))
    table = store.mirror.table("things")
    assert [obj["was"] for obj in table.scan(at=3)] == [2]
    with pytest.raises(Compacted):
        list(table.scan(at=2))
