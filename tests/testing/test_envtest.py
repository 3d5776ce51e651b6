"""Starts the stand-ins with the flags and the files that controller-runtime's envtest gives."""

import base64
import contextlib
import json
import socket
import subprocess

import urllib3

from kubeling.pki.authority import Authority
from tests.support.api import Api
from tests.support.auditing import completed, policy
from tests.support.objects import deployment, is_ready, pod
from tests.support.programs import KUBELING, run
from tests.support.server_settings import admission, pod_security
from tests.support.waiting import eventually

CORE, APPS = "/api/v1/namespaces/default", "/apis/apps/v1/namespaces/default"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def started(port, *command):
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            eventually(lambda: process.poll() is not None or is_listening(port))
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def api_server(folder, *wishes, more_flags=()):
    """Gives a function from a user's groups to a client."""
    run(KUBELING, "envtest", folder, *wishes)
    serving, clients, port = Authority.create(), Authority.create(), free_port()
    identity = serving.issue_server("localhost", ["127.0.0.1"])
    (folder / "apiserver.crt").write_bytes(identity.certificate)
    (folder / "apiserver.key").write_bytes(identity.key)
    (folder / "clients.crt").write_bytes(clients.credential.certificate)
    cluster = {"server": f"https://127.0.0.1:{port}"}
    cluster["certificate-authority-data"] = base64.b64encode(
        serving.credential.certificate
    ).decode()
    config = {"clusters": [{"cluster": cluster}], "users": [{"user": {}}]}
    (folder / "kubeconfig").write_text(json.dumps(config))
    flags = (
        *(f"--cert-dir={folder}", f"--client-ca-file={folder / 'clients.crt'}"),
        *(f"--secure-port={port}", "--bind-address=127.0.0.1", "--authorization-mode=RBAC"),
        *("--disable-admission-plugins=ServiceAccount", "--service-cluster-ip-range=10.0.0.0/24"),
    )
    with started(port, folder / "kube-apiserver", *flags, *more_flags):
        yield lambda *groups: Api(folder / "kubeconfig", clients.issue_client("u", groups).pem)


def test_the_api_server_honours_the_flags_and_runs_no_controller(tmp_path):
    with api_server(tmp_path) as client_in:
        admin = client_in("system:masters")
        assert client_in().get(f"{CORE}/pods").code == 403
        admin.post(f"{APPS}/deployments", deployment("web")).ok()
        assert "volumes" not in admin.post(f"{CORE}/pods", pod("p")).ok()["spec"]
        assert admin.get(f"{CORE}/services/kubernetes").ok()["spec"]["clusterIP"] == "10.0.0.1"
        assert admin.items(f"{APPS}/replicasets") == admin.items(f"{CORE}/serviceaccounts") == []


def test_controllers_and_nodes_come_on_request(tmp_path):
    with api_server(tmp_path, "--controllers", "--nodes=1") as client_in:
        admin = client_in("system:masters")
        admin.post(f"{APPS}/deployments", deployment("web")).ok()
        eventually(lambda: any(map(is_ready, admin.items(f"{CORE}/pods"))))


def test_the_audit_flags_are_honoured(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(policy({"level": "Metadata"})))
    flags = (
        f"--audit-policy-file={tmp_path / 'policy.json'}",
        f"--audit-log-path={tmp_path / 'log'}",
    )
    with api_server(tmp_path, more_flags=flags) as client_in:
        assert client_in().get(f"{CORE}/pods").code == 403
        [event] = completed(tmp_path / "log", user="u")
    assert event["responseStatus"]["code"] == 403


def test_the_files_of_the_servers_settings_are_honoured(tmp_path):
    strict = admission(PodSecurity=pod_security(defaults={"enforce": "restricted"}))
    (file := tmp_path / "admission.json").write_text(json.dumps(strict))
    with api_server(tmp_path, more_flags=[f"--admission-control-config-file={file}"]) as client_in:
        refused = client_in("system:masters").post(f"{CORE}/pods", pod("p"))
    assert "violates PodSecurity" in refused.text


def test_etcd_is_healthy_and_neither_program_claims_a_flag(tmp_path):
    assert run(KUBELING, "envtest", tmp_path).stdout == f"export KUBEBUILDER_ASSETS={tmp_path}\n"
    url = f"http://127.0.0.1:{(port := free_port())}"
    with started(port, tmp_path / "etcd", f"--listen-client-urls={url}", "--data-dir=unused"):
        assert urllib3.request("GET", f"{url}/health").json() == {"health": "true"}
    assert "--" not in run(tmp_path / "kube-apiserver", "--help").stdout
    refused = run(tmp_path / "kube-apiserver", "--authorization-mode=Webhook", check=False)
    assert (refused.returncode, "not by Webhook" in refused.stderr) == (1, True)


def test_a_real_program_is_not_overwritten(tmp_path):
    (tmp_path / "kube-apiserver").write_bytes(b"\x7fELF")
    assert "is not Kubeling's" in run(KUBELING, "envtest", tmp_path, check=False).stderr
    assert [(f.name, f.read_bytes()) for f in tmp_path.iterdir()] == [
        ("kube-apiserver", b"\x7fELF")
    ]


def test_envtests_own_clients_can_move_the_clock_and_use_a_fork(tmp_path):
    with api_server(tmp_path, "--clock=virtual", "--seed=1") as client_in:
        admin = client_in("system:masters")
        assert (
            admin.post("/kubeling/sim/advance", {"days": 1}).ok()["now"] == "2030-01-02T00:00:00Z"
        )
        admin.post(f"{CORE}/pods", pod("p")).ok()
        admin.url = admin.post("/kubeling/sim/fork", {}).ok()["result"]["server"]
        created = admin.get(f"{CORE}/pods/p").ok()["metadata"]["creationTimestamp"]
        assert created == "2030-01-02T00:00:00Z"
