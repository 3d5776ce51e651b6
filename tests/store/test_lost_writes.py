"""SQLite opens without a word when its log is lost. Kubeling must not."""

import fcntl
import re
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest

from kubeling.store import StoreError, sqlite_file
from kubeling.store.sqlite import SqliteStore
from tests.store.things import things, write
from tests.support.api import Api
from tests.support.objects import config_map, names
from tests.support.programs import KUBELING, run

MAPS = "/api/v1/namespaces/default/configmaps"
NAMES = [f"n{number:02}" for number in range(20)]


def remove(log):
    log.unlink()


def remove_with_index(log):
    log.unlink()
    log.with_name("state.db-shm").unlink()


def empty(log):
    log.write_bytes(b"")


def halve(log):
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 2])


def halve_and_remove_index(log):
    halve(log)
    log.with_name("state.db-shm").unlink()


def cut_last_byte(log):
    log.write_bytes(log.read_bytes()[:-1])


def flip(log, position):
    content = bytearray(log.read_bytes())
    content[position] ^= 1
    log.write_bytes(content)


def spoil_header(log):
    flip(log, 17)


def spoil_middle(log):
    flip(log, log.stat().st_size // 2)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def crashed(tmp_path, call):
    """The files as a process that is killed leaves them."""
    (live := tmp_path / "live").mkdir()
    store = SqliteStore(live / "state.db")
    for name in NAMES:
        call(store.commit(write(name)))
    run("cp", "-r", live, tmp_path / "crashed")
    call(store.close())
    return tmp_path / "crashed/state.db"


def names_in(path, call):
    store = SqliteStore(path)
    call(store.close())
    return sorted(things(store).named())


@pytest.mark.parametrize(
    "spoil",
    [
        *(remove, remove_with_index, empty, halve, halve_and_remove_index, cut_last_byte),
        *(spoil_header, spoil_middle),
    ],
)
def test_a_spoilt_log_is_refused_by_name_and_nothing_changes(crashed, call, spoil):
    log = crashed.with_name("state.db-wal")
    intact = log.read_bytes()
    spoil(log)
    before = contents(crashed.parent)
    for read in (SqliteStore, sqlite_file.read_snapshot):
        with pytest.raises(StoreError, match=r"state\.db-wal .*kubeling recover"):
            read(crashed)
        assert contents(crashed.parent) == before
    log.write_bytes(intact)
    assert names_in(crashed, call) == NAMES


def test_an_emptied_state_file_keeps_its_log(crashed):
    crashed.write_bytes(b"")
    before = contents(crashed.parent)
    with pytest.raises(StoreError, match="damaged"):
        SqliteStore(crashed)
    assert contents(crashed.parent) == before


def fold_log_in(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("SELECT * FROM head")


def tear_next_write(path):
    with path.with_name("state.db-wal").open("ab") as log:
        log.write(b"half a page")


@pytest.mark.parametrize(
    "harmless",
    [
        lambda path: None,
        fold_log_in,
        tear_next_write,
        lambda path: path.with_name("state.db-shm").unlink(),
        lambda path: path.with_name("state.db-shm").write_bytes(b"ruin"),
        lambda path: path.with_name("state.revision").unlink(),
        lambda path: path.with_name("state.revision").write_bytes(b"9" * 30),
    ],
)
def test_a_crash_that_lost_nothing_opens(crashed, call, harmless):
    harmless(crashed)
    assert names_in(crashed, call) == NAMES


def test_a_stopped_state_file_opens_alone_but_not_in_place_of_a_later_one(crashed, call, tmp_path):
    names_in(crashed, call)
    copy = shutil.copy(crashed, tmp_path)
    store = SqliteStore(crashed)
    call(store.commit(write("later")))
    call(store.close())
    assert names_in(tmp_path / "state.db", call) == NAMES
    shutil.copy(copy, crashed)
    with pytest.raises(StoreError, match=r"state\.db is too old"):
        SqliteStore(crashed)


def test_the_advice_leads_on_without_using_a_revision_again(service):
    service.up("--runtime=simulated")
    Api(service.kubeconfig).post(MAPS, config_map("early")).ok()
    service.kubeling("down")
    assert "nothing was changed" in service.kubeling("recover").stdout
    service.up()
    api = Api(service.kubeconfig)
    seen = [api.post(MAPS, config_map(n)).ok()["metadata"]["resourceVersion"] for n in NAMES][-1]
    service.end()
    halve(log := service.state_dir / "state.db-wal")
    spoilt = log.read_bytes()

    backup = service.kubeling("backup", service.state_dir.with_name("backup"), check=False)
    refusal = service.up(check=False)
    for result in (backup, refusal):
        assert (result.returncode, str(log) in result.stderr) == (1, True), result.stderr
    run(KUBELING, *shlex.split(re.search("`kubeling (recover .*)`", refusal.stderr)[1]))
    assert (service.state_dir / "replaced/1/state.db-wal").read_bytes() == spoilt

    service.up()
    api = Api(service.kubeconfig)
    left = api.items(MAPS)
    assert {"early", NAMES[0]} <= set(names(left))
    assert NAMES[-1] not in names(left)
    assert all(int(each["metadata"]["resourceVersion"]) > int(seen) for each in left)
    assert '"code":410' in api.get(MAPS, watch="1", resourceVersion=seen).text


def test_on_macos_the_drive_itself_is_flushed(tmp_path, call, monkeypatch):
    commands, connections, connect = [], [], sqlite3.connect

    def recorded(*arguments, **options):
        connections.append(connect(*arguments, **options))
        return connections[-1]

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))
    monkeypatch.setattr(sqlite3, "connect", recorded)
    store = SqliteStore(tmp_path / "state.db")
    assert connections[-1].execute("PRAGMA fullfsync").fetchone() == (1,)
    assert commands == [51, 51]  # the new file, and its name
    call(store.close())
