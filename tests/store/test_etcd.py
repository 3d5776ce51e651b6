import json
import shutil

import pytest

from kubeling.machinery.objects import name_of, revision_of
from kubeling.store import Compacted, StoreError, Unavailable
from kubeling.store.etcd import keyspace
from kubeling.store.etcd import store as etcd_store
from tests.store.things import deletion, things, write
from tests.support.etcd import Member, running
from tests.support.waiting import eventually

pytestmark = pytest.mark.reference


def test_a_read_sees_what_another_process_has_written(etcd, open_etcd, call):
    one, other = open_etcd(etcd), open_etcd(etcd)
    revision = 0
    for count in range(50):
        revision = revision_of(written := call(one.commit(write("a", revision, n=count))))
        call(other.catch_up())
        assert things(other).get(("", "a")) == written


def test_more_than_fits_in_one_reply_is_loaded_in_pages(etcd, open_etcd, call):
    first = open_etcd(etcd)
    for count in range(20):
        call(first.commit(write(f"n{count}", text="x" * 1_000_000)))
    assert list(things(open_etcd(etcd)).scan()) == list(things(first).scan())


@pytest.mark.parametrize("limit", [("KEPT_REVISIONS", 10), ("KEPT_BYTES", 10_000)])
def test_old_revisions_are_compacted(etcd, open_etcd, call, monkeypatch, limit):
    monkeypatch.setattr(etcd_store, *limit)
    store, revision = open_etcd(etcd), 0
    for _ in range(40):
        revision = revision_of(call(store.commit(write("a", revision, text="x" * 1000))))
    assert "compacted" in etcd.etcdctl("get", "x", f"--rev={revision - 22}", check=False).stderr
    etcd.etcdctl("get", "x", f"--rev={revision - 8}")


def test_a_full_etcd_refuses_writes_until_it_has_room(tmp_path, open_etcd, call):
    with running(Member(tmp_path, quota_backend_bytes=500_000)) as (etcd,):
        store = open_etcd(etcd)
        with pytest.raises(StoreError, match="alarm disarm"):
            call(store.commit(write("big", text="x" * 600_000)))
        call(store.catch_up())
        etcd.etcdctl("alarm", "disarm")
        call(store.commit(write("small")))
        assert list(things(store).named()) == ["small"]


def test_an_etcd_that_has_gone_back_is_not_trusted(etcd, open_etcd, call):
    store, data, copy = open_etcd(etcd), etcd.folder / etcd.name, etcd.folder / "copy"
    shutil.copytree(data, copy)
    call(store.commit(write("lost")))
    etcd.kill()
    etcd.flags["data-dir"] = copy
    etcd.start()
    etcd.wait()
    for work in (store.catch_up, lambda: store.commit(write("new"))):
        with pytest.raises(Unavailable, match="older state"):
            call(work())


def test_a_process_that_missed_compacted_changes_skips_ahead(etcd, open_etcd, call):
    behind, heard, gaps = open_etcd(etcd), [], []
    kept, gone, reborn = (call(behind.commit(write(name))) for name in ("kept", "gone", "reborn"))
    things(behind).listen(lambda change: heard.append((name_of(change.obj), change.deleted)))
    behind.cache.on_gap(lambda: gaps.append(len(heard)))
    etcd.kill()
    away = Member(etcd.folder)  # the same data, where `behind` cannot find it
    with running(away):
        other = open_etcd(away)
        for change in (deletion(gone), deletion(reborn), write("reborn", uid="2"), write("new")):
            last = call(other.commit(change))
        away.etcdctl("compact", revision_of(last), "--physical")
    etcd.start()
    call(behind.catch_up())
    assert list(things(behind).scan()) == list(things(other).scan())
    assert heard == [("gone", True), ("reborn", True), ("reborn", False), ("new", False)]
    assert gaps == [0]
    with pytest.raises(Compacted):
        things(behind).changes_since(revision_of(kept))


def test_a_minority_may_fail_but_a_majority_stops_all_clearly(tmp_path, open_etcd, call):
    with running(*(Member(tmp_path, name) for name in "abc")) as members:
        store = open_etcd(*members)
        members[0].pause()
        eventually(lambda: _succeeds(call, store.catch_up()))
        call(store.commit(write("a")))
        members[1].kill()
        with pytest.raises(Unavailable, match="quorum"):
            call(store.catch_up())
        members[0].resume()
        eventually(lambda: _succeeds(call, store.catch_up()))
        call(store.commit(write("b")))
        assert sorted(things(store).named()) == ["a", "b"]


def test_a_newer_format_is_refused_and_left_alone(etcd, service):
    record = json.dumps({"format_version": keyspace.FORMAT_VERSION + 1})
    etcd.etcdctl("put", "/kubeling/cluster", record)
    result = service.up("--runtime=simulated", f"--etcd={etcd.url}", check=False)
    assert "upgrade Kubeling" in result.stderr
    assert etcd.etcdctl("get", "--prefix", "/").stdout.splitlines() == ["/kubeling/cluster", record]


def _succeeds(call, work):
    try:
        call(work)
    except Unavailable:
        return False
    return True
