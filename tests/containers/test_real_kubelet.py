"""Kubernetes' own kubelet and kube-proxy join as docs/joining.md says, beside a node of ours.

The control plane runs no containers itself.
"""

import subprocess
import sys

import pytest

from tests.support.images import docker_archive
from tests.support.machines import Lan
from tests.support.objects import pod
from tests.support.programs import ROOT, kubectl_for
from tests.support.waiting import eventually

pytestmark = [pytest.mark.containers, pytest.mark.reference]


def write_credentials(plane, folder):
    (folder / "ca.crt").write_text(plane.get("configmap", "kube-root-ca.crt")["data"]["ca.crt"])
    plane.kubectl("create", "serviceaccount", "proxy")
    grant = "--clusterrole=system:node-proxier", "--serviceaccount=default:proxy"
    plane.kubectl("create", "clusterrolebinding", "proxy", *grant)
    server = f"--server=https://{plane.address}:6443", f"--certificate-authority={folder}/ca.crt"
    for name, token in (
        ("bootstrap.conf", plane.token().partition("@")[0]),
        ("proxy.conf", plane.kubectl("create", "token", "proxy").stdout.strip()),
    ):
        kubectl = kubectl_for(folder / name)
        kubectl("config", "set-cluster", "c", *server)
        kubectl("config", "set-credentials", "u", f"--token={token}")
        kubectl("config", "set-context", "x", "--cluster=c", "--user=u")
        kubectl("config", "use-context", "x")


def test_pods_of_both_reach_each_others_services_and_the_api(tmp_path):
    (image := tmp_path / "app.tar").write_bytes(docker_archive("app:1"))
    with Lan(tmp_path) as lan:
        plane, ours, real = (lan.add_machine() for _ in range(3))
        plane.up("--runtime=simulated", "--nodes=0", "--bind=0.0.0.0", "--port=6443")
        ours.join(plane.token(), "--name=ours")
        write_credentials(plane, folder := real.state_dir.parent)
        real.namespace.ip(f"route add 10.244.0.0/24 via {ours.address}")  # a CNI add-on's job
        plane.namespace.ip(f"route add 10.244.1.0/24 via {real.address}")
        node = "-m", "tests.support.real_node", folder, image, real.address, "10.244.1.0/24"
        command = [*real.prefix, sys.executable, *node]
        lan.enter_context(subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE))
        ours.kubeling("images", "load", image)
        eventually(lambda: " Ready" in plane.kubectl("get", "node", "real", check=False).stdout)
        for name in ("ours", "real"):
            plane.apply(pod(name, labels={"app": name}, nodeName=name))
            plane.kubectl("expose", "pod", name, "--port=80")
        plane.kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=90s")
        assert plane.kubectl("logs", "real").stdout == "serving on real\n"
        address = plane.get("service", "ours")["spec"]["clusterIP"]
        for here, there in (("ours", "real"), ("real", address)):
            script = f"wget -qO- http://{there}/ && nc 10.96.0.1 443 </dev/null"
            command = "exec", here, "--", "timeout", "2", "sh", "-c", script
            assert eventually(lambda c=command: plane.kubectl(*c).stdout) == "hello\n"
