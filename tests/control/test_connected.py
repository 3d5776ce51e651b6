"""`Cluster.connect`: the same results as on a cluster of one's own, and nothing left behind."""

import asyncio
import gc
import json
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import yaml

from kubeling import (
    ApiError,
    BadRequest,
    Cluster,
    Conflict,
    Invalid,
    NeedsSimulation,
    NotFound,
    SetupError,
)
from kubeling.client.kubeconfig import read_kubeconfig
from kubeling.control.simulating import SimulationOperations
from tests.support.custom import definition
from tests.support.objects import config_map, deployment, named, names, pod
from tests.support.programs import kubectl_for, program, run
from tests.support.waiting import eventually

HELD = {"finalizers": ["example.com/hold"]}


def role(name, **metadata):
    kind = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    return kind | named(name, **metadata)


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", **named(name)}


def widget(group, name, **metadata):
    return {"apiVersion": f"{group}/v1", "kind": "Widget", **named(name, **metadata)}


def refusal(call, *arguments, **options):
    with pytest.raises(ApiError) as caught:
        call(*arguments, **options)
    public = [each for each in (BadRequest, Invalid, NotFound) if isinstance(caught.value, each)]
    return public, str(caught.value)


def everything(host):
    resources = ("namespaces", "clusterroles", "crds", "configmaps")
    return [names(host.list(each, namespace=None)) for each in resources]


@pytest.fixture
def host():
    with Cluster() as cluster:
        yield cluster


def results_on(cluster, group):
    """What each operation answers, leaving out what differs between any two clusters."""
    crd = definition(group, scope="Namespaced")
    crd["spec"]["names"]["shortNames"] = ["wd"]
    unplaced = pod("p", nodeSelector={"disk": "none"})
    applied = cluster.apply([widget(group, "w"), crd, config_map("a", {"k": "v"}), unplaced])
    assert {each["metadata"].get("namespace") for each in applied} == {cluster.namespace, None}
    yield names(applied)
    yield [cluster.get(name, "w")["kind"] for name in (f"wd.{group}", f"Widget.v1.{group}")]
    yield cluster.patch("cm", "a", {"metadata": {"labels": {"x": "1"}}})["data"]
    yield cluster.apply(config_map("a", {"other": "v"}))[0]["data"]
    yield names(cluster.list("cm", labels={"x": "1"}))
    yield names(cluster.wait_for_list("cm", len, fields={"metadata.name": "a"}))
    yield len(names(cluster.apply(config_map(None, generateName="g-")))[0])
    yield refusal(cluster.get, "cm", "b")
    yield refusal(cluster.get, "cm", "..")
    yield refusal(cluster.list, "cm", namespace="..")
    yield refusal(cluster.list, "unicorns")
    yield refusal(cluster.delete, "cm", "")
    yield refusal(cluster.logs, "p")
    yield refusal(cluster.logs, "p", container="other")
    yield refusal(cluster.patch, "cm/status", "a", {})
    yield refusal(cluster.patch, "cm", "a", {"date": {}})[0]
    yield refusal(cluster.apply, widget("other.example.com", "w"))
    yield refusal(cluster.apply, config_map("a") | {"date": {}})
    yield refusal(cluster.apply, config_map("a/b"))
    yield refusal(cluster.apply, deployment("web", replicas=-1))
    with ThreadPoolExecutor() as pool:
        gone = pool.submit(cluster.wait_for, "cm", "a", "deleted")
        cluster.delete("cm", "a")
        yield gone.result()
    with pytest.raises(TimeoutError) as caught:
        cluster.wait_for("cm", "a", timeout=0.01)
    yield str(caught.value)


def test_operations_answer_as_on_a_cluster_of_ones_own(api, unique):
    group = f"{unique}.example.com"
    with Cluster(nodes=0) as own:
        expected = list(results_on(own, group))
    # The real control plane takes five seconds over a namespace, which need not be waited for.
    with (
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
        Cluster.connect(api.kubeconfig, cleanup_timeout=0) as cluster,
    ):
        assert list(results_on(cluster, group)) == expected
    left = api.get(f"/api/v1/namespaces/{cluster.namespace}")
    assert left.code == 404 or left.ok()["status"]["phase"] == "Terminating"


def test_of_tests_that_apply_one_object_at_once_the_last_removes_it(api, unique):
    path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{unique}"
    guests = [Cluster.connect(api.kubeconfig, cleanup_timeout=0) for _ in range(4)]
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda guest: guest.apply(role(unique)), guests))
        users = api.get(path).ok()["metadata"]["annotations"]["kubeling.io/used-by"]
        assert sorted(users.split(",")) == sorted(guest.namespace for guest in guests)
        list(pool.map(Cluster.close, guests[:2]))
        assert api.get(path).code == 200
        list(pool.map(Cluster.close, guests[2:]))
    assert api.get(path).code == 404


