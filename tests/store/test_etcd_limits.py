"""Where etcd's own behaviour could lose or refuse what is the users'."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

import grpc
import pytest

from kubeling.machinery.objects import revision_of
from kubeling.pki.keys import Keys
from kubeling.store import StoreError, Unavailable
from kubeling.store.contract import stored_bytes
from kubeling.store.etcd import keyspace
from kubeling.store.etcd.connection import Etcd, put
from kubeling.store.snapshots import Snapshot, SnapshotEntry
from kubeling.transport.rpc import Tls
from tests.store.things import deletion, things, write
from tests.support.api import Api
from tests.support.etcd import Member, running
from tests.support.objects import config_map
from tests.support.service import Service

pytestmark = pytest.mark.reference

MAPS = "/api/v1/namespaces/default/configmaps"


def random_text(alphabet_size, length):
    return bytes(Random(1).choices(range(alphabet_size), k=length)).decode()


def random_base64(length):
    return base64.b64encode(Random(length).randbytes(length)).decode()


def keys_in(member):
    return member.etcdctl("get", "--prefix", "/", "--keys-only").stdout.split()


def snapshot_of(*writes):
    return Snapshot(10**6, [SnapshotEntry(w.table, w.key, stored_bytes(w.obj), 1) for w in writes])


@pytest.fixture
def connect(call):
    opened = []

    async def connected(*urls):
        opened.append(Etcd(urls, Tls()))
        return opened[-1]

    yield lambda *urls: call(connected(*urls))
    for each in opened:
        call(each.close())


def test_a_deletion_at_the_very_revision_of_a_compaction_is_not_missed(etcd, open_etcd, call):
    behind = open_etcd(etcd)
    gone = call(behind.commit(write("gone")))
    etcd.kill()
    with running(away := Member(etcd.folder)):  # the same data, where `behind` cannot find it
        last = call(open_etcd(away).commit(deletion(gone)))
        away.etcdctl("compact", revision_of(last), "--physical")
    assert revision_of(last) == revision_of(gone) + 1
    etcd.start()
    etcd.wait()
    call(behind.catch_up())
    assert things(behind).is_empty


def test_text_of_nearly_etcds_limit_fits_however_json_inflates_it(etcd, open_etcd, call):
    one, other = open_etcd(etcd), open_etcd(etcd)
    assert (
        json.loads(etcd.etcdctl("get", "/kubeling/cluster", "--print-value-only").stdout)[
            "format_version"
        ]
        == 1
    )
    for number, text in enumerate([random_text(128, 1_560_000), random_base64(1_550_000)]):
        stored = call(one.commit(write(f"n{number}", text=text)))
        assert stored["text"] == text
    call(other.catch_up())
    assert things(other).scan() == things(one).scan() == things(open_etcd(etcd)).scan()
    call(one.commit(deletion(stored)))
    call(other.catch_up())
    assert things(other).changes_since(revision_of(stored))[0].obj["text"] == text
    assert '"format_version":2' in etcd.etcdctl("get", "/kubeling/cluster").stdout


@pytest.mark.parametrize("operation", ["Update", "Apply"])
def test_managed_fields_give_way_as_on_kubernetes(etcd, open_etcd, call, operation):
    store, large = open_etcd(etcd), write("a", text=random_base64(1_000_000))
    entry = {"operation": operation, "fieldsV1": {random_base64(900_000): {}}}
    large.obj["metadata"]["managedFields"] = [entry]
    if operation == "Apply":
        with pytest.raises(StoreError, match=r"too large|larger than max"):
            call(store.commit(large))
    else:
        stored = call(store.commit(large))
        assert (stored["text"], stored["metadata"].get("managedFields")) == (
            large.obj["text"],
            None,
        )


def test_the_largest_config_maps_move_to_etcd_and_can_be_written_there(etcd, service, tmp_path):
    notes = {"note": random_text(128, 260_000)}
    largest = [
        config_map("quotes", {"a": '"' * 1_000_000}),
        config_map("controls", {"a": random_text(128, 2**20)}, annotations=notes),
        config_map("binary", annotations=notes) | {"binaryData": {"a": random_base64(2**20)}},
    ]
    service.up("--runtime=simulated")
    stored = [Api(service.kubeconfig).post(MAPS, each).ok() for each in largest]
    service.kubeling("backup", backup := tmp_path / "backup")
    service.kubeling("down")
    moved = Service(tmp_path / "moved")
    moved.kubeling("restore", backup, f"--etcd={etcd.url}")
    try:
        moved.up()
        api = Api(moved.kubeconfig)
        for before in stored:
            path = f"{MAPS}/{before['metadata']['name']}"
            after = api.patch(path, {"metadata": {"labels": {"a": "b"}}}).ok()
            assert after | {"metadata": None} == before | {"metadata": None}
            api.delete(path).ok()
    finally:
        moved.kubeling("down")


@pytest.mark.parametrize(
    ("sizes", "words"),
    [([500_000] * 3 + [1_800_000], "things n3 does not fit"), ([500_000] * 40, "is full")],
)
def test_a_failed_restore_leaves_etcd_as_it_was(tmp_path, connect, call, sizes, words):
    with running(Member(tmp_path, quota_backend_bytes=6 * 2**20)) as (member,):
        member.wait()
        etcd = connect(member.url)
        call(keyspace.install_snapshot(etcd, snapshot_of(write("kept")), "ours"))
        before = keys_in(member)
        writes = [write(f"n{n}", text=random_base64(size)) for n, size in enumerate(sizes)]
        with pytest.raises(StoreError, match=words):
            call(keyspace.install_snapshot(etcd, snapshot_of(*writes), "ours"))
        assert keys_in(member) == before
        member.etcdctl("put", "no-alarm", "stands")


def test_a_start_removes_what_a_killed_restore_has_left(etcd, service):
    etcd.etcdctl("put", left := "/kubeling/data/00000000/objects/things//a", "{}")
    service.up("--runtime=simulated", f"--etcd={etcd.url}")
    assert left not in keys_in(etcd)


def test_a_learner_is_passed_over_even_by_a_write(etcd, connect, call):
    class Learner(grpc.GenericRpcHandler):
        """As etcd 3.6 answers."""

        def service(self, _):
            words = "etcdserver: rpc not supported for learner"
            return grpc.unary_unary_rpc_method_handler(
                lambda _, context: context.abort(grpc.StatusCode.FAILED_PRECONDITION, words)
            )

    learner = grpc.server(ThreadPoolExecutor(1), [Learner()])
    url = f"http://127.0.0.1:{learner.add_insecure_port('127.0.0.1:0')}"
    learner.start()
    try:
        assert call(connect(url, etcd.url).transact([], [put(b"a", b"b")])).succeeded
        assert call(connect(url, etcd.url).get(b"a")).kvs[0].value == b"b"
        with pytest.raises(Unavailable, match="learner"):
            call(connect(url).get(b"a", patience=0))
    finally:
        learner.stop(0).wait()


def test_history_alone_never_fills_etcd(tmp_path, open_etcd, call):
    with running(Member(tmp_path, quota_backend_bytes=4 * 2**20)) as (member,):
        store, revision = open_etcd(member), 0
        for number in range(100):
            changed = write("a", revision, text="x" * 100_000, number=number)
            revision = revision_of(call(store.commit(changed)))
        call(store.commit(write("b")))
        call(store.check_space())


def test_a_full_etcd_is_full_for_every_control_plane(tmp_path, open_etcd, call):
    with running(*(Member(tmp_path, n, quota_backend_bytes=4 * 2**20) for n in "abc")) as members:
        one, other, stored = open_etcd(*members), open_etcd(*members[::-1]), []
        call(other.commit(write("first")))

        def fill(store):
            while True:
                stored.append(call(store.commit(write(f"n{len(stored)}", text="x" * 100_000))))

        with pytest.raises(StoreError, match="is full"):
            fill(one)
        with pytest.raises(StoreError, match="is full"):
            call(other.commit(write("more", text="x" * 100_000)))
        for obj in stored:
            call(other.commit(deletion(obj)))
        call(one.commit(write("more", text="x" * 100_000)))
        assert sorted(things(one).named()) == ["first", "more"]


def test_an_object_larger_than_the_room_that_is_left_can_be_deleted(tmp_path, open_etcd, call):
    with running(Member(tmp_path, quota_backend_bytes=2 * 2**20)) as (member,):
        store = open_etcd(member)
        large = call(store.commit(write("large", text="x" * 1_200_000)))
        last = revision_of(large)
        call(store.commit(deletion(large)))
        assert things(store).changes_since(last)[0].obj["text"] == large["text"]
        assert things(store).is_empty


def test_the_quota_is_read_from_an_etcd_that_asks_for_a_certificate(tmp_path, call):
    authority = Keys.create().authority
    server, client = authority.issue_server("etcd", ["127.0.0.1"]), authority.issue_client("a", [])
    trusted = authority.credential.certificate
    files = {"trusted_ca_file": trusted, "cert_file": server.certificate, "key_file": server.key}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    flags = {name: tmp_path / name for name in files} | {"client_cert_auth": "true"}

    async def quota_of(member):
        etcd = Etcd([member.url], Tls(trusted, client.key, client.certificate))
        try:
            await keyspace.read_record(etcd, 30)
            return await etcd.quota(await etcd.status())
        finally:
            await etcd.close()

    with running(Member(tmp_path, scheme="https", quota_backend_bytes=10**7, **flags)) as (member,):
        assert call(quota_of(member)) == 10**7
