import pytest

from tests.support.objects import config_map, named, pod
from tests.support.shells import output_of, shell, status_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers


def mounting(**paths):
    return {"volumeMounts": [{"name": name, "mountPath": path} for name, path in paths.items()]}


def test_a_pods_token_is_good_at_the_address_that_it_is_given(node):
    script = "cd /var/run/secrets/kubernetes.io/serviceaccount; echo $(cat token namespace)"
    main = shell(f"{script} $KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT; sleep 1d")
    node.apply(pod("client", containers=[main], terminationGracePeriodSeconds=1))
    node.kubectl("wait", "pod/client", "--for=condition=Ready")
    token, address = eventually(lambda: node.kubectl("logs", "client").stdout.split())
    authority = node.state_dir.with_name("ca.crt")
    authority.write_text(node.get("configmap", "kube-root-ca.crt")["data"]["ca.crt"])
    as_pod = (f"--server=https://{address}", f"--token={token.removesuffix('default')}")
    alone = ("--kubeconfig=/dev/null", f"--certificate-authority={authority}")
    assert (
        "system:serviceaccount:default:default"
        in node.kubectl(*alone, *as_pod, "auth", "whoami").stdout
    )


def test_a_changed_config_map_reaches_the_files(node):
    volume = {"name": "v", "configMap": {"name": "changing"}}
    main = shell("cat /v/k; until grep -q two /v/k; do sleep 0.1; done; ls /v", **mounting(v="/v"))
    node.apply(pod("reader", containers=[main], volumes=[volume], restartPolicy="Never"))
    eventually(lambda: '"changing" not found' in node.kubectl("events", "--for=pod/reader").stdout)
    node.apply(config_map("changing", {"k": "one\n", "old": ""}))
    eventually(lambda: node.kubectl("logs", "reader", check=False).stdout == "one\n")
    node.apply(config_map("changing", {"k": "two\n", "new": ""}))
    assert node.kubectl("logs", "reader", "--follow").stdout.split() == ["one", "k", "new"]


def test_items_modes_and_sub_paths(node):
    node.apply({"apiVersion": "v1", "kind": "Secret", "stringData": {"k": "hush\n"}} | named("s"))
    sources = [
        {"secret": {"name": "s", "items": [{"key": "k", "path": "deep/k", "mode": 0o400}]}},
        {"downwardAPI": {"items": [{"path": "me", "fieldRef": {"fieldPath": "metadata.name"}}]}},
    ]
    mounts = mounting(v="/v")
    mounts["volumeMounts"].append({"name": "v", "mountPath": "/k", "subPath": "deep/k"})
    script = "cat /k; stat -Lc %a /v/deep/k; cat /v/me; touch /v/x 2>/dev/null || echo ' fixed'"
    log = output_of(
        node, "items", script, mounts, volumes=[{"name": "v", "projected": {"sources": sources}}]
    )
    assert log == "hush\n400\nitems fixed\n"


@pytest.mark.parametrize("medium", ["", "Memory"])
def test_containers_share_an_empty_dir(node, unique, medium):
    writer = shell("echo shared >/v/f", "writer", **mounting(v="/v"))
    volumes = [{"name": "v", "emptyDir": {"medium": medium}}]
    log = output_of(
        node, unique, "cat /v/f", mounting(v="/v"), initContainers=[writer], volumes=volumes
    )
    assert log == "shared\n"
    node.kubectl("delete", "pod", unique)


def test_a_volume_in_memory_is_no_larger_than_its_pod_may_be(node):
    limited = mounting(v="/v") | {"resources": {"limits": {"memory": "64Mi"}}}
    volumes = [{"name": "v", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}]
    blocks, size = output_of(node, "tight", "stat -fc '%b %S' /v", limited, volumes=volumes).split()
    assert int(blocks) * int(size) == 64 << 20


def test_a_sub_path_cannot_leave_its_volume(node):
    planter = shell("ln -s .. /v/out", "planter", **mounting(v="/v"))
    main = shell("true", volumeMounts=[{"name": "v", "mountPath": "/v", "subPath": "out"}])
    node.apply(pod("leaver", initContainers=[planter], containers=[main], volumes=[{"name": "v"}]))
    eventually(
        lambda: (
            "leaves its volume"
            in status_of(node, "leaver")["state"].get("waiting", {}).get("message", "")
        )
    )


def test_a_container_learns_its_size_and_names_its_sub_path(node):
    def size(resource, divisor):
        fields = {"containerName": "main", "resource": resource, "divisor": divisor}
        return {"resourceFieldRef": fields}

    main = {
        "resources": {"limits": {"cpu": "250m", "memory": "64Mi"}},
        "env": [{"name": "MEGS", "valueFrom": size("limits.memory", "1Mi")}],
        "volumeMounts": [
            {"name": "v", "mountPath": "/part", "subPathExpr": "m$(MEGS)"},
            *mounting(v="/v", facts="/facts")["volumeMounts"],
        ],
    }
    facts = {"items": [{"path": "cpu"} | size("requests.cpu", "1m")]}
    volumes = [{"name": "v"}, {"name": "facts", "downwardAPI": facts}]
    script = "cp /facts/cpu /part/; cat /v/m64/cpu"
    assert output_of(node, "sized", script, main, volumes=volumes).strip() == "250"


def test_a_host_path_is_the_machines_own(node, tmp_path):
    volume = {
        "name": "v",
        "hostPath": {"path": str(tmp_path / "made"), "type": "DirectoryOrCreate"},
    }
    output_of(node, "host", "echo here >/v/f", mounting(v="/v"), volumes=[volume])
    assert (tmp_path / "made" / "f").read_text() == "here\n"