def test_a_workload_runs_on_kubeling_up_where_kubectl_finds_it(service):
    service.up("--runtime=simulated")
    with Cluster.connect(service.kubeconfig) as cluster:
        cluster.apply(deployment("web", annotations={"kubeling.io/log": "hello"}))
        cluster.wait_for("deployment", "web", "Available")
        (name,) = names(cluster.list("pods"))
        assert cluster.logs(name).strip() == "hello"
        assert name in kubectl_for(cluster.kubeconfig)("get", "pods").stdout
        assert names(cluster.wait_for_list("pods.metrics.k8s.io", len)) == [name]
        assert abs(cluster.now - datetime.now(UTC)) < timedelta(minutes=1)
    assert cluster.namespace not in names(service.get("namespaces")["items"])
    assert not cluster.kubeconfig.exists()


def test_a_server_may_have_a_path_prefix(host, tmp_path):
    flags = (f"--kubeconfig={host.kubeconfig}", "--port=0", "--api-prefix=/k8s/clusters/c-1/")
    with subprocess.Popen([program("kubectl"), "proxy", *flags], stdout=subprocess.PIPE) as proxy:
        try:
            address = proxy.stdout.readline().split()[-1].decode()
            config = yaml.safe_load(host.kubeconfig.read_text())
            config["clusters"][0]["cluster"] = {"server": f"http://{address}/k8s/clusters/c-1"}
            (tmp_path / "config").write_text(json.dumps(config))
            with Cluster.connect(tmp_path / "config") as cluster:
                cluster.apply(pod("p"))
                assert cluster.wait_for("pod", "p", "Ready")
                with pytest.raises(SetupError, match="no token"):
                    cluster.kubeconfig_for("default")
        finally:
            proxy.kill()


def test_only_what_apply_created_is_removed_also_after_a_refusal(host):
    host.apply([role("old"), config_map("old"), namespace("old")])
    before = everything(host)
    manifest = [
        *(role("old"), role("new"), role(None, generateName="new-")),
        *(namespace("old"), namespace("new"), definition("a.example.com")),
        *(config_map(name, namespace="default") for name in ("old", "new")),
        *(widget("a.example.com", "w"), deployment("refused", replicas=-1)),
    ]
    with pytest.raises(Invalid), Cluster.connect(host.kubeconfig) as cluster:
        cluster.apply(manifest)
    assert everything(host) == before
    assert "annotations" not in host.get("clusterrole", "old")["metadata"]


def test_an_object_that_somebody_else_made_anew_stays(host):
    with Cluster.connect(host.kubeconfig) as cluster:
        cluster.apply([role("anew"), role("edited")])
        host.delete("clusterrole", "anew")
        host.apply(role("anew"))
        host.patch("clusterrole", "edited", {"metadata": {"annotations": None}})
    assert {"anew", "edited"} & set(names(host.list("clusterroles"))) == {"anew"}


def test_what_a_test_deletes_and_puts_back_stays(host):
    theirs = [namespace("old"), config_map("inside", namespace="old"), role("theirs")]
    host.apply(theirs)
    before = everything(host)
    with Cluster.connect(host.kubeconfig) as cluster:
        cluster.apply(role("ours"))
        for resource, name in (("ns", "old"), ("clusterrole", "theirs"), ("clusterrole", "ours")):
            cluster.delete(resource, name)
            cluster.wait_for(resource, name, "deleted")
        cluster.apply([*theirs, role("ours")])
    host.settle()
    assert everything(host) == before


def test_a_stale_revision_of_the_callers_is_a_conflict(host):
    with Cluster.connect(host.kubeconfig) as cluster:
        (stale,) = cluster.apply(role("r"))
        cluster.patch("clusterrole", "r", {"metadata": {"labels": {"a": "b"}}})
        with pytest.raises(Conflict):
            cluster.apply(stale)


def test_a_write_that_was_under_way_at_an_interruption_is_removed(host):
    async def interrupt(cluster, fault):
        applying = asyncio.create_task(cluster.aio.apply(role("late")))
        await asyncio.to_thread(eventually, lambda: fault.hits)
        applying.cancel()

    before, cluster = everything(host), Cluster.connect(host.kubeconfig)
    with ThreadPoolExecutor() as pool:
        with host.stall_requests(verbs="patch", resource="clusterroles") as fault:
            asyncio.run(interrupt(cluster, fault))
            closing = pool.submit(cluster.close)
            eventually(lambda: cluster.closed)
        closing.result()
    assert everything(host) == before


def test_a_program_that_never_closes_leaves_nothing(host):
    before = everything(host)
    code = f"import sys, kubeling; kubeling.Cluster.connect(sys.argv[1]).apply({role('r')})"
    assert run(sys.executable, "-c", code, host.kubeconfig).stderr == ""
    assert everything(host) == before


@pytest.mark.filterwarnings("error")
def test_closing_leaves_no_socket_open(host):
    for _ in range(5):
        with Cluster.connect(host.kubeconfig) as cluster:
            cluster.wait_for("serviceaccount", "default")
    gc.collect()  # which would warn of one
    ours = psutil.Process().net_connections()
    port = int(read_kubeconfig(host.kubeconfig).url.rpartition(":")[2])
    assert [each for each in ours if each.raddr and each.raddr.port == port] == []


