import contextlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection
from pathlib import Path

import pytest
from urllib3.exceptions import HTTPError

from kubeling import Cluster
from kubeling.control import forks
from kubeling.control.simulating import SimulationOperations
from kubeling.rules.pods import is_finished
from tests.support.api import Api
from tests.support.objects import config_map, container, deployment, named, names, pod
from tests.support.waiting import eventually

SIM, MAPS = "/kubeling/sim", "/api/v1/namespaces/default/configmaps"


class Sim(Api):
    def __call__(self, operation, /, **arguments):
        return self.post(f"{SIM}/{operation}", arguments).ok()["result"]

    def at(self, url):
        self.url = url
        return self


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda *given, **how: stack.enter_context(contextlib.closing(Sim(*given, **how)))


@pytest.fixture
def sim(cluster, connect):
    return connect(cluster.kubeconfig)


@pytest.fixture
def allowed_only(cluster, sim, connect):
    """A client of a ServiceAccount that may post to these paths, and do nothing else."""

    def client(*paths):
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", **named("tester")}
        rules = [{"verbs": ["post"], "nonResourceURLs": list(paths)}]
        subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": "default"}]
        role = {"kind": "ClusterRole", "name": "tester"}
        cluster.apply(rbac | {"kind": "ClusterRole", "rules": rules})
        cluster.apply(rbac | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": subjects})
        request = sim.post("/api/v1/namespaces/default/serviceaccounts/default/token", {})
        return connect(cluster.kubeconfig, token=request.ok()["status"]["token"])

    return client


def test_every_operation_of_a_simulation_is_offered(sim):
    offered = sim.post(f"{SIM}/no-such", {}).body["message"].partition("choose from ")[2]
    methods = (name for name, value in vars(SimulationOperations).items() if callable(value))
    wanted = {name.replace("_", "-") for name in methods if not name.startswith("_")}
    assert wanted <= set(offered.split(", "))
    for operation in offered.split(", "):  # each signature can be read
        refusal = sim.post(f"{SIM}/{operation}", {"no_such": 1}).body
        assert refusal["message"].startswith("there is no argument 'no_such'")


def test_time_scripts_and_nodes_are_those_of_the_cluster(cluster, sim):
    sim("script", image="app", ready_after=600)
    cluster.apply(deployment("web"))
    assert sim.post(f"{SIM}/advance", {"minutes": 7}).ok()["now"] == "2030-01-01T00:07:00Z"
    assert "0 of 1 ready" in sim("diagnose")
    sim("wait-for", resource="deploy", name="web", until="Available", timeout=600)
    assert cluster.now.minute == 10
    sim("fail-node", name="node-1")
    sim("wait-for", resource="node", name="node-1", until="Ready=Unknown", timeout=90)


def test_two_advances_at_once_add_up(cluster, sim):
    cluster.apply(pod("crashing", {"kubeling.io/run-for": "1m"}))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: sim("advance", hours=1), range(3)))
    assert cluster.now.hour == 3


def test_an_advance_ends_with_its_client(cluster, sim):
    cluster.apply(pod("crashing", {"kubeling.io/run-for": "1m"}))
    with contextlib.closing(HTTPSConnection(sim.url[len("https://") :], context=sim.tls)) as link:
        link.request("POST", f"{SIM}/advance", json.dumps({"days": 1_000_000}))
        eventually(lambda: cluster.now.minute)
    sim("advance", seconds=1)  # it would wait for its turn
    assert cluster.now.year == 2030


def test_the_clock_jumps_while_a_client_only_polls_and_stops_when_told(cluster, sim):
    cluster.apply(pod("slow", {"kubeling.io/ready-after": "5m"}))
    sim("auto-advance")
    path = "/api/v1/namespaces/default/pods/slow"
    eventually(lambda: '"ready":true' in sim.get(path).text)
    sim("auto-advance", on=False)
    stopped_at = cluster.now
    cluster.wait_for("pod", "slow", "Ready")
    with pytest.raises(TimeoutError):
        cluster.wait_for("pod", "never", advance=False, timeout=0.2)
    assert (cluster.now, sim.get(SIM).ok()["auto_advance"]) == (stopped_at, False)


def test_a_fault_for_all_requests_spares_the_api_that_lifts_it(sim):
    fault = sim("fail-requests", code=503, skip=1)
    assert [sim.get(MAPS).code for _ in range(3)] == [200, 503, 503]
    assert sim.get(SIM).ok()["faults"] == [fault | {"hits": 2}]
    sim("lift", id=fault["id"])
    assert sim.get(SIM).ok()["faults"] == [fault | {"hits": 2, "ended": True}]
    assert sim.get(MAPS).code == 200


def test_lifting_all_frees_a_request_whose_fault_has_had_its_times(sim):
    sim("stall-requests", verbs=["create"], times=1)
    with ThreadPoolExecutor() as pool:
        posting = pool.submit(sim.post, MAPS, config_map("slow"))
        eventually(lambda: sim.get(SIM).ok()["faults"][0]["ended"])
        sim("settle")
        sim("lift")
        assert posting.result().code == 201


def test_a_fork_is_independent_and_ends_with_its_own_forks(cluster, sim, connect):
    cluster.apply(config_map("before"))
    made = sim("fork")
    fork = connect(cluster.kubeconfig).at(made["server"])
    fork.post(MAPS, config_map("after")).ok()
    fork("advance", days=1)
    assert {"before", "after"} < set(names(fork.items(MAPS)))
    assert ("after" in names(sim.items(MAPS)), cluster.now.day) == (False, 1)
    grandchild = connect(cluster.kubeconfig).at(fork("fork")["server"])
    sim("end-fork", name=made["name"])
    assert (sim.get(SIM).ok()["forks"], Path(made["folder"]).exists()) == ([], False)
    for ended in (fork, grandchild):
        with pytest.raises(HTTPError):
            ended.get(MAPS)


