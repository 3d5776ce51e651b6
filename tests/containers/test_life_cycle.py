"""Probes, hooks, sidecars, termination messages and ephemeral containers."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.support.namespaces import namespace_with
from tests.support.objects import condition, container, is_ready, pod
from tests.support.pods import status_in
from tests.support.shells import STAYS, Batch, await_event, final_log, script_pod, shell, status_of
from tests.support.waiting import SLOWNESS, eventually

pytestmark = [pytest.mark.containers, pytest.mark.usefixtures("applied")]
batch = Batch()
SHARED = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}


@pytest.fixture(scope="module")
def applied(node):
    batch.apply_to(node)


def probe(**handler):
    """On an emulated machine, a probe each second would take all of the CPU."""
    times = {"periodSeconds": SLOWNESS, "timeoutSeconds": 20 * SLOWNESS}
    return {**times, "failureThreshold": 1, **handler}


def running(script):
    return {"exec": {"command": ["sh", "-c", script]}}


PROBED = container(
    ports=[{"name": "web", "containerPort": 80}],
    startupProbe=probe(tcpSocket={"port": "web"}, failureThreshold=60),
    readinessProbe=probe(httpGet={"port": "web", "path": "/ready"}),
    livenessProbe=probe(**running("! ls /$(FLAG) 2>/dev/null")),
    env=[{"name": "FLAG", "value": "sick"}],
)


@batch.needs(pod("probed", containers=[PROBED]))
def test_probes_decide_when_a_container_is_ready_and_when_it_restarts(node):
    await_event(node, "probed", "Readiness probe failed: HTTP probe failed with statuscode: 404")
    assert (status_of(node, "probed")["started"], status_of(node, "probed")["ready"]) == (
        True,
        False,
    )
    node.kubectl("exec", "probed", "--", "touch", "/www/ready")
    node.kubectl("wait", "pod/probed", "--for=condition=Ready")
    node.kubectl("exec", "probed", "--", "touch", "/sick", check=False)
    eventually(lambda: status_of(node, "probed")["restartCount"] == 1)
    await_event(node, "probed", "Liveness probe failed: /sick")
    assert not is_ready(node.get("pod", "probed"))


HANGS = container("hangs", readinessProbe=running("sleep 9"))
SILENT = shell(STAYS, readinessProbe={"grpc": {"port": 9}})


@batch.needs(pod("unready", containers=[HANGS, SILENT]))
def test_a_probe_that_hangs_or_finds_no_server_fails(node):
    await_event(node, "unready", 'command timed out: "sh -c sleep 9" timed out after 1s')
    await_event(node, "unready", "Readiness probe failed: failed to connect service")
    node.kubectl("delete", "pod", "unready", "--wait=false")


@batch.needs(script_pod("grpc", STAYS, {"readinessProbe": probe(grpc={"port": 9000})}))
def test_a_grpc_probe_passes_once_the_pod_serves(node):
    serving = {"Check": grpc.unary_unary_rpc_method_handler(lambda *_: b"\x08\x01")}
    health = grpc.method_handlers_generic_handler("grpc.health.v1.Health", serving)
    address = eventually(lambda: node.get("pod", "grpc")["status"].get("podIP"))
    with ThreadPoolExecutor(1) as threads:
        server = grpc.server(threads, [health])
        with namespace_with(node.state_dir, address).entered():
            server.add_insecure_port(f"{address}:9000")
            server.start()
        try:
            node.kubectl("wait", "pod/grpc", "--for=condition=Ready")
        finally:
            server.stop(None).wait()


@batch.needs(pod("gated", readinessGates=[{"conditionType": "example.test/open"}]))
def test_a_readiness_gate_holds_a_running_pod_back(node):
    node.kubectl("wait", "pod/gated", "--for=condition=ContainersReady")
    assert condition(node.get("pod", "gated"), "Ready")["reason"] == "ReadinessGatesNotReady"
    opened = {"status": {"conditions": [{"type": "example.test/open", "status": "True"}]}}
    node.kubectl("patch", "pod", "gated", "--subresource=status", "--patch", json.dumps(opened))
    node.kubectl("wait", "pod/gated", "--for=condition=Ready")


def test_the_node_refuses_a_pod_that_does_not_fit(node):
    greedy = container(resources={"requests": {"cpu": "100000"}})
    name = node.get("nodes")["items"][0]["metadata"]["name"]
    node.apply(pod("greedy", containers=[greedy], nodeName=name))
    node.kubectl("wait", "pod/greedy", "--for=jsonpath={.status.reason}=OutOfcpu")


def noting(name, **fields):
    script = f"trap 'echo {name} ends >>/v/log; exit 0' TERM; sleep 1d & wait"
    return shell(script, name, **SHARED, **fields)


WITNESS = shell(
    "touch /v/log; trap 'cat /v/log; exit 0' TERM; httpd -vvf -p 80 -h /www 2>>/v/log & wait",
    "witness",
    restartPolicy="Always",
    startupProbe=probe(**running("netstat -tln | grep -q :80"), failureThreshold=60),
    **SHARED,
)
HOOKED = noting(
    "main",
    lifecycle={
        "postStart": running("sleep 1; echo post-start >>/v/log"),
        "preStop": {"httpGet": {"port": 80, "path": "/pre-stop"}},
    },
)
FOLLOWER = shell("echo follower begins >>/v/log", "follower", **SHARED)


@batch.needs(
    pod(
        "ordered",
        initContainers=[WITNESS, noting("side", restartPolicy="Always")],
        containers=[HOOKED, FOLLOWER],
        volumes=[{"name": "v"}],
        restartPolicy="Never",
    )
)
def test_hooks_and_sidecars_keep_their_order_up_to_a_deadline(node):
    eventually(lambda: "terminated" in status_in(node.get("pod", "ordered"), "follower")["state"])
    node.kubectl("patch", "pod", "ordered", "--patch", '{"spec": {"activeDeadlineSeconds": 1}}')
    node.kubectl("wait", "pod/ordered", "--for=jsonpath={.status.reason}=DeadlineExceeded")
    lines = node.kubectl("logs", "ordered", "--container=witness").stdout.splitlines()
    assert [line.rpartition(": ")[2] for line in lines if "response" not in line] == [
        "post-start",
        "follower begins",
        "url:/pre-stop",
        "main ends",
        "side ends",
    ]


@batch.needs(script_pod("bad-hook", STAYS, {"lifecycle": {"postStart": running("echo no; false")}}))
def test_a_failed_post_start_hook_kills_its_container(node):
    final_log(node, "bad-hook")
    await_event(node, "bad-hook", "PostStartHook failed: no")


FROM_LOGS = {"terminationMessagePolicy": "FallbackToLogsOnError"}
WRITER = shell(
    "printf DONE >/dev/bye",
    "file",
    terminationMessagePath="/dev/bye",
    securityContext={"runAsUser": 9},
)


@batch.needs(
    pod(
        "last-words",
        containers=[
            WRITER,
            shell("seq 100; exit 1", "fails", **FROM_LOGS),
            shell("echo fine", "succeeds", **FROM_LOGS),
        ],
        restartPolicy="Never",
    )
)
def test_termination_messages(node):
    node.kubectl("wait", "pod/last-words", "--for=jsonpath={.status.phase}=Failed")
    statuses = node.get("pod", "last-words")["status"]["containerStatuses"]
    assert {s["name"]: s["state"]["terminated"].get("message") for s in statuses} == {
        "file": "DONE",
        "fails": "".join(f"{number}\n" for number in range(21, 101)),
        "succeeds": None,
    }


@batch.needs(pod("debugged"))
def test_an_ephemeral_container_sees_the_processes_of_its_target(node):
    node.kubectl("wait", "pod/debugged", "--for=condition=Ready")
    flags = ("--image=app:1", "--container=debug", "--target=main", "--profile=baseline")
    node.kubectl("debug", "debugged", *flags, "--", "ps")
    eventually(lambda: "terminated" in status_in(node.get("pod", "debugged"), "debug")["state"])
    assert "httpd" in node.kubectl("logs", "debugged", "--container=debug").stdout
    assert is_ready(node.get("pod", "debugged"))
