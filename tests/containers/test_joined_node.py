import contextlib

import pytest

from tests.containers.conftest import leftovers
from tests.support.machines import real_cluster
from tests.support.namespaces import ApiInside
from tests.support.objects import config_map, container, named, names, pod
from tests.support.storage import apply_all, claim, user
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    """`near` runs beside the control plane, and `far` on the node that has joined."""
    with real_cluster(tmp_path_factory.mktemp("lan")) as (first, second):
        first.apply(config_map("settings", {"word": "old"}))
        main = container(volumeMounts=[{"name": "settings", "mountPath": "/settings"}])
        volumes = [{"name": "settings", "configMap": {"name": "settings"}}]
        for name, operator in (("near", "NotIn"), ("far", "In")):
            term = {"key": "metadata.name", "operator": operator, "values": ["worker-1"]}
            required = {"nodeSelectorTerms": [{"matchFields": [term]}]}
            affinity = {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}
            }
            first.apply(
                pod(
                    name,
                    labels={"app": name},
                    containers=[main],
                    volumes=volumes,
                    affinity=affinity,
                )
            )
            first.kubectl("expose", "pod", name, "--port=80")
        first.kubectl("wait", "pod/near", "pod/far", "--for=condition=Ready")
        yield first, second


def said(first, name, script, **options):
    return first.kubectl(
        "exec", "-i", name, "--", "sh", "-c", script, check=False, **options
    ).stdout


def fetches(first, name, host):
    return said(first, name, f"timeout 1 wget -qO- http://{host}/") == "hello\n"


@pytest.mark.parametrize("websockets", ["true", "false"])
def test_streams_pass_through_the_kubelet(machines, monkeypatch, websockets):
    first, _ = machines
    monkeypatch.setenv("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets)
    text = "line\n" * 1_000_000
    assert said(first, "far", "cat", stdin=text) == text
    assert first.kubectl("exec", "far", "--", "sh", "-c", "exit 4", check=False).returncode == 4
    assert first.kubectl("logs", "far").stdout == "serving on far\n"


def test_the_control_planes_own_kubelet_serves_too(machines):
    first, second = machines
    with contextlib.closing(ApiInside(second.namespace, first.kubeconfig)) as client:
        client.url = f"https://{first.address}:10250"
        client.expect_name(f"{first.get('pod', 'near')['spec']['nodeName']}.node.kubeling.internal")
        assert names(client.items("/pods")) == ["near"]


def test_pods_reach_each_other_by_name_until_a_policy_forbids_it(machines):
    first, _ = machines
    eventually(lambda: fetches(first, "near", "far") and fetches(first, "far", "near"))

    def allow(app):
        peers = [{"from": [{"podSelector": {"matchLabels": {"app": app}}}]}]
        spec = {"podSelector": {"matchLabels": {"app": "far"}}, "ingress": peers}
        kind = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
        first.apply(kind | named("far") | {"spec": spec})

    allow("nobody")
    eventually(lambda: not fetches(first, "near", "far"))
    allow("near")
    eventually(lambda: fetches(first, "near", "far"))


def test_containers_run_on_through_the_loss_of_either_process(machines):
    first, second = machines
    before = first.get("pod", "far")["status"]["containerStatuses"]
    address = first.get("pod", "far")["status"]["podIP"]
    first.end()
    page = second.namespace.run("busybox", "wget", "-Yoff", "-qO-", f"http://{address}/")
    assert page == "hello\n"
    first.up(f"--bind={first.address}", "--port=6443")
    first.apply(config_map("settings", {"word": "new"}))
    eventually(lambda: said(first, "far", "cat /settings/word") == "new", seconds=20)
    second.end()
    second.join()
    assert fetches(first, "far", "near")
    assert first.get("pod", "far")["status"]["containerStatuses"] == before


def test_a_volume_is_made_there_and_a_backup_says_that_it_lacks_it(machines, tmp_path):
    first, second = machines
    there = {"kubernetes.io/hostname": "worker-1"}
    apply_all(first, claim("db"), user("db", "echo row >/data/f", nodeSelector=there))
    eventually(lambda: [*second.state_dir.glob("local-volumes/pvc-*/f")])
    warning = "of claim default/db, which lies on node worker-1"
    assert warning in first.kubeling("backup", tmp_path / "b").stderr


def test_down_leaves_the_machine_as_it_was(machines):
    _, second = machines
    assert "app:1" in second.kubeling("images", "list").stdout
    assert "kubectl delete node worker-1" in second.kubeling("down", "--delete").stdout
    eventually(lambda: leftovers(second) == ["eth0"])
    assert not second.state_dir.exists()
