"""The state directory on a small file system, which only the cluster's own processes see."""

import subprocess
from itertools import count

import pytest

from tests.support.api import Api
from tests.support.objects import config_map, names
from tests.support.programs import program, run
from tests.support.service import Service
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

MAPS = "/api/v1/namespaces/default/configmaps"
DATA = {"text": "x" * 100_000}


@pytest.fixture
def small(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=16m tmpfs "$0" && echo && exec cat'
    holder = [program("unshare"), "--mount", "sh", "-c", script, disk]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        service = Service(disk / "state", program("nsenter"), f"--mount=/proc/{process.pid}/ns/mnt")
        service.kubeconfig = tmp_path / "kubeconfig"
        try:
            yield service
        finally:
            service.kubeling("down")


def start(service):
    service.up("--runtime=simulated", f"--kubeconfig={service.kubeconfig}")
    return Api(service.kubeconfig)


def test_churn_takes_no_room_and_a_full_disk_loses_nothing(small):
    api = start(small)
    for number in range(200):  # more than the disk holds
        api.post(MAPS, config_map(f"gone-{number}", DATA)).ok()
        api.delete(f"{MAPS}/gone-{number}").ok()
    filler, kept = small.state_dir.with_name("filler"), {"kube-root-ca.crt"}
    run(*small.prefix, "cp", "/dev/zero", filler, check=False)
    for number in count():
        if (reply := api.post(MAPS, config_map(f"n{number}", DATA))).code != 201:
            break
        kept.add(f"n{number}")
    assert (reply.code, "disk is full" in reply.text) == (500, True), reply.text
    assert set(names(api.items(MAPS))) == kept
    run(*small.prefix, "rm", filler)
    api.post(MAPS, config_map("later")).ok()
    eventually(lambda: api.get("/readyz").code == 200)
    small.kubeling("down")
    assert set(names(start(small).items(MAPS))) == kept | {"later"}


def test_a_start_without_a_reserve_names_the_full_disk(small):
    start(small)
    small.kubeling("down")
    run(*small.prefix, "rm", small.state_dir / "state.reserve")  # as in the first release
    run(*small.prefix, "cp", "/dev/zero", small.state_dir.with_name("filler"), check=False)
    assert "the disk is full" in small.up(check=False).stderr
