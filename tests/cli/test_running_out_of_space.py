"""A store that is full refuses new data, says so, and lets its users delete their way out."""

import subprocess
from itertools import count
from pathlib import Path

import pytest

from tests.support.api import Api
from tests.support.etcd import Member, running
from tests.support.objects import config_map, deployment, named, names, pod
from tests.support.programs import program, run
from tests.support.service import Service
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/bulk/configmaps"
PODS = "/api/v1/namespaces/default/pods"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
DATA = {"text": "x" * 100_000}


class SmallDisk:
    """A file system that only the cluster's own processes see."""

    cause, flags = "the disk is full", ()

    def __init__(self, folder, pid):
        self.service = Service(folder / "state", program("nsenter"), f"--mount=/proc/{pid}/ns/mnt")
        self._filler = Path(f"/proc/{pid}/root{folder}/filler")

    def fill(self):
        run("dd", "if=/dev/zero", f"of={self._filler}", "oflag=append", "conv=notrunc", check=False)

    def free(self):
        self._filler.unlink()


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=16m tmpfs "$0" && echo && exec cat'
    holder = [program("unshare"), "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        small = SmallDisk(folder, process.pid)
        small.service.kubeconfig = tmp_path / "kubeconfig"
        try:
            yield small
        finally:
            small.service.kubeling("down")


class SmallEtcd:
    cause = "etcdctl compact"

    def __init__(self, member, service):
        self.service, self.flags = service, [f"--etcd={member.url}"]
        self._member, self._numbers = member, count()

    def fill(self):
        while self._put_filler().returncode == 0:
            pass

    def free(self):
        self._member.etcdctl("del", "--prefix", "/filler/")

    def _put_filler(self):
        key = f"/filler/{next(self._numbers)}"
        return self._member.etcdctl("put", key, stdin="x" * 100_000, check=False)


@pytest.fixture
def quota(tmp_path, service):
    # Without batches etcd knows its size at once, so the filler cannot shoot far past the quota.
    member = Member(tmp_path, quota_backend_bytes=8 * 2**20, backend_batch_limit=1)
    with running(member):
        yield SmallEtcd(member, service)


@pytest.fixture(
    params=[
        pytest.param("disk", marks=pytest.mark.containers),
        pytest.param("quota", marks=pytest.mark.reference),
    ]
)
def space(request):
    return request.getfixturevalue(request.param)


def start(space):
    service = space.service
    service.up("--runtime=simulated", f"--kubeconfig={service.kubeconfig}", *space.flags)
    api = Api(service.kubeconfig)
    api.post("/api/v1/namespaces", named("bulk"))
    return api


def write_until_refused(api, space):
    stored = 0
    while (reply := api.post(MAPS, config_map(f"n{stored}", DATA))).code == 201:
        stored += 1
    assert (reply.code, space.cause in reply.text) == (500, True), reply.text
    assert api.get(f"{MAPS}/n{stored}").code == 404
    return stored


def phases(api):
    return [each["status"]["phase"] for each in api.items(PODS)]


def test_deleting_makes_room_in_a_store_that_its_objects_have_filled(space):
    api = start(space)
    stored = write_until_refused(api, space)
    assert "[-]storage-space failed" in api.get("/readyz").text
    assert space.cause in api.get("/readyz/storage-space").text
    assert api.get("/livez").code == 200
    status = space.service.kubeling("status", check=False)
    assert (status.returncode, space.cause in status.stderr) == (1, True)
    status = space.service.kubeling("status", check=False)
    assert (status.returncode, space.cause in status.stdout + status.stderr) == (1, True)
    grown = api.patch(f"{MAPS}/n0", {"data": {"more": "x" * 900_000}})
    assert (grown.code, space.cause in grown.text) == (500, True)

    api.delete("/api/v1/namespaces/bulk").ok()
    eventually(lambda: api.get("/api/v1/namespaces/bulk").code == 404)
    eventually(lambda: api.get("/readyz").code == 200)
    api.post("/api/v1/namespaces", named("bulk")).ok()
    assert write_until_refused(api, space) > 0.8 * stored


def test_deletions_and_status_go_on_while_something_else_has_taken_all_room(space):
    api = start(space)
    api.post(MAPS, config_map("held", DATA, finalizers=["example.com/hold"])).ok()
    api.post(DEPLOYMENTS, deployment("web", replicas=3)).ok()
    api.post(DEPLOYMENTS, deployment("later", replicas=0)).ok()
    api.post(PODS, pod("dying", restartPolicy="Never", terminationGracePeriodSeconds=1)).ok()
    eventually(lambda: phases(api) == ["Running"] * 4)
    space.fill()
    eventually(lambda: api.get("/readyz").code == 500)
    write_until_refused(api, space)

    space.fill()
    api.patch(f"{PODS}/dying", {"spec": {"activeDeadlineSeconds": 1}}).ok()
    api.delete(f"{DEPLOYMENTS}/web", {"propagationPolicy": "Foreground"}).ok()
    eventually(lambda: phases(api) == ["Failed"] and names(api.items(DEPLOYMENTS)) == ["later"])
    api.delete(f"{MAPS}/held").ok()
    api.patch(f"{MAPS}/held", {"metadata": {"finalizers": None}}).ok()
    assert api.get(f"{MAPS}/held").code == 404

    space.service.kubeling("down")
    space.fill()
    api = start(space)
    api.delete(f"{PODS}/dying").ok()
    api.patch(f"{DEPLOYMENTS}/later", {"spec": {"replicas": 2}}).ok()
    assert api.get("/readyz").code == 500
    assert phases(api) == []
    space.free()
    eventually(lambda: phases(api) == ["Running"] * 2 and api.get("/readyz").code == 200)
