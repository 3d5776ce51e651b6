"""Kubernetes' own controller manager and scheduler, on our API server and our simulated nodes."""

import pytest

from tests.support.reference import Programs
from tests.support.waiting import eventually


@pytest.mark.reference
def test_they_run_a_rollout(service, tmp_path):
    service.up("--runtime=simulated", "--nodes=3", "--disable=controllers,scheduler")
    (tmp_path / "ca.crt").write_text(
        (service.state_dir / "keys.pem").read_text().partition("-----BEGIN EC")[0]
    )
    with Programs(tmp_path) as real:
        real.start_client("kube-controller-manager", service.kubeconfig, {"root-ca-file": "ca.crt"})
        real.start_client("kube-scheduler", service.kubeconfig)
        service.kubectl("create", "deployment", "web", "--image=app:1", "--replicas=6")
        service.kubectl("rollout", "status", "deployment/web")
        service.kubectl("set", "image", "deployment/web", "app=app:2")
        service.kubectl("rollout", "status", "deployment/web")
        eventually(lambda: len(service.get("pods")["items"]) == 6)
        pods = service.get("pods")["items"]
        assert {pod["spec"]["containers"][0]["image"] for pod in pods} == {"app:2"}
        assert len({pod["spec"]["nodeName"] for pod in pods}) == 3
        service.kubectl("delete", "deployment", "web", "--cascade=foreground")
        assert service.get("pods")["items"] == []
