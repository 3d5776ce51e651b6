"""Objects at rest, in both durable stores."""

import base64
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from kubeling.assembly.configuration import read_configuration
from kubeling.machinery.objects import revision_of
from kubeling.store import StoreError, Unavailable, Write, sqlite_file
from kubeling.store.contract import Unreadable
from kubeling.store.etcd import keyspace
from kubeling.store.etcd.connection import Etcd
from kubeling.store.etcd.store import EtcdStore
from kubeling.store.sqlite import SqliteStore
from kubeling.transport.rpc import Tls
from tests.support.server_settings import IDENTITY, encryption, provider, secret_of
from tests.support.service import files_below

ALGORITHMS = ["aescbc", "aesgcm", "secretbox"]
OLD, NEW = provider("aescbc", "old"), provider("aesgcm", "new")
PASSWORD = "open-sesame"


def keyring(*providers, **options):
    return read_configuration(encryption(*providers, **options) if providers else None).keyring()


def creation(name, text=PASSWORD, table="secrets"):
    obj = {"metadata": {"namespace": "default", "name": name}, "data": {"text": text}}
    return Write(table, ("default", name), obj, 0)


def deletion(obj):
    return Write("secrets", ("default", obj["metadata"]["name"]), obj, revision_of(obj), True)


def texts(store):
    return {s["metadata"]["name"]: s["data"]["text"] for s in store.cache.table("secrets").scan()}


def large_text():
    """Too large for etcd until it is compressed."""
    return base64.b64encode(random.Random(1).randbytes(1_200_000)).decode()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def run(call, path):
    """Opens the file with these providers, commits the writes, and returns the closed store."""

    def running(providers, *writes):
        store = SqliteStore(path, keyring=keyring(*providers))
        for write in writes:
            call(store.commit(write))
        call(store.close())
        return store

    return running


def version_of(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def on_disk(path):
    return b"".join(files_below(path.parent).values())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_only_the_named_resources_are_encrypted(run, path, algorithm):
    providers = [provider(algorithm, "first", "second")]
    run(providers, creation("a"), creation("b", "harmless", "configmaps"))
    assert f"k8s:enc:{algorithm}:v1:first:".encode() in on_disk(path)
    assert PASSWORD.encode() not in on_disk(path)
    assert b"harmless" in on_disk(path)
    assert texts(run(providers)) == {"a": PASSWORD}


@pytest.mark.parametrize(
    ("resources", "encrypted"),
    [
        (["secrets."], {"secrets"}),
        (["*."], {"secrets", "pods"}),
        (["*.apps", "pods"], {"deployments.apps", "pods"}),
        (["*.*"], {"secrets", "pods", "deployments.apps", "pandas.zoo.example"}),
        (["pandas.zoo.example"], {"pandas.zoo.example"}),
    ],
)
def test_wildcards_stand_for_a_group_or_for_all(resources, encrypted):
    keys = keyring(NEW, resources=resources)
    tables = "secrets", "pods", "deployments.apps", "pandas.zoo.example"
    assert {each for each in tables if keys.encrypt(each, ("", "a"), b"{}") != b"{}"} == encrypted


def test_an_earlier_rule_exempts_a_resource_from_a_wildcard():
    document = encryption(IDENTITY, resources=["events"])
    document["resources"] += encryption(NEW, resources=["*.*"])["resources"]
    keys = read_configuration(document).keyring()
    assert keys.encrypt("events", ("", "a"), b"{}") == b"{}"
    assert keys.encrypt("pods", ("", "a"), b"{}").startswith(b"k8s:enc:")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_no_wrong_key_or_cut_value_is_taken_for_data(algorithm):
    """With aescbc, about four of these keys give a valid padding."""
    place = "secrets", ("default", "a")
    right = keyring(provider(algorithm, "k"))
    value = right.encrypt(*place, b'{"data":{}}')
    for number in range(1000 if algorithm == "aescbc" else 1):
        wrong = keyring({algorithm: {"keys": [{"name": "k", "secret": secret_of(str(number))}]}})
        with pytest.raises(Unreadable):
            wrong.decrypt(*place, value)
    for length in range(len(value)):
        with pytest.raises(Unreadable):
            right.decrypt(*place, value[:length])


def test_aesgcm_refuses_a_value_that_was_copied_to_another_object():
    value = keyring(NEW).encrypt("secrets", ("ours", "a"), b'{"data":{}}')
    with pytest.raises(Unreadable):
        keyring(NEW).decrypt("secrets", ("theirs", "a"), value)


def test_turning_it_on_leaves_no_plain_text_in_the_file_or_its_log(call, path, tmp_path_factory):
    live = SqliteStore(running := tmp_path_factory.mktemp("running") / path.name)
    kept = call(live.commit(creation("kept")))
    call(live.commit(deletion(call(live.commit(creation("deleted", PASSWORD * 1000))))))
    shutil.copytree(running.parent, path.parent, dirs_exist_ok=True)  # as a crash leaves it
    call(live.close())
    assert PASSWORD.encode() in path.with_name("state.db-wal").read_bytes()
    store = SqliteStore(path, keyring=keyring(NEW, IDENTITY))
    assert PASSWORD.encode() not in on_disk(path)
    assert store.cache.table("secrets").scan() == [kept]
    call(store.close())


def test_it_also_wipes_a_file_whose_secrets_were_all_deleted(run, path):
    run([])
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "PRAGMA secure_delete = OFF;"
            f"INSERT INTO objects VALUES (1, 'secrets', '', 'a', '{PASSWORD * 1000}', 0);"
            "DELETE FROM objects;"
        )
    assert PASSWORD.encode() in on_disk(path)
    run([NEW])
    assert PASSWORD.encode() not in on_disk(path)


