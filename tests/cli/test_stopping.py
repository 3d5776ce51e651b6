"""Local processes get their grace periods when the cluster stops. So do containers, elsewhere."""

import json
import signal
import subprocess

import pytest

from tests.support.objects import container, pod
from tests.support.programs import KUBELING
from tests.support.service import is_alive
from tests.support.waiting import eventually

# On SIGTERM it flushes until it is told that it has finished.
PROGRAM = """
trap 'touch $0.asked; until [ -e $0.may-end ]; do sleep 0.05; done; touch $0.ended; exit' TERM
touch $0.runs
sleep 1d & wait
"""
MOVES_ONCE = """
import asyncio, os
from kubeling.assembly.endpoint import ApiEndpoint
async def until_moved(_):
    while not os.path.exists("moved"):
        await asyncio.sleep(0.05)
    os.remove("moved")
ApiEndpoint.until_moved = until_moved
"""
IMPATIENT = """
from kubeling.daemon import down
from kubeling.daemon.node import stopping
down._PATIENCE_SECONDS, stopping._LONGEST_SILENCE = 4, 1
"""
UNRELIABLE_RUNTIME = """
from kubeling.runtime.process.runtime import ProcessRuntime, RuntimeFailure
stop, failures = ProcessRuntime.stop_container, [RuntimeFailure("Unavailable", "it restarts")]
async def check(*_):
    raise KeyError("uid")
async def stop_container(*arguments):
    if failures:
        raise failures.pop()
    await stop(*arguments)
ProcessRuntime.check, ProcessRuntime.stop_container = check, stop_container
"""
MAY_NOT_SIGNAL = """
import os
def kill(*_):
    raise PermissionError(1, "Operation not permitted")
os.kill = kill
"""


@pytest.fixture
def start(service, tmp_path):
    def start(*pods, flags=()):
        commands = {"kind": "LocalCommands", "images": {"app": ["sh", "-c", PROGRAM]}}
        (config := tmp_path / "config").write_text(
            json.dumps(commands | {"apiVersion": "kubeling.io/v1"})
        )
        service.up("--runtime=simulated", "--config", config, *flags, cwd=tmp_path)
        for each in pods:
            service.apply(each)
            eventually((tmp_path / f"{each['spec']['containers'][0]['args'][0]}.runs").exists)

    yield start
    service.kubeling("down", "--now")


def flusher(name, grace=3600, **spec):
    main = container(args=[name])
    return pod(name, containers=[main], terminationGracePeriodSeconds=grace, **spec)


def down(service):
    command = [KUBELING, "down", "--state-dir", service.state_dir]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_down_waits_and_says_for_what(service, start, tmp_path):
    start(flusher("db"))
    with down(service) as waiting:
        assert "default/db (up to 3" in waiting.stderr.readline()
        status = service.kubeling("status", check=False)
        assert (status.returncode, "default/db" in status.stderr) == (1, True)
        assert service.get("pod", "db")  # the API serves to the end
        (tmp_path / "db.may-end").touch()
    assert (waiting.returncode, (tmp_path / "db.ended").exists()) == (0, True)


def test_a_pod_is_killed_at_the_end_of_its_grace_period(service, start, tmp_path):
    start(flusher("db", grace=3))
    service.signal(signal.SIGTERM)
    eventually((tmp_path / "db.asked").exists)
    said = service.kubeling("down").stderr
    assert ("default/db" in said, "and is killed" in said) == (True, False)
    assert not (tmp_path / "db.ended").exists()


def test_a_grace_period_is_real_time_on_a_virtual_clock_too(service, start, tmp_path):
    start(flusher("db"), flusher("deaf", grace=2), flags=["--clock=virtual"])
    service.kubeling("sim", "advance", "1d")
    service.kubectl("delete", "pod", "deaf", "--wait=false")
    with down(service) as waiting:
        assert "default/db (up to 3" in waiting.stderr.readline()
        eventually((tmp_path / "db.asked").exists)
        (tmp_path / "db.may-end").touch()
    assert (waiting.returncode, (tmp_path / "db.ended").exists()) == (0, True)


def test_down_outlasts_its_patience_while_it_hears_of_progress(service, start, tmp_path):
    service.alter(IMPATIENT)
    start(flusher("db", grace=6))
    said = service.kubeling("down").stderr
    assert ("default/db" in said, "and is killed" in said) == (True, False)


def test_pods_get_their_grace_each_time_that_the_cluster_starts_anew(service, start, tmp_path):
    service.alter(MOVES_ONCE)
    start(flusher("db"))
    (tmp_path / "db.may-end").touch()
    (tmp_path / "db.runs").rename(tmp_path / "moved")
    eventually((tmp_path / "db.runs").exists)
    (tmp_path / "db.ended").unlink()
    service.kubeling("down")
    assert (tmp_path / "db.ended").exists()


def test_sigterm_is_sent_though_the_hook_and_the_first_try_fail(service, start, tmp_path):
    service.alter(UNRELIABLE_RUNTIME)
    database = flusher("db", grace=10)
    database["spec"]["containers"][0]["lifecycle"] = {"preStop": {"exec": {"command": ["x"]}}}
    start(database)
    (tmp_path / "db.may-end").touch()
    service.kubeling("down")
    assert (tmp_path / "db.ended").exists()


def test_a_cluster_that_is_stuck_is_killed(service, start):
    service.alter(IMPATIENT)
    start()
    service.signal(signal.SIGSTOP)
    assert "is killed" in service.kubeling("down").stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_sidecars_and_critical_pods_last(service, start, tmp_path, number):
    sidecar = container("side", args=["side"], restartPolicy="Always")
    start(
        flusher("db", initContainers=[sidecar]),
        flusher("driver", priorityClassName="system-node-critical"),
    )
    eventually((tmp_path / "side.runs").exists)
    pid = service.pid
    service.signal(number)
    for turn, name in enumerate(order := ["db", "side", "driver"], 1):
        eventually((tmp_path / f"{name}.asked").exists)
        assert {path.stem for path in tmp_path.glob("*.asked")} == set(order[:turn])
        (tmp_path / f"{name}.may-end").touch()
    eventually(lambda: not is_alive(pid))
    assert len(list(tmp_path.glob("*.ended"))) == 3


@pytest.mark.parametrize("how", ["--now", "Ctrl-C at the cluster", "Ctrl-C at down"])
def test_it_can_be_hurried(service, start, how):
    start(flusher("db"))
    pid = service.pid
    with down(service) as waiting:
        assert "default/db" in waiting.stderr.readline()
        if how == "--now":
            service.kubeling("down", "--now")
        elif how == "Ctrl-C at down":
            waiting.send_signal(signal.SIGINT)
        else:
            service.signal(signal.SIGINT)
        assert waiting.wait(timeout=60) == 0, waiting.stderr.read()
    eventually(lambda: not is_alive(pid))


def test_down_says_so_if_the_process_is_another_users(service):
    service.up("--nodes=0")
    plain = service.command
    service.alter(MAY_NOT_SIGNAL)
    refusal = service.kubeling("down", check=False).stderr
    service.command = plain
    assert refusal.startswith(f"Error: process {service.pid} is another user's")
