import asyncio

import pytest

from kubeling.machinery.objects import revision_of
from kubeling.store import Compacted, Fence, MemoryStore, WriteConflict, watch_cache
from kubeling.store.contract import Fenced
from kubeling.store.sqlite import SqliteStore
from tests.store.things import deletion, things, write


@pytest.fixture(params=["memory", "sqlite", pytest.param("etcd", marks=pytest.mark.reference)])
def store(request, tmp_path, call, open_etcd):
    if request.param == "etcd":
        yield open_etcd(request.getfixturevalue("etcd"))
        return
    store = MemoryStore() if request.param == "memory" else SqliteStore(tmp_path / "state.db")
    yield store
    call(store.close())


async def together(store, *writes):
    return await asyncio.gather(*map(store.commit, writes), return_exceptions=True)


def test_of_rival_writes_exactly_one_wins(store, call):
    outcomes = call(together(store, *(write("a", n=n) for n in range(5))))
    winners = [each for each in outcomes if not isinstance(each, WriteConflict)]
    assert winners == [things(store).get(("", "a"))]


def test_each_write_has_a_revision_of_its_own_and_is_heard_in_order(store, call):
    heard, first = [], store.cache.revision + 1
    things(store).listen(lambda change: heard.append(change.revision))
    stored = call(together(store, *(write(f"n{n}") for n in range(50))))
    assert sorted(map(revision_of, stored)) == heard == [*range(first, first + 50)]


def test_watchers_see_the_last_state_of_what_is_deleted(store, call):
    heard = []
    created = call(store.commit(write("a")))
    things(store).listen(heard.append)
    last = call(store.commit(deletion(created | {"last": "words"})))
    assert [(c.old, c.obj, c.deleted) for c in heard] == [(created, last, True)]
    assert (last["last"], revision_of(last)) == ("words", revision_of(created) + 1)
    with pytest.raises(WriteConflict):
        call(store.commit(write("a", revision_of(created))))


def test_a_write_is_refused_once_its_fence_has_moved(store, call):
    term = revision_of(call(store.commit(write("term"))))
    fence = Fence("things", ("", "term"), term)
    call(store.commit(write("a")._replace(fence=fence)))
    call(store.commit(write("term", term)))
    with pytest.raises(Fenced):
        call(store.commit(write("b")._replace(fence=fence)))
    assert sorted(things(store).named()) == ["a", "term"]


def test_the_past_can_be_read_as_far_as_history_reaches(store, call, monkeypatch):
    monkeypatch.setattr(watch_cache, "HISTORY", 2)
    revisions = [0]
    for count in range(4):
        revisions.append(revision_of(call(store.commit(write("a", revisions[-1], n=count)))))
    assert [obj["n"] for obj in things(store).scan(at=revisions[2])] == [1]
    with pytest.raises(Compacted):
        list(things(store).scan(at=revisions[1]))


def test_fewer_changes_of_large_objects_are_remembered(store, call, monkeypatch):
    monkeypatch.setattr(watch_cache, "HISTORY_BYTES", 3500)
    revision = 0
    for count in range(6):
        revision = revision_of(call(store.commit(write("a", revision, n=count, data="x" * 1000))))
    remembered = [change.obj["n"] for change in things(store).changes_since(things(store).horizon)]
    assert remembered == ([0, 1, 2, 3, 4, 5] if isinstance(store, MemoryStore) else [3, 4, 5])


def test_a_slow_table_forgets_what_the_store_has_left_behind(store, call, monkeypatch):
    monkeypatch.setattr(watch_cache, "LASTING_HISTORY", 2)
    monkeypatch.setattr(watch_cache, "STALE_REVISIONS", 5)
    for name in "abcd":
        call(store.commit(write(name)))
    assert things(store).history_length == 4
    for name in "uvwxyz":
        call(store.commit(write(name)._replace(table="others")))
    call(store.commit(write("e")))
    assert things(store).history_length == 2
