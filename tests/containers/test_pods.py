import gzip
import re
import signal
import subprocess

import pytest

from kubeling.runtime.containerd.host import CGROUPS
from kubeling.runtime.containerd.layout import Layout
from tests.support.images import docker_archive, oci_archive
from tests.support.objects import config_map, container, pod
from tests.support.programs import program, run
from tests.support.shells import output_of, shell, status_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers


def test_a_deployment_serves_on_its_pods_addresses(node):
    node.kubectl("create", "deployment", "web", "--image=app:1", "--replicas=6")
    node.kubectl("rollout", "status", "deployment/web")
    listing = node.kubectl("get", "pods", "-l", "app=web", "-o", "wide").stdout
    addresses = set(re.findall(r"10\.244\.\d+\.\d+", listing))
    assert len(addresses) == 6
    eventually(lambda: node.kubectl("logs", "deployment/web").stdout.startswith("serving on web-"))
    for address in addresses:
        fetch = (*node.prefix, program("busybox"), "wget", "-Yoff", "-qO-", f"http://{address}/")
        assert eventually(lambda fetch=fetch: run(*fetch).stdout) == "hello\n"
    node.kubectl("delete", "deployment", "web", "--cascade=foreground")
    assert node.get("pods", "-l", "app=web")["items"] == []


def test_exit_code_and_both_streams_are_reported(node):
    log = output_of(node, "fails", "echo out; echo err >&2; exit 7")
    assert sorted(log.split()) == ["err", "out"]
    assert status_of(node, "fails")["state"]["terminated"]["exitCode"] == 7
    node.kubectl("wait", "pod/fails", "--for=jsonpath={.status.phase}=Failed")


def test_a_crashing_container_restarts_and_then_backs_off(node):
    node.apply(pod("crashes", containers=[shell("echo run; exit 3")]))
    eventually(
        lambda: (
            status_of(node, "crashes")["state"].get("waiting", {}).get("reason")
            == "CrashLoopBackOff"
        )
    )
    status = status_of(node, "crashes")
    assert status["restartCount"] >= 1
    assert status["lastState"]["terminated"]["exitCode"] == 3
    assert node.kubectl("logs", "crashes", "--previous").stdout == "run\n"


def test_environment_comes_from_config_maps_and_the_pod_itself(node):
    node.apply(config_map("settings", {"COLOR": "blue"}))
    fields = {
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "env": [
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "BOTH", "value": "$(COLOR)@$(IP)"},
        ],
    }
    log = output_of(node, "env", "echo $BOTH", fields)
    assert log == f"blue@{node.get('pod', 'env')['status']['podIP']}\n"


def test_a_container_is_confined(node):
    script = "echo $$$$ $(id -u) $(wc -c </proc/timer_list); touch /x 2>/dev/null || echo read-only"
    security = {"runAsUser": 1234, "readOnlyRootFilesystem": True}
    assert (
        output_of(node, "confined", script, {"securityContext": security})
        == "1 1234 0\nread-only\n"
    )


def test_a_container_over_its_memory_limit_is_killed(node):
    limited = {"resources": {"limits": {"memory": "24Mi"}}}
    output_of(node, "greedy", "sleep 1; exec dd if=/dev/zero of=/dev/null bs=200M count=1", limited)
    assert status_of(node, "greedy")["state"]["terminated"]["exitCode"] == 137
    eventually(lambda: status_of(node, "greedy")["state"]["terminated"]["reason"] == "OOMKilled")


def test_log_options(node):
    output_of(node, "talks", "seq 5; head -c 40000 /dev/zero | tr '\\0' x; echo; echo end")
    assert node.kubectl("logs", "talks").stdout.split() == [*"12345", "x" * 40000, "end"]
    assert node.kubectl("logs", "talks", "--tail=2").stdout.split() == ["x" * 40000, "end"]
    assert node.kubectl("logs", "talks", "--limit-bytes=4").stdout == "1\n2\n"
    assert re.fullmatch(
        r"\S+Z end\n", node.kubectl("logs", "talks", "--tail=1", "--timestamps").stdout
    )
    assert node.kubectl("logs", "talks", "--since=1h").stdout.startswith("1\n2\n")
    assert node.kubectl("logs", "talks", "--since-time=2999-01-01T00:00:00Z").stdout == ""


