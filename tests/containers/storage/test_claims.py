import os
import re
import shutil
from pathlib import Path

import pytest

from tests.containers.conftest import isolated_service, start_with_image
from tests.support.objects import named, workload
from tests.support.programs import program, run
from tests.support.shells import STAYS, await_event, shell
from tests.support.storage import (
    Share,
    apply_all,
    bound_pair,
    claim,
    claim_spec,
    loop_device,
    mounts_below,
    said,
    user,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

# Notes its arguments, and serves a share from the folder of the same path.
MOUNT = """#!/bin/sh
[ "$2" = nfs ] || exec {mount} "$@"
echo "$@" >>"$0.calls"
exec {mount} --bind "${{6#*:}}" "$7"
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Its kernel needs no NFS."""
    folder = tmp_path_factory.mktemp("claims")
    (folder / "mount").write_text(MOUNT.format(mount=program("mount")))
    (folder / "mount").chmod(0o755)
    with isolated_service(folder / "state") as service:
        service.prefix = (*service.prefix, "env", f"PATH={folder}:{os.environ['PATH']}")
        start_with_image(service)
        yield service


def phase_of(node, volume):
    return node.get("pv", volume)["status"]["phase"]


def database(tools):
    """Debian's SQLite, with its libraries. Returns the StatefulSet, and the command to query it."""
    libraries = re.findall(r"/\S+", run("ldd", program("sqlite3")).stdout)
    for path in (program("sqlite3"), *libraries):
        shutil.copy(path, tools)
    loader = next(Path(each).name for each in libraries if "/ld-" in each)
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("data", "tools")]
    spec = {
        "containers": [shell(STAYS, volumeMounts=mounts)],
        "volumes": [{"name": "tools", "hostPath": {"path": str(tools)}}],
        "securityContext": {"runAsUser": 999},
    }
    templates = [named("data") | {"spec": claim_spec()}]
    command = (f"/tools/{loader}", "--library-path", "/tools", "/tools/sqlite3", "/data/db")
    return workload("StatefulSet", "db", pod_spec=spec, volumeClaimTemplates=templates), command


def test_a_database_keeps_its_rows_until_the_cluster_is_deleted(own_node, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    node, (stateful_set, sqlite) = own_node, database(tools)

    def rows_with(row):
        query = f"create table if not exists t(r unique); replace into t values('{row}');"
        ask = ("exec", "db-0", "--", *sqlite, f"{query} select r from t order by rowid")
        return eventually(lambda: node.kubectl(*ask, check=False).stdout.split())

    node.apply(stateful_set)
    assert rows_with("first") == ["first"]
    node.kubectl("delete", "pod", "db-0")
    assert rows_with("deleted") == ["first", "deleted"]
    node.kubeling("down")
    node.up()
    assert rows_with("down") == ["first", "deleted", "down"]
    node.end()
    node.up()
    node.kubectl("delete", "pod", "db-0")
    assert rows_with("killed") == ["first", "deleted", "down", "killed"]
    (volume,) = node.get("pv")["items"]
    assert (data := Path(volume["spec"]["local"]["path"], "db")).is_relative_to(node.state_dir)
    assert data.exists()
    node.kubeling("down", "--delete")
    assert not node.state_dir.exists()


def test_a_built_in_volume_takes_the_pods_group_and_goes_with_its_claim(node):
    context = {"runAsUser": 5, "fsGroup": 77}
    script = "mkdir /data/d; stat -c %g /data /data/d"
    apply_all(node, claim("made"), user("made", script, securityContext=context))
    assert said(node, "made") == ["77", "77"]
    volume = node.get("pv", name := node.get("pvc", "made")["spec"]["volumeName"])
    assert (directory := Path(volume["spec"]["local"]["path"])).exists()
    node.kubectl("delete", f"pv/{name}", "pod/made", "pvc/made")
    assert not directory.exists()


def test_local_volumes_mount_as_directories_file_systems_and_devices(node, tmp_path):
    (tmp_path / "dir" / "sub").mkdir(parents=True)
    (tmp_path / "dir" / "sub" / "f").write_text("old\n")
    reading = {"persistentVolumeClaim": {"claimName": "dir", "readOnly": True}}
    below = {"volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": "sub"}]}
    device = {"volumeDevices": [{"name": "data", "devicePath": "/dev/data"}]}
    with loop_device(tmp_path / "a") as blank, loop_device(tmp_path / "b") as raw:
        apply_all(
            node,
            *bound_pair("dir", local={"path": str(tmp_path / "dir")}),
            *bound_pair("disk", local={"path": blank}, mountOptions=["noatime"]),
            *bound_pair("raw", local={"path": raw}, volumeMode="Block"),
            *bound_pair("absent", local={"path": str(tmp_path / "absent")}),
            user("dir", "cat /data/f; touch /data/x 2>&- || echo fixed", reading, below),
            user("disk", "echo kept >/data/f; grep -o '/data ext4 rw,noatime' /proc/mounts"),
            user("raw", "echo written >/dev/data; sync", use=device),
            user("absent"),
        )
        assert said(node, "dir") == ["old", "fixed"]
        assert said(node, "disk") == ["/data", "ext4", "rw,noatime"]
        assert said(node, "raw") == []
        await_event(node, "absent", 'absent" does not exist')
        node.kubectl("delete", "pods", "dir", "disk", "raw", "absent")
        node.apply(user("disk", "cat /data/f"))
        assert said(node, "disk") == ["kept"]
        node.kubectl("delete", "pod", "disk")
    assert (tmp_path / "b").read_bytes().startswith(b"written\n")
    assert mounts_below(node.state_dir / "kubelet") == []


