import json

import pytest

from kubeling.model.objects import name_of, revision_of
from kubeling.store import Compacted, Unavailable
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


def test_old_revisions_are_compacted(etcd, open_etcd, call, monkeypatch):
    monkeypatch.setattr(etcd_store, "KEPT_REVISIONS", 10)
    store, revision = open_etcd(etcd), 0
    for _ in range(40):
        revision = revision_of(call(store.commit(write("a", revision))))
    assert "compacted" in etcd.etcdctl("get", "x", f"--rev={revision - 20}", check=False).stderr
    etcd.etcdctl("get", "x", f"--rev={revision - 10}")


def test_a_process_that_missed_compacted_changes_skips_ahead(etcd, open_etcd, call):
    behind, heard, gaps = open_etcd(etcd), [], []
    kept, gone, reborn = (call(behind.commit(write(name))) for name in ("kept", "gone", "reborn"))
    things(behind).listen(lambda change: heard.append((name_of(change.obj), change.deleted)))
    behind.mirror.on_gap(lambda: gaps.append(len(heard)))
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
