"""What becomes of containers when Kubeling ends. The fixture checks that nothing is left behind."""

import asyncio
import json
import os
import signal

import psutil
import pytest

from kubeling.runtime.containerd.cgroups import remove_cgroup
from kubeling.runtime.containerd.daemon import running_pid
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.mounts import remove_mounted
from tests.support.objects import is_ready, kubelet_configuration, pod
from tests.support.programs import run
from tests.support.service import is_alive
from tests.support.shells import STAYS, await_event, output_of, script_pod, status_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers


@pytest.fixture
def running(own_node):
    own_node.apply(pod("web"))
    own_node.kubectl("wait", "pod/web", "--for=condition=Ready")
    return own_node.get("pod", "web")["status"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_next_start_adopts_the_containers(own_node, running, ending):
    own_node.end(ending)
    own_node.up()
    own_node.apply(pod("later"))
    own_node.kubectl("wait", "pod/later", "--for=condition=Ready")
    assert own_node.get("pod", "web")["status"] == running
    assert own_node.get("pod", "later")["status"]["podIP"] != running["podIP"]


def test_a_container_can_write_to_its_log_between_two_starts(own_node, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    script = f"until [ -e /v/go ]; do sleep 0.1; done; seq 100000; touch /v/done; {STAYS}"
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    volumes = [{"name": "v", "hostPath": {"path": str(shared)}}]
    own_node.apply(script_pod("chatty", script, mounts, volumes=volumes))
    own_node.kubectl("wait", "pod/chatty", "--for=condition=Ready")
    own_node.end(signal.SIGTERM)
    (shared / "go").touch()
    eventually((shared / "done").exists)


@pytest.mark.parametrize("containerd_starts", [True, False])
def test_down_cleans_up_after_a_crash(own_node, running, containerd_starts):
    own_node.end()
    if not containerd_starts:
        Layout(own_node.state_dir).config.write_text("damaged")
    own_node.kubeling("down", "--delete")
    assert not own_node.state_dir.exists()


def test_ctrl_c_stops_the_pods_and_the_next_start_brings_them_back(own_node, running):
    own_node.end(signal.SIGINT)
    assert not Layout(own_node.state_dir).run.exists()
    own_node.up()
    eventually(
        lambda: own_node.get("pod", "web")["status"]["containerStatuses"][0]["restartCount"] == 1
    )
    assert is_ready(own_node.get("pod", "web"))


def test_containerd_is_started_again_and_a_dead_sandbox_replaced(own_node, running):
    layout = Layout(own_node.state_dir)
    os.kill(daemon := running_pid(layout), signal.SIGKILL)
    assert output_of(own_node, "later", "echo ok") == "ok\n"
    assert running_pid(layout) != daemon
    assert own_node.get("pod", "web")["status"] == running
    main = running["containerStatuses"][0]["containerID"].rpartition("/")[2]
    (sandbox,) = (f for f in layout.run.glob("state/*/k8s.io/*/init.pid") if is_sandbox_of(f, main))
    os.kill(int(sandbox.read_text()), signal.SIGKILL)
    eventually(lambda: status_of(own_node, "web")["restartCount"] == 1)
    own_node.kubectl("wait", "pod/web", "--for=condition=Ready")
    await_event(own_node, "web", "SandboxChanged")


def is_sandbox_of(pid_file, container_id):
    config = json.loads((pid_file.parents[1] / container_id / "config.json").read_text())
    return config["annotations"]["io.kubernetes.cri.sandbox-id"] == pid_file.parent.name


def test_a_start_under_pressure_evicts_and_sweeps_up_but_spares_what_is_critical(own_node, running):
    own_node.apply(pod("vital", priorityClassName="system-node-critical"))
    own_node.kubectl("wait", "pod/vital", "--for=condition=Ready")
    own_node.end()
    leftover = Layout(own_node.state_dir).pod_run("gone") / "volumes/v"
    leftover.mkdir(parents=True)
    run("mount", "-t", "tmpfs", "tmpfs", leftover)
    config = own_node.state_dir.with_name("config.json")
    config.write_text(json.dumps(kubelet_configuration(evictionHard={"memory.available": "1Pi"})))
    own_node.up(f"--config={config}")
    own_node.kubectl("wait", "nodes", "--all", "--for=condition=MemoryPressure")
    own_node.kubectl("wait", "pod/web", "--for=condition=DisruptionTarget")
    evicted = own_node.get("pod", "web")
    assert evicted["status"]["message"].startswith("The node was low on resource: memory. ")
    own_node.apply(pod("late", nodeName=evicted["spec"]["nodeName"]))
    await_event(own_node, "late", "The node had condition: [MemoryPressure]")
    assert is_ready(own_node.get("pod", "vital"))
    eventually(lambda: not leftover.parents[1].exists())


def test_after_a_reboot_the_pods_start_again_and_keep_their_volumes(own_node):
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    script = f"echo run >>/v/runs; cat /v/runs; {STAYS}"
    own_node.apply(
        script_pod("db", script, mounts, volumes=[{"name": "v"}], restartPolicy="Always")
    )
    eventually(lambda: own_node.kubectl("logs", "db", check=False).stdout == "run\n")
    own_node.end()
    lose_all_but_the_disk(own_node)
    own_node.up()
    eventually(lambda: own_node.kubectl("logs", "db", check=False).stdout == "run\nrun\n")
    own_node.kubectl("wait", "pod/db", "--for=condition=Ready")
    assert status_of(own_node, "db")["restartCount"] == 1


def lose_all_but_the_disk(service):
    """containerd first, then the shims, then the containers, so that nobody sees anything end."""
    layout = Layout(service.state_dir)
    inits = [psutil.Process(int(f.read_text())) for f in layout.run.glob("state/*/*/*/init.pid")]
    shims = {each.parent() for each in inits}
    assert all(str(layout.socket) in shim.cmdline() for shim in shims)
    for process in (psutil.Process(running_pid(layout)), *shims, *inits):
        process.kill()
        eventually(lambda pid=process.pid: not is_alive(pid))
    asyncio.run(remove_mounted(layout.run))
    remove_cgroup(layout.cgroups[0])
    run(*service.prefix, "ip", "link", "delete", layout.bridge)