def test_forks_end_with_their_parent(connect):
    with Cluster() as cluster:
        sim = connect(cluster.kubeconfig)
        made = sim("fork")
    assert not Path(made["folder"]).exists()
    with pytest.raises(HTTPError):
        sim.at(made["server"]).get(MAPS)


def test_the_limit_counts_forks_of_forks_and_those_being_made(cluster, sim, connect, monkeypatch):
    monkeypatch.setattr(forks, "MOST_FORKS", 3)
    made = sim("fork")
    fork = connect(cluster.kubeconfig).at(made["server"])
    with ThreadPoolExecutor(4) as pool:
        codes = pool.map(lambda _: fork.post(f"{SIM}/fork", {}).code, range(4))
    assert sorted(codes) == [200, 200, 409, 409]
    sim("end-fork", name=made["name"])
    assert [sim.post(f"{SIM}/fork", {}).code for _ in range(4)] == [200, 200, 200, 409]


def test_rbac_grants_each_operation_by_its_path(cluster, allowed_only, connect):
    tester = allowed_only(f"{SIM}/settle")
    assert [tester.post(f"{SIM}/{each}", {}).code for each in ("settle", "fork")] == [200, 403]
    assert connect(cluster.kubeconfig, identity=b"").post(f"{SIM}/settle", {}).code == 403


def test_the_api_gives_no_rights_to_objects(allowed_only):
    tester = allowed_only(f"{SIM}/*")
    waiting = {"resource": "configmap", "name": "kube-root-ca.crt"}
    assert tester.post(f"{SIM}/wait-for", waiting).code == 403
    assert tester.post(f"{SIM}/get", waiting).code == 404
    assert tester.at(tester("fork")["server"]).get(MAPS).code == 403


@pytest.mark.parametrize(
    ("operation", "body", "code", "words"),
    [
        ("advance", b"[]", 400, "JSON object"),
        ("advance", b"{", 400, ""),
        ("advance", b'{"days": 1, "days": 2}', 400, "each argument once"),
        ("advance", {"minutes": "7"}, 400, "'minutes' will not do"),
        ("advance", {"seconds": -1}, 400, "negative"),
        ("advance", {"days": 1e300}, 400, "year 9000"),
        ("auto-advance", {"step": 0}, 400, "step"),
        ("fail-node", {}, 400, "'name' is required"),
        ("fail-node", {"name": "node-9"}, 404, "node-9"),
        ("fail-requests", {"code": 200}, 400, "no HTTP error"),
        ("fail-requests", {"code": 500, "resource": "unicorns"}, 404, "unicorns"),
        ("script", {"image": "app", "exit_code": 256}, 400, "0 to 255"),
        ("wait-for", {"resource": "pod", "name": "none", "timeout": 0}, 504, "no such object"),
        ("lift", {"id": 7}, 404, "no fault 7"),
        ("end-fork", {"name": "fork-7"}, 404, "no fork"),
    ],
)
def test_a_mistake_is_refused_in_words(sim, operation, body, code, words):
    refusal = sim.post(f"{SIM}/{operation}", body).body
    assert (refusal["code"], words in refusal["message"]) == (code, True), refusal


def test_neither_a_link_nor_a_form_changes_anything(sim):
    assert sim.get(f"{SIM}/fork").code == 405
    assert sim.post(f"{SIM}/fork", b"{}", headers={"Content-Type": "text/plain"}).code == 415


def test_a_seed_repeats_writes_that_come_over_https(connect):
    def placements():
        with Cluster(nodes=3, clock="virtual", seed=5) as cluster:
            sim = connect(cluster.kubeconfig)
            for name in "abc":
                web = deployment(name, replicas=20)
                sim.post("/apis/apps/v1/namespaces/default/deployments", web).ok()
            sim("settle")
            return [(p["metadata"]["uid"], p["spec"]["nodeName"]) for p in cluster.list("pods")]

    assert placements() == placements()


def test_a_fault_from_python_is_listed_too(cluster, sim):
    cluster.fail_requests(409, verbs="update")
    (listed,) = sim.get(SIM).ok()["faults"]
    assert listed["arguments"] == {"code": 409, "verbs": "update"}


def test_what_a_fork_pretends_is_in_its_parents_list(connect):
    needy = pod("p", containers=[container(envFrom=[{"secretRef": {"name": "tls"}}])])
    with Cluster(pretend=True) as cluster:
        fork = connect(cluster.kubeconfig)
        fork.at(fork("fork")["server"]).at(fork("fork")["server"])
        fork.post("/api/v1/namespaces/default/pods", needy).ok()
        fork("settle")
        assert cluster.pretended() == [f"{line} (in a fork)" for line in fork("pretended")] != []


def test_the_clock_does_not_overtake_a_job_that_runs_local_code():
    program = [sys.executable, "-c", "import time; time.sleep(0.5)"]
    with Cluster(clock="virtual", commands={"app": program}) as cluster:
        cluster.auto_advance(step=3600)
        cluster.apply(pod("p", restartPolicy="Never", activeDeadlineSeconds=60))
        ended = cluster.wait_for("pod", "p", is_finished, advance=False)
        assert ended["status"]["phase"] == "Succeeded"
