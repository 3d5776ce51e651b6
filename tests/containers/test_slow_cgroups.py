"""The kernel may keep a change to a cgroup waiting for seconds. The API must not wait with it."""

import pytest

from tests.containers.conftest import isolated_service, start_with_image
from tests.support.objects import pod
from tests.support.shells import STAYS, shell
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

# The change lasts for as long as the file that it makes.
HELD_UP = """
import os, pathlib, time
from kubeling.runtime.containerd.cgroups import Cgroups
create = Cgroups._create
def held_up(cgroups, group):
    if not cgroups._exists(group):
        pathlib.Path({lock!r}).touch()
        while os.path.exists({lock!r}):
            time.sleep(0.01)
    create(cgroups, group)
Cgroups._create = held_up
"""


def test_the_api_answers_while_a_cgroup_is_being_made(tmp_path):
    with isolated_service(tmp_path / "state") as node:
        node.alter(HELD_UP.format(lock=str(lock := tmp_path / "lock")))
        start_with_image(node)
        node.apply(pod("web", containers=[shell(STAYS)], terminationGracePeriodSeconds=1))
        eventually(lock.exists)
        try:
            assert node.get("pod", "web", "--request-timeout=30s")["status"]["phase"] == "Pending"
        finally:
            lock.unlink()
        node.kubectl("wait", "pod/web", "--for=condition=Ready")