def test_following_a_log_ends_with_the_container(node):
    node.apply(
        pod("slow", containers=[shell("echo one; sleep 2; echo two")], restartPolicy="Never")
    )
    eventually(lambda: status_of(node, "slow").get("containerID"))
    assert node.kubectl("logs", "slow", "--follow").stdout == "one\ntwo\n"


def test_a_container_that_ignores_sigterm_is_killed_after_its_grace(node):
    node.apply(
        pod("stubborn", containers=[shell("exec sleep 1d")], terminationGracePeriodSeconds=2)
    )
    node.kubectl("wait", "pod/stubborn", "--for=condition=Ready")
    node.kubectl("delete", "pod", "stubborn")
    assert node.kubectl("get", "pod", "stubborn", check=False).returncode == 1


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"image": "absent:1", "imagePullPolicy": "Never"}, "ErrImageNeverPull"),
        ({"image": "localhost:1/absent:1"}, "ErrImagePull"),
        ({"command": ["/absent"]}, "RunContainerError"),
        ({"securityContext": {"runAsNonRoot": True}}, "CreateContainerConfigError"),
    ],
)
def test_a_container_that_cannot_start_says_why(node, unique, fields, reason):
    node.apply(pod(unique, containers=[container(**fields)]))
    eventually(lambda: status_of(node, unique)["state"].get("waiting", {}).get("reason") == reason)
    assert "Warning" in node.kubectl("events", f"--for=pod/{unique}").stdout


def test_a_feature_that_is_missing_is_refused_by_name(node):
    node.apply(pod("userns", hostUsers=False))
    eventually(
        lambda: "does not support hostUsers" in node.kubectl("events", "--for=pod/userns").stdout
    )
    assert node.get("pod", "userns")["status"]["phase"] == "Pending"


@pytest.mark.parametrize(
    ("file", "content", "image"),
    [
        ("a.tar.gz", lambda: gzip.compress(docker_archive("team/zipped:2"), 1), "team/zipped:2"),
        ("b.tar", lambda: oci_archive("example.test/full:3"), "example.test/full:3"),
        ("c.tar", lambda: oci_archive("short:4"), "short:4"),
        ("tagged.tar", lambda: oci_archive("5"), "tagged:5"),
        ("nameless.tar", oci_archive, "nameless:latest"),
    ],
)
def test_a_loaded_image_runs_under_its_name(node, tmp_path, unique, file, content, image):
    (tmp_path / file).write_bytes(content())
    assert image in node.kubeling("images", "load", tmp_path / file).stdout
    assert image in node.kubeling("images", "list").stdout
    assert (
        output_of(node, unique, "echo ok", {"image": image, "imagePullPolicy": "Never"}) == "ok\n"
    )


def test_a_pod_without_probes_stays_ready_through_a_change_of_image(node):
    def status():
        return node.get("pod", "renewed")["status"]

    node.kubectl("run", "renewed", "--image=app:1")
    node.kubectl("wait", "pod/renewed", "--for=condition=Ready")
    node.kubectl("set", "image", "pod/renewed", "renewed=docker.io/library/app:1")
    eventually(lambda: status()["containerStatuses"][0]["restartCount"])
    history = node.kubeling("history", "pod/renewed").stdout
    assert "ready: false -> true" in history
    assert "ready: true -> false" not in history


@pytest.mark.parametrize("size", [0, 100, 100_000])
def test_a_broken_archive_gets_one_sentence(node, tmp_path, size):
    (tmp_path / "cut.tar").write_bytes(docker_archive("cut:1")[:size])
    result = node.kubeling("images", "load", tmp_path / "cut.tar", check=False)
    assert result.returncode == 1
    assert re.fullmatch(r"Error: .*cut\.tar is not a whole image archive; .*\.\n", result.stderr)


def test_a_process_that_containerd_has_lost_does_not_hold_up_its_pods_removal(node):
    node.apply(pod("haunted"))
    node.kubectl("wait", "pod/haunted", "--for=condition=Ready")
    uid = node.get("pod", "haunted")["metadata"]["uid"]
    group = f"{Layout(node.state_dir).cgroups[0]}/besteffort/pod{uid}"
    folder = next(f for f in (CGROUPS / group, CGROUPS / "memory" / group) if f.exists()) / "lost"
    folder.mkdir()
    with subprocess.Popen(["sleep", "60"]) as lost:
        (folder / "cgroup.procs").write_text(str(lost.pid))
        node.kubectl("delete", "pod", "haunted", "--timeout=50s")
        assert lost.wait() == -signal.SIGKILL
