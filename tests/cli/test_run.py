import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.objects import container, pod
from tests.support.programs import KUBELING, program, run


def test_the_command_gets_a_cluster_and_gives_the_exit_code():
    script = '"$0" get nodes -o name; echo "$KUBECONFIG"; exit 7'
    result = run(
        KUBELING, "run", "--nodes=2", "--", "sh", "-c", script, program("kubectl"), check=False
    )
    *nodes, kubeconfig = result.stdout.split()
    assert (result.returncode, nodes) == (7, ["node/node-1", "node/node-2"])
    assert not Path(kubeconfig).parent.exists()


def test_a_command_that_is_not_there_is_named():
    result = run(KUBELING, "run", "no-such-program", "--flag", check=False)
    assert result.returncode == 127
    assert result.stderr.startswith("Error: cannot run no-such-program")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_command_and_leaves_nothing(number):
    waits = "import os, time; print(os.environ['KUBECONFIG'], flush=True); time.sleep(99)"
    command = [KUBELING, "run", "--", sys.executable, "-c", waits]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        kubeconfig = Path(process.stdout.readline().strip())
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert not kubeconfig.exists()


def test_the_end_lists_what_was_pretended_apart_from_the_commands_output():
    needy = pod("p", containers=[container(envFrom=[{"secretRef": {"name": "tls"}}])])
    script = '"$0" apply -f - >/dev/null && "$1" sim settle && exit 3'
    words = ("run", "--pretend", "--", "sh", "-c", script, program("kubectl"), KUBELING)
    result = run(KUBELING, *words, stdin=json.dumps(needy), check=False)
    assert (result.returncode, result.stdout) == (3, "")
    assert result.stderr.startswith("pretended: Secret default/tls was missing")


def test_a_failed_command_is_told_what_waits_for_the_switch_even_after_a_day():
    needy = pod("p", volumes=[{"name": "v", "secret": {"secretName": "tls"}}])
    needy["spec"]["containers"][0]["volumeMounts"] = [{"name": "v", "mountPath": "/v"}]
    script = '"$0" apply -f - && "$1" sim advance 1d && exit 1'
    words = ("run", "--clock=virtual", "--", "sh", "-c", script, program("kubectl"), KUBELING)
    (said,) = run(KUBELING, *words, stdin=json.dumps(needy), check=False).stderr.splitlines()
    assert said.startswith("Pod default/p: ")
    assert (
        'secret "tls" not found (to start a simulated container without it, use --pretend' in said
    )
