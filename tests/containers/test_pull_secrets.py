"""Pulls from Docker Hub, for which a mirror that wants a password stands in."""

import json
import subprocess
import sys

import pytest

from tests.containers.conftest import isolated_service
from tests.support import registry
from tests.support.objects import container, named, pod
from tests.support.programs import ROOT, run
from tests.support.shells import await_event

pytestmark = pytest.mark.containers

MIRRORED = {"mirrors": [f"http://{registry.HOST}"]}
CONTAINERD = {
    "apiVersion": "kubeling.io/v1",
    "kind": "ContainerdConfiguration",
    "registries": dict.fromkeys(["docker.io", "registry-1.docker.io", "other.test"], MIRRORED),
    "proxy": {"http": "", "https": ""},
}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    (folder / "config.json").write_text(json.dumps(CONTAINERD))
    with isolated_service(folder / "state") as service:
        run(*service.prefix, "ip", "address", "add", f"{registry.ADDRESS}/32", "dev", "lo")
        command = (*service.prefix, sys.executable, "-m", registry.__name__)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=ROOT, **pipes) as server:
            try:
                service.up("--runtime=containerd", f"--config={folder / 'config.json'}")
                assert server.stdout.readline() == b"\n"
                yield service
            finally:
                server.terminate()


@pytest.mark.parametrize(
    ("key", "image", "outcome"),
    [
        ("https://index.docker.io/v1/", "index.docker.io/team/private", "Successfully pulled"),
        ("registry-1.docker.io", "registry-1.docker.io/team/private", "Successfully pulled"),
        ("docker.io/library", "docker.io/private", "Successfully pulled"),
        ("https://index.docker.io/v1/", "other.test/team/private", "Failed to pull"),
    ],
)
def test_a_secret_fits_docker_hub_under_each_of_its_names(node, unique, key, image, outcome):
    files = {".dockerconfigjson": json.dumps({"auths": {key: {"auth": registry.AUTH}}})}
    fields = {"type": "kubernetes.io/dockerconfigjson", "stringData": files}
    node.apply({"apiVersion": "v1", "kind": "Secret"} | fields | named(unique))
    main = container("main", image, command=["true"])
    secrets = [{"name": unique}]
    node.apply(pod(unique, containers=[main], imagePullSecrets=secrets, restartPolicy="Never"))
    await_event(node, unique, outcome)
