"""The cluster and its pods outlast a terminal, a reload of systemd and a restart of their unit."""

import contextlib
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from kubeling.runtime.containerd.daemon import running_pid
from kubeling.runtime.containerd.host import CGROUPS
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.strays import shim_pids
from tests.support.namespaces import ApiInside
from tests.support.objects import container, is_ready, pod
from tests.support.programs import KUBELING, ROOT, run
from tests.support.service import Service, is_alive
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"
LIMITS = {"requests": {"cpu": "100m"}, "limits": {"cpu": "1500m", "memory": "64Mi"}}
WITHOUT_SCOPES = "from kubeling.system import systemd\nsystemd.is_running = lambda: False"


@contextlib.contextmanager
def in_a_terminal(service):
    """At the end it is closed, as systemd does that: by killing all that is in its scope."""
    usual = service.prefix
    service.prefix = ("systemd-run", "--quiet", "--scope", "--unit=terminal", *usual)
    yield lambda: run("systemctl", "stop", "terminal.scope", check=False)
    service.prefix = usual


def start_pod(lab, name, **fields):
    """Returns its cgroup."""
    main = container(resources=LIMITS, **fields)
    made = lab.api.post(PODS, pod(name, containers=[main], terminationGracePeriodSeconds=1)).ok()
    eventually(lambda: is_ready(lab.api.get(f"{PODS}/{name}").ok()))
    (cgroup,) = CGROUPS.glob(f"kubeling-*/**/pod{made['metadata']['uid']}")
    return cgroup


def container_of(lab, name):
    (status,) = lab.api.get(f"{PODS}/{name}").ok()["status"]["containerStatuses"]
    return status


def limits_of(cgroup):
    return [(cgroup / name).read_text().split()[0] for name in ("cpu.max", "memory.max")]


def unit_of(pid):
    return run("ps", "-o", "unit=", "-p", pid).stdout.strip()


def property_of(unit, name):
    return run("systemctl", "show", "--value", f"--property={name}", unit).stdout.strip()


def test_a_detached_cluster_outlasts_its_terminal_and_a_reload(lab):
    layout = Layout(lab.node.state_dir)
    with in_a_terminal(lab.node) as close_terminal:
        lab.up()
    lab.load_image()
    cgroup = start_pod(lab, "web")
    processes = lab.node.pid, running_pid(layout), *shim_pids(layout)
    running = container_of(lab, "web")

    close_terminal()
    run("systemctl", "daemon-reload")
    assert [is_alive(each) for each in processes] == [True] * 3
    assert container_of(lab, "web") == running
    assert limits_of(cgroup) == ["150000", str(64 << 20)]
    assert cgroup.is_relative_to(CGROUPS / property_of(layout.scope, "ControlGroup").lstrip("/"))
    assert property_of(layout.scope, "Delegate") == "yes"
    assert "network.target" in property_of(layout.scope, "After").split()
    assert (CGROUPS / layout.scope / "pids.max").read_text() == "max\n"


def test_the_scope_outlasts_an_oom_kill_and_comes_back_with_containerd(lab):
    layout = Layout(lab.node.state_dir)
    lab.up()
    lab.load_image()
    psutil.Process(first := running_pid(layout)).kill()  # which leaves the scope empty
    eventually(lambda: running_pid(layout) not in (first, None))
    start_pod(lab, "web")
    running = container_of(lab, "web")

    greedy = container(resources=LIMITS, command=["tail", "/dev/zero"])
    lab.api.post(PODS, pod("greedy", containers=[greedy], restartPolicy="Never")).ok()
    eventually(lambda: lab.api.get(f"{PODS}/greedy").ok()["status"]["phase"] == "Failed")
    assert container_of(lab, "greedy")["state"]["terminated"]["reason"] == "OOMKilled"
    assert property_of(layout.scope, "ActiveState") == "active"
    assert container_of(lab, "web") == running


