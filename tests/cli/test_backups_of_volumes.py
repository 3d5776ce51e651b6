"""What needs no container. These tests give files to other users, and so need root too."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile

import pytest

from tests.support.programs import KUBELING, ROOT, program, run
from tests.support.service import Service
from tests.support.volume_files import described, fill_with_odd_files

pytestmark = pytest.mark.containers


@pytest.fixture
def source(tmp_path):
    """A stopped cluster with the volume `pvc-a`."""
    source = Service(tmp_path / "source")
    source.kubeling("restore", ROOT / "tests/formats/1/cluster.backup")
    volume(source).mkdir(parents=True)
    (volume(source) / "file").write_text("early")
    return source


def volume(service, name="pvc-a"):
    return service.state_dir / "local-volumes" / name


def test_every_kind_of_file_comes_back_as_it_was(source, service, tmp_path):
    fill_with_odd_files(volume(source))
    taken = source.kubeling("backup", file := tmp_path / "b")
    assert "and 1 volume to" in taken.stdout
    assert "volume pvc-a: 100%, 1.5 of 1.5 MiB" in taken.stderr
    assert file.stat().st_size < 2 << 20
    assert "restoring volumes: 100%" in service.kubeling("restore", file).stderr
    assert described(volume(service)) == described(volume(source))
    assert volume(service).parent.stat().st_mode & 0o777 == 0o700


def test_tar_reads_a_backup_too(source, tmp_path):
    fill_with_odd_files(volume(source))
    source.kubeling("backup", tmp_path / "b")
    run("sh", "-c", "tail -n +2 b | tar --extract --xattrs --numeric-owner", cwd=tmp_path)
    assert described(tmp_path / "pvc-a") == described(volume(source))


def test_a_volume_may_be_larger_than_the_memory(source, service, tmp_path):
    with (volume(source) / "large").open("wb") as file:
        file.writelines([os.urandom(1 << 20)] * 300)
    source.prefix = service.prefix = program("prlimit"), f"--data={200 << 20}"
    source.kubeling("backup", tmp_path / "b")
    service.kubeling("restore", tmp_path / "b")
    assert described(volume(service)) == described(volume(source))
    for folder in (source.state_dir, service.state_dir):
        shutil.rmtree(folder)
    (tmp_path / "b").unlink()


def test_a_backup_can_come_through_a_pipe(source, service, tmp_path):
    source.kubeling("backup", tmp_path / "b")
    command = KUBELING, "restore", "/dev/stdin", "--state-dir", service.state_dir
    subprocess.run(command, input=(tmp_path / "b").read_bytes(), check=True)
    assert (volume(service) / "file").read_text() == "early"


@pytest.mark.parametrize("own_disk", [False, True])
def test_replaced_volumes_are_kept_and_come_back_with_their_cluster(
    source, tmp_path, own_disk, request
):
    folder = volume(source).parent
    if own_disk:
        run("mount", "--bind", folder, folder)
        request.addfinalizer(lambda: run("umount", folder))
    source.kubeling("backup", tmp_path / "b")
    early = described(volume(source))
    fill_with_odd_files(volume(source))
    volume(source, "pvc-later").mkdir()
    late = described(volume(source))
    kept = source.state_dir / "replaced/1/local-volumes"
    assert f"are kept in {kept}\n" in source.kubeling("restore", tmp_path / "b").stdout
    assert (described(volume(source)), volume(source, "pvc-later").exists()) == (early, False)
    assert described(kept / "pvc-a") == late
    source.kubeling("restore", source.state_dir / "replaced/1.backup")
    assert (described(volume(source)), volume(source, "pvc-later").exists()) == (late, True)
    assert described(kept / "pvc-a") == late
    assert described(source.state_dir / "replaced/2/local-volumes/pvc-a") == early


@pytest.mark.parametrize("command", ["backup", "restore"])
def test_no_volumes_leaves_them_alone(source, service, tmp_path, command):
    flags = {"backup": [], "restore": []} | {command: ["--no-volumes"]}
    source.kubeling("backup", tmp_path / "b", *flags["backup"])
    assert (b"early" in (tmp_path / "b").read_bytes()) == (command == "restore")
    (volume(source) / "file").write_text("late")
    for each in (source, service):
        each.kubeling("restore", tmp_path / "b", *flags["restore"])
    assert (volume(source) / "file").read_text() == "late"
    assert not volume(service).exists()


WRITER = """
from kubeling.daemon.backups import backing_up
from kubeling.daemon.backups.volume_archive import packing
backing_up._SECONDS_BEFORE_ATTEMPTS = [0] * 3
left, copy = {times}, packing._copy
def copy_and_write(*arguments):
    global left
    copy(*arguments)
    if (left := left - 1) >= 0:
        with open({file!r}, "a") as file:
            file.write("+")
