"""A containerd that hangs is killed, and one that is only slow is not."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from kubeling.runtime.containerd import health
from kubeling.runtime.containerd.health import Activity, Health, Silence, activity_of
from tests.support.waiting import eventually


def turn_of_the_kill(activity_at):
    silence = Silence()
    return next(turn for turn in range(1, 1000) if silence.proves_a_hang(activity_at(turn)))


@pytest.mark.parametrize(
    ("activity_at", "turn"),
    [
        pytest.param(lambda n: Activity(7, 100, False), 12, id="stopped"),
        pytest.param(lambda n: Activity(7, n, False), 12, id="deadlocked, but for Go's timers"),
        pytest.param(lambda n: Activity(7, 100, True), 120, id="waiting for a CPU or a disk"),
        pytest.param(lambda n: Activity(7, 50 * n, False), 120, id="working"),
        pytest.param(lambda n: Activity(7, 100, n % 10 == 0), 120, id="working now and then"),
        pytest.param(lambda n: Activity(7 if n < 11 else 8, 0, False), 22, id="replaced"),
    ],
)
def test_only_idle_silence_is_soon_a_hang(activity_at, turn):
    assert turn_of_the_kill(activity_at) == turn


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_process_that_works_is_told_from_one_that_is_stopped():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            eventually(lambda: (now := activity_of(process.pid)).wants_to_run and now.ticks)
            os.kill(process.pid, signal.SIGSTOP)
            eventually(lambda: not activity_of(process.pid).wants_to_run)
        finally:
            process.kill()


def test_a_sleep_of_the_machine_is_only_one_turn(monkeypatch):
    class Unanswering:
        async def call(self, *_):
            await asyncio.Event().wait()

    async def main():
        watched, faults = Health(None, Unanswering()), []
        count = watched._count_a_turn

        def count_and_sleep_a_day():
            count()
            faults.append(watched.fault)
            days.append(86400)

        watched._count_a_turn = count_and_sleep_a_day
        monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: monotonic() + sum(days))
        watching = asyncio.create_task(watched.watch())
        while len(faults) < 6:
            days.append(5)
            await asyncio.sleep(0)
        watching.cancel()
        return faults

    days, monotonic = [], time.monotonic
    monkeypatch.setattr(health, "running_pid", lambda _: None)
    assert asyncio.run(main()) == [""] * 5 + ["container runtime is down"]


def test_a_network_that_is_not_ready_is_a_fault():
    conditions = [
        SimpleNamespace(type="RuntimeReady", status=True),
        SimpleNamespace(type="NetworkReady", status=False, reason="NoCNI", message="none"),
        SimpleNamespace(type="ContainerdHasNoDeprecationWarnings", status=False),
    ]
    assert health.fault_in(SimpleNamespace(status=SimpleNamespace(conditions=conditions))) == (
        "container runtime network not ready: NetworkReady=false reason:NoCNI message:none"
    )