def test_pods_that_were_started_without_a_scope_are_adopted_and_removed(lab):
    layout, command = Layout(lab.node.state_dir), lab.node.command
    lab.node.alter(WITHOUT_SCOPES)
    with in_a_terminal(lab.node) as close_terminal:
        lab.up()
    lab.load_image()
    kept, deleted = start_pod(lab, "kept"), start_pod(lab, "deleted")
    assert kept.is_relative_to(CGROUPS / layout.scope.removesuffix(".scope"))
    running = container_of(lab, "kept")
    lab.node.end(signal.SIGTERM)

    lab.node.command = command
    lab.up()
    close_terminal()
    assert [unit_of(pid) for pid in shim_pids(layout)] == [layout.scope] * 2
    assert start_pod(lab, "new").is_relative_to(CGROUPS / layout.scope)
    assert container_of(lab, "kept") == running

    larger = {"name": "main", "resources": {"limits": {"memory": "96Mi"}}}
    lab.api.patch(f"{PODS}/kept/resize", {"spec": {"containers": [larger]}}, "strategic").ok()
    eventually(lambda: limits_of(kept) == ["150000", str(96 << 20)])
    lab.api.delete(f"{PODS}/deleted").ok()
    eventually(lambda: not deleted.exists())


@pytest.fixture
def documented_unit(lab):
    """The text in the docs, unchanged. Its paths lead to this Kubeling and to the lab's state."""
    docs = (ROOT / "docs/operations.md").read_text()
    (text,) = re.findall(r"```ini\n(\[Unit\].*?)```", docs, re.DOTALL)
    program, state = map(Path, re.search(r"ExecStart=(\S+) up --state-dir (\S+)", text).groups())
    unit = Path("/etc/systemd/system/kubeling.service")
    with contextlib.ExitStack() as stack:
        program.parent.mkdir(exist_ok=True)
        program.symlink_to(KUBELING)
        stack.callback(program.unlink)
        lab.node.state_dir, lab.node.kubeconfig = state, state / "kubeconfig"
        stack.callback(lab.node.kubeling, "down", "--now", "--delete")
        unit.write_text(text)
        stack.callback(unit.unlink)
        run("systemctl", "daemon-reload")
        stack.callback(run, "systemctl", "stop", unit.name)
        yield unit.name


def test_the_documented_unit_restarts_without_its_pods(lab, documented_unit):
    def systemctl(verb):
        run("systemctl", verb, documented_unit)
        run_id = f"_SYSTEMD_INVOCATION_ID={property_of(documented_unit, 'InvocationID')}"
        eventually(lambda: run("journalctl", "--quiet", "--grep=^ready", run_id).stdout)
        api = ApiInside(lab.host, lab.node.kubeconfig)
        lab.api = lab.enter_context(contextlib.closing(api))

    systemctl("start")
    assert property_of(documented_unit, "TasksMax") == "infinity"
    assert unit_of(lab.node.pid) == documented_unit
    lab.load_image()
    cgroup = start_pod(lab, "web")
    running = container_of(lab, "web")

    systemctl("restart")
    start_pod(lab, "later")
    assert container_of(lab, "web") == running

    run("systemctl", "stop", documented_unit)
    assert "populated 1" in (cgroup / "cgroup.events").read_text()
    lab.node.kubeling("down")
    assert not cgroup.exists()


@pytest.mark.parametrize("manager", ["system", "user"])
def test_who_starts_a_cluster_as_an_ordinary_user_decides_its_unit(manager):
    """A service keeps what it has started. A desktop's terminal is a scope of the user's."""
    as_user = ("sudo", "--user=user", "XDG_RUNTIME_DIR=/run/user/1000")
    starters = {
        "system": ("systemd-run", "--unit=starter", "--uid=user", "--service-type=forking"),
        "user": (*as_user, "systemd-run", "--user", "--scope", "--unit=starter"),
    }
    service = Service(Path("/home/user/state"), *starters[manager])
    with contextlib.ExitStack() as stack:
        run("systemctl", "start", "user@1000")
        stack.callback(run, "systemctl", "stop", "user@1000")
        stack.callback(shutil.rmtree, service.state_dir)
        service.up("--runtime=simulated")
        service.prefix = as_user
        stack.callback(service.kubeling, "down")
        cgroup = Path(Path(f"/proc/{service.pid}/cgroup").read_text().strip())
        expected = {"system": "starter.service", "user": f"kubeling-{service.pid}.scope"}
        assert cgroup.name == expected[manager]
