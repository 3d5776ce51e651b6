import asyncio
import gc
import logging
import os
import random
import signal
import sys
import threading
from datetime import timedelta

import psutil
import pytest

from kubeling import BadRequest, Cluster, Invalid, NotFound, SetupError
from tests.support.objects import config_map, deployment, is_ready, names, pod
from tests.support.programs import kubectl_for

CRASHING = {"kubeling.io/run-for": "3s", "kubeling.io/exit-code": "1"}


def restart_instants(cluster, seconds):
    instants = {}
    for _ in range(seconds):
        cluster.advance(1)
        count = cluster.get("pod", "p")["status"]["containerStatuses"][0]["restartCount"]
        instants.setdefault(count, cluster.now)
    return instants


def everything(cluster):
    return [
        cluster.list(each, namespace=None) for each in ("pods", "rs", "events", "leases", "nodes")
    ]


def test_a_crash_loop_restarts_at_the_same_instants_in_a_fork(cluster):
    cluster.apply(pod("p", CRASHING))
    cluster.advance(8)
    with cluster.fork() as copy:
        instants = restart_instants(copy, 200)
        assert len(instants) == 5
        assert restart_instants(cluster, 200) == instants


def test_a_fork_and_its_parent_go_on_alike(cluster):
    cluster.apply(deployment("web", replicas=5, annotations=CRASHING))
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    cluster.apply({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": spec})
    cluster.advance(20)
    with cluster.fork() as copy:
        for each in (cluster, copy):
            each.apply(deployment("web", replicas=7, image="app:2"))
            each.settle()
        assert copy.list("endpointslices") == cluster.list("endpointslices")
        for each in (cluster, copy):
            each.advance(timedelta(minutes=1), minutes=1)
        assert everything(copy) == everything(cluster)


def test_a_test_that_fails_inside_a_block_is_told_the_clusters_state(cluster):
    async def scenario():
        async with await cluster.aio.fork() as copy:
            await copy.aio.apply(pod("p", nodeSelector={"disk": "none"}))
            await copy.aio.wait_for("pod", "p", "Ready")

    with pytest.raises(TimeoutError) as caught:
        asyncio.run(scenario())
    assert "Pod default/p: PodScheduled=False" in caught.value.__notes__[0]


def test_selectors_and_patches_take_python_values(cluster):
    cluster.apply([config_map("a"), config_map("b")])
    cluster.patch("cm", "a", {"metadata": {"labels": {"x": "1"}, "finalizers": ("a.b/c",)}})
    assert names(cluster.list("cm", labels={"x": "1"})) == ["a"]
    assert names(cluster.list("cm", fields={"metadata.name": "b"})) == ["b"]
    with pytest.raises(BadRequest, match="one key and one value"):
        cluster.list("cm", labels={"x": "1,y"})


def test_a_fork_is_independent(cluster):
    cluster.apply(pod("shared"))
    with cluster.fork() as copy:
        copy.apply(pod("own"))
        cluster.delete("pod", "shared")
        cluster.advance(minutes=1)
        assert (names(copy.list("pods")), cluster.list("pods")) == (["own", "shared"], [])
        assert "own" in kubectl_for(copy.kubeconfig)("get", "pods").stdout
        assert copy.now < cluster.now


def test_the_same_seed_gives_the_same_run():
    def run():
        with Cluster(nodes=2, clock="virtual", seed=7) as cluster:
            cluster.apply(deployment("web", replicas=4, annotations=CRASHING))
            cluster.advance(minutes=1)
            return everything(cluster)

    assert run() == run()


def test_a_seed_also_fixes_calls_that_do_not_wait_for_each_other():
    def run():
        with Cluster(nodes=2, clock="virtual", seed=7) as cluster:
            for number in range(5):
                cluster.apply(deployment(f"web-{number}", replicas=8))
            return everything(cluster)

    first = run()
    assert [run() for _ in range(3)] == 3 * [first]


def test_a_seeded_cluster_can_be_asked_about_work_that_never_ends():
    with Cluster(nodes=0, clock="virtual", seed=7) as cluster:
        cluster.apply(deployment("endless", replicas=10_000_000))
        with pytest.raises(TimeoutError):
            cluster.wait_for("deployment", "endless", "Available", timeout=0, advance=False)
        assert "endless" in cluster.diagnose()


def test_a_real_clock_settles_and_forks_but_does_not_advance():
    with Cluster() as cluster:
        cluster.apply(deployment("web", replicas=2))
        with cluster.fork() as copy:
            assert list(map(is_ready, copy.list("pods"))) == [True, True]
        with pytest.raises(SetupError, match="virtual"):
            cluster.advance(1)


def open_files():
    process = psutil.Process()
    return process.num_handles() if sys.platform == "win32" else process.num_fds()


def test_closing_leaves_nothing_behind():
    Cluster().close()  # libraries open some descriptors once, on first use
    before = threading.active_count(), open_files()
    with Cluster() as cluster:
        folder = cluster.kubeconfig.parent
    assert not folder.exists()
    assert threading.active_count() <= before[0]
    assert open_files() <= before[1]
    with pytest.raises(RuntimeError, match="closed"):
        cluster.list("pods")


def test_the_host_process_is_left_as_it_was():
    def settings():
        handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
        logs, policy = list(logging.root.handlers), asyncio.get_event_loop_policy()
        return handlers, logs, policy, dict(os.environ), gc.get_threshold(), random.getstate()

    before = settings()
    with Cluster(commands={"app": [sys.executable, "-c", ""]}) as cluster:
        cluster.apply(pod("p", restartPolicy="Never"))
        cluster.wait_for("pod", "p", lambda p: p["status"]["phase"] == "Succeeded")
        assert settings() == before


def test_fresh_clusters_are_alike_but_apart():
    with Cluster(clock="virtual") as first, Cluster(clock="virtual") as second:
        uids = {each.apply(config_map("a"))[0]["metadata"]["uid"] for each in (first, second)}
        first.delete("node", "node-1")
        with Cluster(clock="virtual") as third:
            assert (len(uids), names(third.list("nodes"))) == (2, ["node-1"])
            assert "a" not in names(third.list("configmaps"))


def test_a_fork_on_the_real_clock_keeps_its_timers():
    with Cluster() as cluster:
        cluster.apply(pod("p", {"kubeling.io/run-for": "0.3s"}, restartPolicy="Never"))
        with cluster.fork() as copy:
            ended = copy.wait_for("pod", "p", lambda p: p["status"]["phase"] != "Running")
    assert ended["status"]["phase"] == "Succeeded"


def test_objects_go_in_and_come_out_as_copies(cluster):
    sent = config_map("a", {"k": "v"})
    cluster.apply(sent)[0]["data"]["k"] = sent["data"]["k"] = "changed"
    cluster.get("cm", "a")["data"].clear()
    assert cluster.get("configmaps", "a")["data"] == {"k": "v"}


def test_a_folder_is_applied_with_its_namespaces_first(cluster, tmp_path):
    text = "# a\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: x}\n---\n"
    (tmp_path / "a.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "b.json").write_text(
        '{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "x"}}'
    )
    assert names(cluster.apply(tmp_path)) == ["a", "x"]


def test_errors_are_typed_and_say_where(cluster):
    with pytest.raises(Invalid, match=r"spec\.replicas") as caught:
        cluster.apply(deployment("web", replicas=-1))
    assert caught.value.status["code"] == 422
    with pytest.raises(BadRequest, match="document 1"):
        cluster.apply("just: text\n")
    with pytest.raises(NotFound, match="unicorns"):
        cluster.list("unicorns")


def test_a_disabled_part_does_nothing():
    with Cluster(clock="virtual", disable=["scheduler", "garbagecollector"]) as cluster:
        cluster.apply(deployment("web"))
        cluster.settle()
        cluster.delete("deployment", "web")
        cluster.settle()
        assert [p["spec"].get("nodeName") for p in cluster.list("pods")] == [None]
