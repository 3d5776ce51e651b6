"""What a container finds around it, on a node that has been configured."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubeling.runtime.containerd.layout import Layout
from tests.containers.conftest import isolated_service, start_with_image
from tests.support import registry
from tests.support.objects import condition, container, kubelet_configuration, named, pod
from tests.support.programs import ROOT, run
from tests.support.shells import STAYS, Batch, await_event, final_log, script_pod, status_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers
batch = Batch()

CONTAINERD = {
    "apiVersion": "kubeling.io/v1",
    "kind": "ContainerdConfiguration",
    "registries": {
        registry.HOST: {"plainHTTP": True},
        "mirrored.test": {"mirrors": [f"http://{registry.HOST}"]},
        "proxied.test": {"plainHTTP": True},
    },
    "proxy": {"http": f"http://{registry.HOST}", "https": "", "noProxy": registry.ADDRESS},
    "runtimes": {"other": {}},
}
NO_MKDIR = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}],
}


def write_files(folder):
    kubelet = kubelet_configuration(
        resolvConf=str(folder / "resolv.conf"),
        staticPodPath=str(folder / "static.json"),
        allowedUnsafeSysctls=["kernel.msg*"],
        podPidsLimit=500,
        maxPods=99,
        containerLogMaxSize="10Ki",
        containerLogMaxFiles=3,
        containerLogMonitorInterval="1s",
        imageMinimumGCAge="0s",
        imageMaximumGCAge="3s",
    )
    files = {
        "config.yaml": "\n---\n".join(map(json.dumps, [kubelet, CONTAINERD])),
        "resolv.conf": "nameserver 192.0.2.53\nsearch corp.test\noptions edns0\n",
        "static.json": json.dumps(pod("static")),
    }
    for name, text in files.items():
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    write_files(folder)
    with isolated_service(folder / "state") as service:
        run(*service.prefix, "ip", "address", "add", f"{registry.ADDRESS}/32", "dev", "lo")
        command = (*service.prefix, sys.executable, "-m", registry.__name__)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=ROOT, **pipes) as server:
            try:
                start_with_image(service, f"--config={folder / 'config.yaml'}")
                Layout(service.state_dir).seccomp.mkdir()
                (Layout(service.state_dir).seccomp / "no-mkdir").write_text(json.dumps(NO_MKDIR))
                assert server.stdout.readline() == b"\n"
                batch.apply_to(service)
                yield service
            finally:
                server.terminate()


def service(name, **spec):
    return {"apiVersion": "v1", "kind": "Service", "spec": spec} | named(name)


@batch.needs(
    service("my-db", clusterIP="10.96.7.7", ports=[{"name": "sql-x", "port": 54}]),
    service("headless", clusterIP="None"),
    script_pod("linked", "env | sort", {"env": [{"name": "URL", "value": "$(MY_DB_PORT)"}]}),
    script_pod("unlinked", "env", enableServiceLinks=False),
)
def test_services_are_linked_into_the_environment(node):
    lines = final_log(node, "linked").split()
    assert [line for line in lines if line.startswith(("MY_DB", "HEADLESS", "URL"))] == [
        "MY_DB_PORT=tcp://10.96.7.7:54",
        "MY_DB_PORT_54_TCP=tcp://10.96.7.7:54",
        "MY_DB_PORT_54_TCP_ADDR=10.96.7.7",
        "MY_DB_PORT_54_TCP_PORT=54",
        "MY_DB_PORT_54_TCP_PROTO=tcp",
        "MY_DB_SERVICE_HOST=10.96.7.7",
        "MY_DB_SERVICE_PORT=54",
        "MY_DB_SERVICE_PORT_SQL_X=54",
        "URL=tcp://10.96.7.7:54",
    ]
    unlinked = final_log(node, "unlinked")
    assert ("KUBERNETES_SERVICE_HOST" in unlinked, "MY_DB" in unlinked) == (True, False)


LOOKS = "hostname; cat /etc/resolv.conf /etc/hosts; readlink /proc/self/ns/pid"
EXTRA_DNS = {"nameservers": ["192.0.2.9"], "options": [{"name": "ndots", "value": "2"}]}


@batch.needs(
    script_pod(
        "named",
        LOOKS,
        hostname="db",
        subdomain="sub",
        setHostnameAsFQDN=True,
        dnsConfig=EXTRA_DNS,
        hostAliases=[{"ip": "192.0.2.7", "hostnames": ["a", "b"]}],
    )
)
def test_host_name_hosts_file_and_cluster_resolver(node):
    lines, full = final_log(node, "named").splitlines(), "db.sub.default.svc.cluster.local"
    assert lines[:5] == [
        full,
        "search default.svc.cluster.local svc.cluster.local cluster.local corp.test",
        "nameserver 10.96.0.10",
        "nameserver 192.0.2.9",
        "options ndots:2",
    ]
    own = f"{node.get('pod', 'named')['status']['podIP']}\t{full}\tdb"
    assert {own, "192.0.2.7\ta\tb"} <= set(lines)
    assert lines[-1] != os.readlink("/proc/self/ns/pid")


RESOLVES = "cat /etc/resolv.conf"


@batch.needs(
    script_pod("own-dns", RESOLVES, dnsPolicy="None", dnsConfig=EXTRA_DNS),
    script_pod("machines-dns", RESOLVES, dnsPolicy="Default"),
    script_pod("clusters-dns", RESOLVES, dnsPolicy="ClusterFirstWithHostNet", hostNetwork=True),
)
def test_the_other_dns_policies(node):
    assert final_log(node, "own-dns") == "nameserver 192.0.2.9\noptions ndots:2\n"
    assert final_log(node, "machines-dns").startswith("search corp.test\n")
    assert "nameserver 10.96.0.10\n" in final_log(node, "clusters-dns")


@batch.needs(script_pod("on-host", LOOKS, hostNetwork=True, hostPID=True))
def test_a_pod_in_the_hosts_namespaces_has_the_hosts_names(node):
    lines = final_log(node, "on-host").splitlines()
    assert lines[:5] == [
        os.uname().nodename,
        "search corp.test",
        "nameserver 192.0.2.53",
        "options edns0",
        "# Kubernetes-managed hosts file (host network).",
    ]
    assert lines[-1] == os.readlink("/proc/self/ns/pid")


@batch.needs(
    script_pod(
        "secured",
        "echo $(id -u) $(id -G) $(stat -c %g /v) $(grep -E 'CapBnd|NoNewPrivs' /proc/self/status)"
        " $(cd /proc/sys/kernel; cat shm_rmid_forced msgmax); mkdir /v/x 2>&- || echo denied",
        {
            "volumeMounts": [{"name": "v", "mountPath": "/v"}],
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"], "add": ["KILL"]},
            },
        },
        volumes=[{"name": "v"}],
        securityContext={
            "runAsUser": 5,
            "runAsGroup": 6,
            "fsGroup": 7,
            "supplementalGroups": [8],
            "seccompProfile": {"type": "Localhost", "localhostProfile": "no-mkdir"},
            "sysctls": [
                {"name": "kernel/shm_rmid_forced", "value": "1"},
                {"name": "kernel.msgmax", "value": "1234"},
            ],
        },
    )
)
def test_a_security_context_and_sysctls_take_effect(node):
    assert final_log(node, "secured") == (
        "5 6 7 8 7 CapBnd: 0000000000000020 NoNewPrivs: 1 1 1234\ndenied\n"
    )


def runtime_class(name):
    return {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": name} | named(name)


@batch.needs(
    *map(runtime_class, ["other", "unknown"]),
    pod("classy", runtimeClassName="other"),
    pod("lost", runtimeClassName="unknown"),
)
def test_a_runtime_class_picks_a_configured_handler(node):
    node.kubectl("wait", "pod/classy", "--for=condition=Ready", "--timeout=60s")
    container_id = status_of(node, "classy")["containerID"].rpartition("/")[2]
    assert list(Layout(node.state_dir).run.glob(f"other/*/{container_id}"))
    await_event(node, "lost", 'no runtime for "unknown" is configured')


def pull_secret(name, scope, auth):
    text = json.dumps({"auths": {scope: {"auth": auth}}})
    fields = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": text}}
    return {"apiVersion": "v1", "kind": "Secret"} | fields | named(name)


def pulling(name, *images, **spec):
    containers = [container(f"c{i}", image, command=["true"]) for i, image in enumerate(images)]
    return pod(name, containers=containers, restartPolicy="Never", **spec)


@batch.needs(
    pull_secret("wrong", f"{registry.HOST}/private", base64.b64encode(b"ann:guess").decode()),
    pull_secret("right", f"http://{registry.HOST}/v2/", registry.AUTH),
    pulling(
        "pulls",
        f"{registry.HOST}/private",
        "mirrored.test/team/app:1",
        "proxied.test/app:1",
        imagePullSecrets=[{"name": name} for name in ("missing", "wrong", "right")],
    ),
    pulling("stranger", f"{registry.HOST}/private"),
    pulling("misspelt", "Not/Valid"),
)
def test_images_come_with_secrets_from_mirrors_and_through_proxies_and_go_when_unused(node):
    node.kubectl("wait", "pod/pulls", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=90s")
    await_event(node, "pulls", "Unable to retrieve some image pull secrets (missing)")
    await_event(node, "stranger", "Error: ImagePullBackOff")
    assert status_of(node, "misspelt")["state"]["waiting"]["reason"] == "InvalidImageName"

    def images():
        return str(node.get("nodes")["items"][0]["status"].get("images"))

    eventually(lambda: "mirrored.test/team/app:1" in images())
    node.kubectl("delete", "pod", "pulls")
    eventually(lambda: "mirrored.test" not in images())
    assert "library/app:1" in images()


def sized(cpu, memory):
    return {"requests": {"cpu": "50m", "memory": "8Mi"}, "limits": {"cpu": cpu, "memory": memory}}


def limits_in(group):
    """The CPU quota and the memory limit."""
    top = Path("/sys/fs/cgroup")
    files = [
        top / "cpu" / group / "cpu.cfs_quota_us",
        top / "memory" / group / "memory.limit_in_bytes",
    ]
    if (top / "cgroup.controllers").exists():
        files = [top / group / "cpu.max", top / group / "memory.max"]
    return [int(file.read_text().split()[0]) for file in files]


FILLS = f"head -c 20000000 /dev/zero >/dev/shm/f; echo full; {STAYS}"


@batch.needs(script_pod("resized", FILLS, {"resources": sized("500m", "64Mi")}))
def test_limits_reach_the_cgroups_and_change_in_place(node):
    def resize(resources):
        patch = json.dumps({"spec": {"containers": [{"name": "main", "resources": resources}]}})
        node.kubectl("patch", "pod", "resized", "--subresource=resize", "--patch", patch)

    eventually(lambda: node.kubectl("logs", "resized", check=False).stdout == "full\n")
    uid = node.get("pod", "resized")["metadata"]["uid"]
    group = Path(Layout(node.state_dir).cgroups[0], "burstable", f"pod{uid}")
    own = group / eventually(lambda: status_of(node, "resized").get("containerID")).split("/")[-1]
    assert limits_in(group) == limits_in(own) == [50_000, 64 << 20]
    for quota, mebibytes in ((900, 96), (200, 48)):
        resize(wanted := sized(f"{quota}m", f"{mebibytes}Mi"))
        eventually(lambda wanted=wanted: status_of(node, "resized")["resources"] == wanted)
        assert limits_in(group) == limits_in(own) == [quota * 100, mebibytes << 20]
    resize(sized("200m", "10Mi"))
    trouble = eventually(
        lambda: condition(node.get("pod", "resized"), "PodResizeInProgress").get("message")
    )
    assert "below current usage" in trouble
    assert "running" in status_of(node, "resized")["state"]


HOARDS = f"head -c 2000000 /dev/zero >/v/f; {STAYS}"


@batch.needs(
    script_pod(
        "hoarder",
        HOARDS,
        {"volumeMounts": [{"name": "v", "mountPath": "/v"}]},
        volumes=[{"name": "v", "emptyDir": {"sizeLimit": "1Mi"}}],
    )
)
def test_a_pod_over_its_disk_limit_is_evicted_and_its_space_freed(node):
    node.kubectl("wait", "pod/hoarder", "--for=jsonpath={.status.reason}=Evicted", "--timeout=60s")
    hoarder = node.get("pod", "hoarder")
    assert hoarder["status"]["message"] == 'Usage of EmptyDir volume "v" exceeds the limit "1Mi". '
    volumes = Layout(node.state_dir).pod(hoarder["metadata"]["uid"]) / "volumes"
    eventually(lambda: not volumes.exists())


CHATTERS = "i=0; while :; do seq $i $((i + 499)); i=$((i + 500)); sleep 0.5; done"


@batch.needs(script_pod("chatty", CHATTERS, terminationGracePeriodSeconds=0))
def test_logs_are_rotated_and_the_oldest_dropped(node):
    def numbers():
        return list(map(int, node.kubectl("logs", "chatty", check=False).stdout.split())) or [0]

    kept = eventually(lambda: (found := numbers())[0] > 0 and found)
    assert kept == list(range(kept[0], kept[-1] + 1))
    logs = Layout(node.state_dir).logs(node.get("pod", "chatty")["metadata"]["uid"])
    eventually(lambda: len(list(logs.glob("main.0.log*"))) == 3)
    node.kubectl("delete", "pod", "chatty")


def test_a_static_pod_runs_on_while_its_mirror_is_replaced(node):
    machine = node.get("nodes")["items"][0]
    name = f"static-{machine['metadata']['name']}"
    eventually(lambda: status_of(node, name).get("ready"))
    before, uid = status_of(node, name), node.get("pod", name)["metadata"]["uid"]
    node.kubectl("delete", "pod", name, "--wait=false")
    eventually(lambda: node.get("pod", name)["metadata"]["uid"] != uid)
    eventually(lambda: status_of(node, name) == before)
    assert node.kubectl("logs", name).stdout == f"serving on {name[:63]}\n"
    assert machine["status"]["allocatable"]["pods"] == "99"


def test_a_node_that_asks_to_be_simulated_is_told_that_pods_are_real(node):
    asking = named("asking", annotations={"kubeling.io/simulated": "true"})
    node.apply({"apiVersion": "v1", "kind": "Node"} | asking)
    (event,) = eventually(
        lambda: node.get("events", "--field-selector=reason=NotSimulated")["items"]
    )
    assert "this cluster runs real containers" in event["message"]
    assert "addresses" not in node.get("node", "asking")["status"]
    node.kubectl("delete", "node", "asking")


def test_the_simulations_api_is_refused(node):
    for words in (("status",), ("fail-requests", "500"), ("fork",)):
        refused = node.kubeling("sim", *words, check=False)
        assert (refused.returncode, "this cluster has real containers" in refused.stderr) == (
            1,
            True,
        )