def test_an_operator_is_still_there_to_see_to_its_finalizers(host):
    def operator():
        where = {"namespace": cluster.namespace}
        host.wait_for("cm", "held", lambda cm: cm["metadata"]["deletionTimestamp"], **where)
        phase = host.get("namespace", cluster.namespace)["status"]["phase"]
        host.patch("cm", "held", {"metadata": {"finalizers": None}}, **where)
        return phase

    with ThreadPoolExecutor() as pool, Cluster.connect(host.kubeconfig) as cluster:
        cluster.apply(config_map("held", **HELD))
        phase = pool.submit(operator)
    assert phase.result() == "Active"
    assert cluster.namespace not in names(host.list("namespaces"))


def test_what_is_held_is_reported_and_its_definition_serves_the_next_test(host):
    crd = definition("a.example.com", scope="Namespaced")
    first = Cluster.connect(host.kubeconfig, cleanup_timeout=0.5)
    first.apply([crd, widget("a.example.com", "w", **HELD), role("held", **HELD), role("free")])
    with pytest.warns(RuntimeWarning) as caught:
        first.close()
    message = str(caught[0].message)
    assert re.search(f"Namespace {first.namespace}: .*terminating.*example.com/hold", message)
    assert re.search("ClusterRole held: .*held by example.com/hold", message)
    assert "CustomResourceDefinition widgets.a.example.com: it was kept" in message
    assert "free" not in message

    with Cluster.connect(host.kubeconfig) as second:
        second.apply([crd, widget("a.example.com", "w")])
        host.patch("widget", "w", {"metadata": {"finalizers": None}}, namespace=first.namespace)
    assert host.list("crds") == []


def test_an_object_that_the_test_before_deleted_is_waited_for(host):
    with pytest.warns(RuntimeWarning), Cluster.connect(host.kubeconfig, cleanup_timeout=0) as first:
        (old,) = first.apply(role("slow", **HELD))
    with Cluster.connect(host.kubeconfig, cleanup_timeout=0.2) as impatient:
        with pytest.raises(Conflict, match="still being deleted"):
            impatient.apply(role("slow"))
        host.wait_for("namespace", first.namespace, "deleted")
    with Cluster.connect(host.kubeconfig) as second, ThreadPoolExecutor() as pool:
        with host.stall_requests(verbs="watch", resource="clusterroles") as fault:
            applying = pool.submit(second.apply, role("slow"))
            eventually(lambda: fault.hits)
        host.patch("clusterrole", "slow", {"metadata": {"finalizers": None}})
        assert applying.result()[0]["metadata"]["uid"] != old["metadata"]["uid"]


def test_a_cluster_that_has_gone_is_reported(host):
    cluster = Cluster.connect(host.kubeconfig)
    host.close()
    assert "cannot be looked at" in cluster.diagnose()
    with pytest.warns(RuntimeWarning, match=f"Namespace {cluster.namespace}: cannot reach"):
        cluster.close()


@pytest.mark.filterwarnings("error")
def test_a_user_who_may_not_make_a_namespace_is_told(host):
    with pytest.raises(SetupError, match=r"cannot make a namespace.*forbidden"):
        Cluster.connect(host.kubeconfig_for("default"))


def test_a_busy_server_is_asked_again(host):
    with Cluster.connect(host.kubeconfig) as cluster:
        fault = host.fail_requests(429, resource="pods", times=1)
        assert (cluster.list("pods"), fault.hits) == ([], 1)


def test_each_method_of_the_simulation_says_that_it_needs_one(host):
    methods = {name for name in vars(SimulationOperations) if not name.startswith("_")}
    methods = (methods & set(vars(Cluster)) | {"fork"}) - {"diagnose"}
    assert {"settle", "advance", "fail_node"} < methods
    with Cluster.connect(host.kubeconfig) as cluster:
        for name in methods:
            with pytest.raises(NeedsSimulation, match=rf"{name}\(\) needs a simulated cluster"):
                getattr(cluster, name)()
            with pytest.raises(NeedsSimulation, match=name):
                asyncio.run(getattr(cluster.aio, name)())


def test_a_diagnosis_tells_of_the_tests_own_objects(host):
    host.apply(pod("foreign", nodeSelector={"disk": "none"}))
    with Cluster.connect(host.kubeconfig) as cluster:
        cluster.apply(pod("stuck", nodeSelector={"disk": "none"}))
        cluster.apply(pod("talks", {"kubeling.io/log": "hello"}))
        host.settle()
        report = cluster.diagnose()
    assert f"Pod {cluster.namespace}/stuck: PodScheduled=False" in report
    assert "Warning FailedScheduling Pod/stuck" in report
    assert "/talks, container main:\n  hello" in report
    assert "foreign" not in report


def test_a_service_accounts_kubeconfig_leads_to_the_same_cluster(host):
    with Cluster.connect(host.kubeconfig) as cluster:
        denied = kubectl_for(cluster.kubeconfig_for("default"))("get", "pods", check=False).stderr
        assert f'"system:serviceaccount:{cluster.namespace}:default" cannot list' in denied
        with pytest.raises(NotFound):
            cluster.kubeconfig_for("nobody")