def test_an_nfs_share_is_mounted_and_recycled(node, tmp_path):
    share = {"server": "127.0.0.1", "path": str(tmp_path)}
    pair = bound_pair("nfs", "Recycle", nfs=share, mountOptions=["nfsvers=4.1", "hard"])
    apply_all(node, *pair, user("nfs", "echo new >/data/f"))
    said(node, "nfs")
    calls = node.state_dir.with_name("mount.calls").read_text()
    assert calls.startswith(f"-t nfs -o nfsvers=4.1,hard -- 127.0.0.1:{tmp_path} ")
    node.kubectl("delete", "pod", "nfs")
    assert (tmp_path / "f").read_text() == "new\n"
    node.kubectl("delete", "pvc", "nfs")
    eventually(lambda: phase_of(node, "nfs") == "Available")
    assert os.listdir(tmp_path) == []


def test_host_paths_are_reclaimed_with_no_image_and_never_through_a_mount(node, tmp_path):
    policies = {"recycled": "Recycle", "deleted": "Delete", "mounted": "Recycle"}
    for name in (*policies, "precious"):
        (tmp_path / name / "deep").mkdir(parents=True)
        (tmp_path / name / "link").symlink_to(tmp_path / "precious")
    run("mount", "--bind", tmp_path / "precious", tmp_path / "mounted" / "deep")
    try:
        for name, policy in policies.items():
            apply_all(node, *bound_pair(name, policy, hostPath={"path": str(tmp_path / name)}))
        node.kubectl("wait", "pvc", *policies, "--for=jsonpath={.status.phase}=Bound")
        node.kubectl("delete", "pvc", *policies)
        node.kubectl("wait", "pv/deleted", "--for=delete")
        eventually(lambda: phase_of(node, "recycled") == "Available")
        eventually(lambda: phase_of(node, "mounted") == "Failed")
    finally:
        run("umount", tmp_path / "mounted" / "deep")
    assert "Something is mounted here" in node.get("pv", "mounted")["status"]["message"]
    assert (os.listdir(tmp_path / "recycled"), (tmp_path / "deleted").exists()) == ([], False)
    assert sorted(os.listdir(tmp_path / "precious")) == ["deep", "link"]


def test_a_pod_goes_though_the_share_behind_its_host_path_has_died(node, tmp_path):
    for name in ("files/sub", "point"):
        (tmp_path / name).mkdir(parents=True)
    share = Share(tmp_path / "files", tmp_path / "point")
    try:
        below = {"volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": "sub"}]}
        pair = bound_pair("dead", hostPath={"path": str(share.point), "type": "Directory"})
        apply_all(node, *pair, user("dead", "echo kept >/data/f", use=below))
        said(node, "dead")
        share.kill()
        node.kubectl("delete", "pod", "dead", "--timeout=30s")
    finally:
        share.close()
    assert (tmp_path / "files/sub/f").read_text() == "kept\n"