packing._copy = copy_and_write
"""


def test_a_volume_that_changes_is_read_again_but_not_for_ever(source, service, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    source.alter(WRITER.format(times=99, file=str(volume(source) / "file")))
    refused = source.kubeling("backup", folder / "b", check=False)
    assert (refused.returncode, os.listdir(folder)) == (1, [])
    assert f"{volume(source)} keeps changing" in refused.stderr
    source.alter(WRITER.format(times=2, file=str(volume(source) / "file")))
    source.kubeling("backup", folder / "b")
    service.kubeling("restore", folder / "b")
    assert described(volume(service)) == described(volume(source))


def test_the_next_backup_removes_what_a_killed_one_left(source, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    source.alter(
        "import os; from kubeling.daemon.backups import file_format\n"
        "file_format.end_archive = lambda file: (file.flush(), os._exit(9))"
    )
    assert source.kubeling("backup", folder / "monday", check=False).returncode == 9
    assert len(os.listdir(folder)) == 1
    source.alter("")
    source.kubeling("backup", folder / "tuesday")
    assert os.listdir(folder) == ["tuesday"]


def test_a_backup_takes_the_place_of_no_pipe_and_lies_in_no_volume(source, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "a device or a pipe" in source.kubeling("backup", pipe, check=False).stderr
    assert pipe.is_fifo()
    assert (
        "part of the cluster" in source.kubeling("backup", volume(source) / "b", check=False).stderr
    )


def with_members(backup, members):
    """A backup whose checksum is right, and which has these after its objects."""
    cover, _, contents = backup.partition(b"\n")
    with tarfile.open(fileobj=io.BytesIO(contents)) as old:
        objects = old.next()
        with tarfile.open(fileobj=(new := io.BytesIO()), mode="w") as archive:
            archive.addfile(objects, old.extractfile(objects))
            for name, type_, target in members:
                member = tarfile.TarInfo(name)
                member.type, member.linkname = type_, target
                archive.addfile(member)
    cover = json.loads(cover) | {"sha256": hashlib.sha256(new.getvalue()).hexdigest()}
    return json.dumps(cover).encode() + b"\n" + new.getvalue()


def test_a_restore_writes_nothing_outside_a_volume(source, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("precious")
    source.kubeling("backup", file := tmp_path / "b")
    good, before = file.read_bytes(), [described(outside), described(volume(source))]
    top, link = ("pvc-a", tarfile.DIRTYPE, ""), ("pvc-a/link", tarfile.SYMTYPE, str(outside))
    for members in (
        [top, ("pvc-a/../../../../outside/new", tarfile.REGTYPE, "")],
        [(f"{outside}/new", tarfile.REGTYPE, "")],
        [("..", tarfile.DIRTYPE, "")],
        [("not-a-volume", tarfile.DIRTYPE, "")],
        [("pvc-a", tarfile.SYMTYPE, str(outside))],
        [top, link, ("pvc-a/link/new", tarfile.REGTYPE, "")],
        [top, link, ("pvc-a/link", tarfile.DIRTYPE, "")],
        [top, link, ("pvc-a/hard", tarfile.LNKTYPE, "pvc-a/link/file")],
        [top, ("pvc-a/hard", tarfile.LNKTYPE, "pvc-a/../../../../outside/file")],
        [top, ("pvc-a/f", tarfile.SYMTYPE, f"{outside}/file"), ("pvc-a/f", tarfile.REGTYPE, "")],
    ):
        file.write_bytes(with_members(good, members))
        result = source.kubeling("restore", file, check=False)
        assert (result.returncode, "nothing was changed" in result.stderr) == (1, True), members
        assert [described(outside), described(volume(source))] == before
        assert os.listdir(volume(source).parent) == ["pvc-a"]
    assert (outside / "file").stat().st_nlink == 1


def test_a_full_disk_is_named_and_nothing_stays_on_it(source, tmp_path, request):
    (volume(source) / "large").write_bytes(bytes(3 << 20))
    source.kubeling("backup", file := tmp_path / "b")
    (small := tmp_path / "small").mkdir()
    run("mount", "--types=tmpfs", "--options=size=2m", "tmpfs", small)
    request.addfinalizer(lambda: run("umount", small))
    assert "No space left" in source.kubeling("backup", small / "b", check=False).stderr
    assert os.listdir(small) == []
    refused = Service(small).kubeling("restore", file, check=False).stderr
    assert "pvc-a/large (No space left on device), so nothing was changed; make room" in refused
    assert sum(each.stat().st_size for each in small.rglob("*")) < 1000


def test_owners_are_never_changed_in_silence(source, service, tmp_path):
    os.chown(volume(source) / "file", 999, 999)
    source.kubeling("backup", tmp_path / "b")
    service.prefix = program("setpriv"), "--bounding-set=-chown", "--inh-caps=-chown"
    assert "run this as root" in service.kubeling("restore", tmp_path / "b", check=False).stderr
    assert not (service.state_dir / "state.db").exists()
