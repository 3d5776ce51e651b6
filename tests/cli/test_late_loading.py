"""A part that cannot be loaded when it is first needed is tried again, and /readyz tells."""

import resource

import pytest

from tests.support.api import Api
from tests.support.custom import DEFINITIONS, definition
from tests.support.objects import deployment, pod
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"

# While the file exists, the module cannot be imported.
UNLOADABLE = """
import errno, os, sys
class Unloadable:
    def find_spec(name, *_):
        if name == {module!r} and os.path.exists({flag!r}):
            raise OSError(errno.EMFILE, "Too many open files")
sys.meta_path.insert(0, Unloadable)
"""


def phases(api):
    return [each["status"]["phase"] for each in api.items(PODS)]


def tells_of(api, part):
    cause = api.get("/readyz/components").text
    return api.get("/readyz").code == 500 and part in cause and "Too many open files" in cause


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limits another process")
@pytest.mark.parametrize(
    ("path", "obj", "part"),
    [
        (DEPLOYMENTS, deployment("web"), "deployment-controller"),
        (PODS, pod("unscheduled"), "scheduler"),
        (PODS, pod("placed", nodeName="node-1"), "kubelet"),
    ],
    ids=["controller", "scheduler", "kubelet"],
)
def test_a_moment_without_file_descriptors_passes(service, path, obj, part):
    service.up("--runtime=simulated")
    api = Api(service.kubeconfig)
    api.post(path, obj, dryRun="All").ok()  # the request itself then needs no file
    limits = resource.prlimit(service.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(service.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        api.post(path, obj).ok()
        eventually(lambda: tells_of(api, part))
        assert api.get("/livez").code == 200
        assert api.get("/apis/batch/v1/cronjobs").code == 500
    finally:
        resource.prlimit(service.pid, resource.RLIMIT_NOFILE, limits)
    eventually(lambda: phases(api) == ["Running"] and api.get("/readyz").code == 200)
    assert api.items("/apis/batch/v1/cronjobs") == []


def start_without(service, module, *flags):
    (flag := service.state_dir.with_name("unloadable")).touch()
    service.alter(UNLOADABLE.format(module=module, flag=str(flag)))
    service.up("--runtime=simulated", *flags)
    return Api(service.kubeconfig), flag


def test_a_custom_kind_comes_to_be_served(service):
    api, flag = start_without(service, "kubeling.registry.crd.kind")
    api.post(DEFINITIONS, definition("example.com")).ok()
    eventually(lambda: tells_of(api, "widgets.example.com"))
    flag.unlink()
    eventually(lambda: api.get("/apis/example.com/v1/widgets").code == 200)
    assert api.get("/readyz").code == 200


@pytest.mark.reference
def test_a_new_leader_starts_its_work_in_the_end(service, etcd):
    service.up("--runtime=simulated", f"--etcd={etcd.url}")
    Api(service.kubeconfig).post(DEPLOYMENTS, deployment("web", replicas=0)).ok()
    service.kubeling("down")
    api, flag = start_without(service, "kubeling.controllers.deployment.controller")
    eventually(lambda: tells_of(api, "controller-manager"))
    api.patch(f"{DEPLOYMENTS}/web", {"spec": {"replicas": 1}}).ok()
    flag.unlink()
    eventually(lambda: phases(api) == ["Running"] and api.get("/readyz").code == 200)
