"""The test runner is itself a pod: here, a mount namespace with a ServiceAccount's files."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubeling.pki.authority import Authority
from kubeling.runtime.process import outer_pod

FOLDER = str(outer_pod.SERVICE_ACCOUNT_FOLDER)
OUTER_API = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "1"}
EXAMPLE = Path(__file__).parents[2] / "examples" / "kopf_operator"
KUBELING = Path(sys.executable).with_name("kubeling")
WITHOUT_MOUNTING = ("setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin")
WITHOUT_NAMESPACES = (
    *("unshare", "--map-root-user", "sh", "-c"),
    'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"',  # of that new namespace alone
    *("-", *WITHOUT_MOUNTING),
)
RIGHTS = {"privileged": (), "usual": WITHOUT_MOUNTING, "confined": WITHOUT_NAMESPACES}


@pytest.fixture
def in_a_pod(tmp_path):
    (tmp_path / "token").write_text("of-the-outer-cluster")
    (tmp_path / "namespace").write_text("ci")
    (tmp_path / "ca.crt").write_bytes(Authority.create().credential.certificate)
    enter = f'mount -t tmpfs none /run && mkdir -p {FOLDER} && cp "$0"/* {FOLDER} && exec "$@"'

    def run(*command):
        words = ["unshare", "--mount", "sh", "-c", enter, tmp_path, *command]
        done = subprocess.run(words, env=os.environ | OUTER_API, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.containers
@pytest.mark.parametrize("rights", RIGHTS)
def test_the_kopf_example_passes(in_a_pod, rights):
    pytest_ = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider")
    assert "1 passed" in in_a_pod(*RIGHTS[rights], *pytest_, EXAMPLE, "-k", "has_pods")


@pytest.mark.containers
@pytest.mark.parametrize("rights", ["privileged", "usual"])
def test_a_command_of_run_sees_nothing_of_the_outer_cluster(in_a_pod, rights):
    look = f"ls {FOLDER}; env | grep ^KUBERNETES_; echo done"
    then_outside = f'"$@" && cat {FOLDER}/token'
    command = (KUBELING, "run", "--", "sh", "-c", look)
    seen = in_a_pod(*RIGHTS[rights], "sh", "-c", then_outside, "-", *command)
    assert seen == "done\nof-the-outer-cluster"
