"""Kinds, plugins and controllers are named in tables, and loaded when a cluster needs them."""

import subprocess
import sys
from importlib.util import find_spec
from random import Random

import pytest

from kubeling import Cluster
from kubeling.assembly.components import ALL_CONTROLLERS
from kubeling.client import informer
from kubeling.clock import RealClock
from kubeling.controllers.catalog import Context
from kubeling.reconcile.manager import Manager
from kubeling.registry.admission.chain import default_plugins
from kubeling.registry.kinds.built_in import BUILT_IN
from kubeling.registry.rest.catalog import Catalog
from kubeling.rules.pod_ranges import PodRanges
from tests.support.objects import condition, deployment, named, pod


def running(cluster):
    queues = {queue.name for queue in cluster._assembly.manager.queues}
    return {entry.name for entry in ALL_CONTROLLERS} & queues


def test_each_listing_tells_the_truth_about_its_kind():
    tables = set()
    for listing, kind in zip(BUILT_IN, Catalog(BUILT_IN), strict=True):
        assert kind.resource == listing.resource
        is_kept = {"list", "watch", "delete"} <= set(kind.verbs)
        assert listing.owns_table == (is_kept and kind.table not in tables), listing
        assert not listing.owns_table or kind.table == listing.resource.qualified
        tables.add(kind.table)


def test_controllers_have_the_names_under_which_they_are_disabled():
    with Cluster(nodes=0, clock="virtual") as cluster:
        assembly = cluster._assembly
        for entry in ALL_CONTROLLERS:
            manager = Manager(assembly.client, RealClock(), Random(), assembly.manager.keys, {})
            entry.attach(Context(manager, PodRanges()))
            assert manager.runs(entry.name)


def test_plugins_have_the_names_under_which_they_are_disabled():
    with Cluster(nodes=0) as cluster:
        for link in default_plugins(cluster._assembly.registry):
            assert type(link.load()).__name__ == link.name


def test_a_cluster_without_workloads_imports_nothing_of_them():
    program = "import sys, kubeling\nwith kubeling.Cluster(): print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "kubeling.kubelet.node.reporter" in modules
    for unwanted in ("controllers.replica_set", "registry.kinds.pod.kind", "kubelet.pods.worker"):
        assert find_spec(f"kubeling.{unwanted}")
        assert f"kubeling.{unwanted}" not in modules


def test_a_fork_keeps_the_timers_of_a_controller_that_started_late():
    with Cluster(nodes=2, clock="virtual") as cluster:
        assert "taint-eviction-controller" not in running(cluster)
        cluster.apply(pod("stranded", nodeName="node-1") | {"apiVersion": "v1", "kind": "Pod"})
        cluster.fail_node("node-1")
        cluster.advance(minutes=3)
        with cluster.fork() as copy:
            assert running(copy) == running(cluster)
            assert "deletionTimestamp" not in copy.get("pods", "stranded")["metadata"]
            copy.advance(minutes=3)
            assert "deletionTimestamp" in copy.get("pods", "stranded")["metadata"]


def test_a_controller_that_starts_late_takes_in_what_came_before_it():
    with Cluster(clock="virtual") as cluster:
        cluster.apply(deployment("web", replicas=2))
        cluster.settle()
        assert "resourcequota-controller" not in running(cluster)
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": "5"}}}
        cluster.apply(named("few") | quota)
        cluster.settle()
        assert cluster.get("resourcequotas", "few")["status"]["used"] == {"pods": "2"}


def test_the_first_service_dates_its_endpoints_by_itself_and_not_by_older_pods(cluster):
    cluster.apply(pod("web", labels={"app": "web"}))
    cluster.advance(minutes=1)
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    (service,) = cluster.apply(named("web") | {"apiVersion": "v1", "kind": "Service", "spec": spec})
    annotations = cluster.get("endpoints", "web")["metadata"]["annotations"]
    triggered = annotations["endpoints.kubernetes.io/last-change-trigger-time"]
    assert triggered == service["metadata"]["creationTimestamp"]


def test_a_stale_mark_of_disruption_is_lifted_where_no_budget_exists(cluster):
    cluster.apply(pod("spared") | {"apiVersion": "v1", "kind": "Pod"})
    conditions = cluster.wait_for("pod", "spared", "Ready")["status"]["conditions"]
    mark = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": cluster.now}
    cluster.patch("pods/status", "spared", {"status": {"conditions": [*conditions, mark]}})
    cluster.advance(minutes=3)
    assert condition(cluster.get("pod", "spared"), "DisruptionTarget")["status"] == "False"


def test_the_only_service_can_be_given_a_load_balancer(cluster):
    cluster.patch("service", "kubernetes", {"spec": {"type": "LoadBalancer"}})
    cluster.settle()
    assert cluster.get("service", "kubernetes")["status"]["loadBalancer"]["ingress"]


@pytest.mark.parametrize(("most", "all_run"), [(10_000, False), (5, True)])
def test_all_controllers_are_started_before_a_cluster_is_large(monkeypatch, most, all_run):
    with Cluster(clock="virtual") as cluster:
        monkeypatch.setattr(informer, "_MOST_UNINDEXED", most)
        cluster.apply(deployment("web", replicas=10))
        cluster.settle()
        assert (len(running(cluster)) == len(ALL_CONTROLLERS)) == all_run
