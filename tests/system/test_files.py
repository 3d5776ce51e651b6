"""Private files, locks and the default folder."""

import os
import sys
from pathlib import Path

import pytest

from kubeling.assembly.private_files import write_private
from kubeling.daemon.state.directory import InUse, StateDir
from kubeling.system import files
from kubeling.system.folders import state_home
from kubeling.system.locks import try_lock

on_unix = pytest.mark.skipif(sys.platform == "win32", reason="is about Unix")


def is_private(path):
    if sys.platform != "win32":
        return path.stat().st_mode & 0o077 == 0
    import win32security as security

    wanted = security.DACL_SECURITY_INFORMATION | security.OWNER_SECURITY_INFORMATION
    rules = security.GetFileSecurity(str(path), wanted).GetSecurityDescriptorDacl()
    allowed = (rules.GetAce(index)[2] for index in range(rules.GetAceCount()))
    others = {security.LookupAccountSid(None, each)[0] for each in allowed} - {"SYSTEM"}
    return others == {os.environ["USERNAME"]}


def test_secrets_are_private_in_a_folder_that_is_not(service, tmp_path):
    service.state_dir.mkdir()
    service.up("--runtime=simulated")
    service.kubeling("backup", tmp_path / "backup")
    secrets = ("keys.pem", "kubeconfig", "state.db", "state.db-wal", "kubeling.log", "../backup")
    assert [name for name in secrets if not is_private(service.state_dir / name)] == []
    assert not is_private(Path(__file__))


def test_a_new_state_directory_is_private(tmp_path):
    StateDir(tmp_path / "a/b").create()
    assert is_private(tmp_path / "a/b")


def test_a_file_is_replaced_once_its_reader_has_left(tmp_path, monkeypatch):
    write_private(path := tmp_path / "kubeconfig", b"old")
    with path.open("rb") as reader:
        monkeypatch.setattr(files.time, "sleep", lambda _: reader.close())
        write_private(path, b"new\n")
    assert path.read_bytes() == b"new\n"


def test_those_who_look_for_a_holder_are_not_taken_for_one(tmp_path):
    state = StateDir(tmp_path)
    with state.locked():
        assert state.holder().pid == os.getpid()
    with state.lock.open("rb") as looking:
        assert try_lock(looking.fileno(), shared=True)
        assert state.holder() is None


@on_unix
def test_the_lock_is_the_flock_of_earlier_releases(tmp_path):
    import fcntl

    state = StateDir(tmp_path)
    with state.locked(), state.lock.open("rb") as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    with state.lock.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert state.holder()
        with pytest.raises(InUse), state.locked():
            pass


@on_unix
@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_state_is_where_earlier_releases_keep_it(monkeypatch, platform):
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setattr(sys, "platform", platform)
    assert state_home() == Path.home() / ".local/state"


@pytest.mark.skipif(sys.platform != "win32", reason="is about Windows")
def test_state_does_not_roam_with_a_windows_profile(monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    assert state_home() == Path(os.environ["LOCALAPPDATA"])