def test_one_start_rotates_the_key_and_one_turns_encryption_off(run, path):
    run([], creation("a"))
    assert version_of(path) == 1
    run([OLD, IDENTITY], creation("b", large := large_text()))
    assert version_of(path) == 2
    run([NEW, OLD])
    assert b":old:" not in on_disk(path)
    file = path.stat().st_ino
    assert texts(run([NEW])) == {"a": PASSWORD, "b": large}
    assert path.stat().st_ino == file
    run([IDENTITY, NEW])
    assert version_of(path) == 1
    assert texts(run([])) == {"a": PASSWORD, "b": large}


@pytest.mark.parametrize(
    ("written_with", "opened_with", "why"),
    [
        ([OLD], [], "secrets default/a is encrypted with the aescbc key 'old', which is missing"),
        ([OLD], [NEW, IDENTITY], "the aescbc key 'old', which is missing"),
        ([OLD], [provider("aesgcm", "old")], "the aescbc key 'old', which is missing"),
        ([NEW], [{"aesgcm": {"keys": [{"name": "new", "secret": secret_of("x")}]}}], "not open it"),
        ([], [NEW], "add `identity: {}`"),
    ],
)
def test_a_start_without_the_key_changes_nothing(run, path, written_with, opened_with, why):
    run(written_with, creation("a"))
    before = files_below(path.parent)
    with pytest.raises(Unreadable, match=why):
        run(opened_with)
    assert files_below(path.parent) == before


def test_a_rewrite_that_fails_half_way_loses_nothing(
    call, run, path, monkeypatch, tmp_path_factory
):
    live = SqliteStore(running := tmp_path_factory.mktemp("running") / path.name)
    call(live.commit(creation("a")))
    shutil.copytree(running.parent, path.parent, dirs_exist_ok=True)
    call(live.close())

    def killed(*_):
        raise StoreError("killed between removing the log and replacing the file")

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="killed"):  # noqa: PT012
        patch.setattr(sqlite_file, "replace", killed)
        run([NEW, IDENTITY])
    assert texts(run([NEW, IDENTITY])) == {"a": PASSWORD}


@pytest.fixture
def plane(call, etcd):
    """Starts a store on the test's etcd, as another control plane would."""
    connections, stores = [], []

    async def started(providers):
        connections.append(connection := Etcd([etcd.url], Tls()))
        await keyspace.read_record(connection, 30)
        await keyspace.create_cluster(connection, "ours")
        record = await keyspace.read_record(connection)
        stores.append(store := await EtcdStore.open(connection, record, keyring(*providers)))
        await store.rewrite_stale_objects()
        return store

    yield lambda *providers: call(started(providers))
    for each in (*stores, *connections):
        call(each.close())


def in_etcd(etcd, *flags):
    return etcd.etcdctl("get", "--prefix", "/kubeling/", *flags, check=False, errors="replace")


@pytest.mark.reference
def test_keys_are_rolled_through_control_planes_one_after_the_other(call, plane, etcd):
    call((first := plane()).commit(creation("plain")))
    call(first.close())
    first, second = plane(OLD, IDENTITY), plane(OLD, NEW)
    assert in_etcd(etcd, "--rev=3").returncode, "the plain revision is still in etcd's history"
    call(first.commit(creation("large", large := large_text())))
    call(first.commit(deletion(call(first.commit(creation("deleted"))))))
    assert PASSWORD not in (stored := in_etcd(etcd).stdout)
    assert '"format_version":3' in stored
    call(first.close())

    first = plane(NEW, OLD)
    call(second.commit(creation("late")))
    call(first.catch_up())
    assert first.stale == {("secrets", ("default", "late"))}
    call(second.close())
    second = plane(NEW, OLD)
    call(first.catch_up())
    assert first.stale == set()
    expected = {"plain": PASSWORD, "large": large, "late": PASSWORD}
    assert texts(first) == texts(plane(NEW)) == expected
    with pytest.raises(Unreadable, match="the aesgcm key 'new', which is missing"):
        plane(OLD)


@pytest.mark.reference
def test_a_control_plane_that_lacks_a_key_in_use_answers_nothing(call, plane, caplog):
    behind, unaware = plane(OLD), plane()
    call(plane(NEW, OLD).commit(creation("a")))
    for store in (behind, unaware):
        with pytest.raises(Unavailable, match="cannot read what another has written"):
            call(store.catch_up())
        with pytest.raises(Unavailable, match="cannot read what another has written"):
            call(store.commit(creation("b")))
    assert caplog.text.count("key 'new', which is missing") == 2
