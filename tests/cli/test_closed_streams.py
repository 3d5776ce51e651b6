"""Commands whose standard streams are closed, or lead to nobody."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.programs import KUBELING, run
from tests.support.waiting import eventually

CLOSINGS = [">&-", "<&- >&- 2>&-"]


def closed(closing):
    return "sh", "-c", f'exec "$@" {closing}', "-"


@pytest.mark.parametrize("closing", CLOSINGS)
def test_every_step_works_without_them(service, closing, tmp_path):
    service.prefix = closed(closing)
    service.up("--runtime=simulated")
    for command in (["status"], ["backup", tmp_path / "backup"], ["down"], ["down", "--delete"]):
        service.kubeling(*command)
    assert not service.state_dir.exists()


def test_so_do_run_and_a_cluster_in_python():
    run(*closed(CLOSINGS[-1]), KUBELING, "run", "--", "sh", "-c", "echo fine")
    run(*closed(CLOSINGS[-1]), sys.executable, "-c", "import kubeling; kubeling.Cluster().close()")


@pytest.mark.parametrize("output", ["a broken pipe", "a full disk"])
def test_a_cluster_outlives_the_reader_of_its_output(service, output):
    reading, writing = os.pipe()
    os.close(reading)
    command = [KUBELING, "up", "--nodes=1", "--port=0", "--state-dir", service.state_dir]
    with open(writing, "wb") as pipe, open("/dev/full", "wb") as full:
        stream = pipe if output == "a broken pipe" else full
        with subprocess.Popen(command, stdout=stream, stderr=stream) as process:
            eventually(lambda: service.kubeling("status", check=False).returncode == 0)
            assert service.get("nodes")["items"]
            process.send_signal(signal.SIGINT)
            assert process.wait() == 0


@pytest.mark.parametrize("words", [["status"], ["down"], ["status", "--help"]])
def test_a_result_that_a_full_disk_refuses_is_an_error_of_one_line(service, words):
    service.up("--runtime=simulated")
    command = [KUBELING, *words, "--state-dir", service.state_dir]
    with open("/dev/full", "wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.stderr == "Error: cannot write to standard output (No space left on device).\n"
    assert done.returncode == 1
