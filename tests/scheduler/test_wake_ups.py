"""After any sequence of events, no pod waits while it would fit. Time stands still throughout."""

import contextlib

import pytest

from kubeling import Cluster, NotFound
from kubeling.machinery.objects import key_of, name_of
from kubeling.scheduler.cycle import Unschedulable
from kubeling.scheduler.pending import is_pending
from tests.support.api import Api
from tests.support.objects import condition, named
from tests.support.random_claims import NoClaims, random_claims
from tests.support.random_clusters import PROFILES, Dice, fixtures, scheduler_configuration
from tests.support.scheduling import Snapshot, put_node

CONFIGURATION = scheduler_configuration(profiles=PROFILES)
NODES = [f"n{index}" for index in range(4)]


class History:
    """Random events. The same seed gives the same ones to clusters that are in the same state."""

    def __init__(self, cluster, api, seed):
        self.cluster, self.api, self.dice = cluster, api, Dice(seed)
        self.claims = random_claims(self.dice, NODES)
        self._seed, self._count = seed, 0

    def step(self):
        weights = {
            self.add_pods: 6,
            self.remove_pod: 3,
            self.change_pod: 3,
            self.change_node: 4,
            self.relabel_namespace: 1,
            self.toggle_service: 1,
        }
        self.dice.choices(list(weights), list(weights.values()))[0]()
        self.cluster.settle()
        self.claims.serve(self.cluster)
        self.cluster.settle()

    def add_pods(self):
        dice = self.dice
        self._count += 1
        body = dice.pod(f"p{self._seed}-{self._count}", NODES)
        self.claims.equip(body, self.cluster)
        body["spec"]["schedulerName"] = dice.choice(PROFILES)["schedulerName"]
        if dice.random() < 0.15:
            body["spec"]["nodeName"] = dice.choice(NODES)
        meta = body["metadata"]
        names = [f"{meta['name']}-{index}" for index in range(dice.choice((1, 1, 3)))]
        self.cluster.apply([body | {"metadata": meta | {"name": name}} for name in names])

    def remove_pod(self):
        pods = self.cluster.list("pods", namespace=None)
        leaving = [each for each in pods if "deletionTimestamp" in each["metadata"]]
        if pods:
            path = "/api/v1/namespaces/{}/pods/{}".format(
                *key_of(self.dice.choice(leaving or pods))
            )
            self.api.delete(path, gracePeriodSeconds=self.dice.choice((0, 0, 30))).ok()

    def change_pod(self):
        if pods := self.cluster.list("pods", namespace=None):
            namespace, name = key_of(pod := self.dice.choice(pods))
            tolerations = [*pod["spec"]["tolerations"], {"operator": "Exists"}]
            changes = [
                ("pods", {"spec": {"tolerations": tolerations}}),
                ("pods/status", {"status": {"phase": "Succeeded"}}),
            ]
            if "matchLabelKeys" not in str(pod):
                changes += 2 * [("pods", {"metadata": {"labels": self.dice.labels()}})]
            resource, patch = self.dice.choice(changes)
            self.cluster.patch(resource, name, patch, namespace=namespace)

    def change_node(self):
        name = self.dice.choice(NODES)
        node, path = self.dice.node(name), f"/api/v1/nodes/{name}"
        if self.api.get(path).code == 404:
            return self.add_node(node)
        part = self.dice.choice(("/metadata/labels", "/metadata/labels", "/spec", "/status", ""))
        if not part:
            return self.api.delete(path).ok()
        value = node["metadata"]["labels"] if "labels" in part else node[part[1:]]
        patch = [{"op": "replace", "path": part, "value": value}]
        return self.api.patch(path + part * (part == "/status"), patch, "json").ok()

    def add_node(self, node):
        put_node(self.api, node, between=self.cluster.settle)

    def relabel_namespace(self):
        labels = {"metadata": {"labels": {"team": self.dice.choice("ab")}}}
        self.cluster.patch("namespaces", self.dice.choice(("red", "blue")), labels)

    def toggle_service(self):
        try:
            self.cluster.delete("services", "web", namespace="red")
        except NotFound:
            spec = {"selector": self.dice.labels(), "clusterIP": "None"}
            service = {"apiVersion": "v1", "kind": "Service", "spec": spec} | named("web")
            self.cluster.apply(service, namespace="red")


@contextlib.contextmanager
def history_of(cluster, seed):
    with cluster, contextlib.closing(Api(cluster.kubeconfig)) as api:
        yield History(cluster, api, seed)


@contextlib.contextmanager
def new_history(seed):
    options = {"clock": "virtual", "seed": 1, "disable": ["controllers"], "config": CONFIGURATION}
    with history_of(Cluster(nodes=0, **options), seed) as history:
        history.cluster.apply(list(fixtures()))
        history.claims.furnish(history.cluster)
        for name in NODES[1:]:
            history.add_node(history.dice.node(name))
        yield history


def waiting_in_vain(cluster):
    """The pods for which a scheduler that started now would find a node, or victims."""
    snapshot = Snapshot(cluster, CONFIGURATION)
    for pod in filter(is_pending, cluster.list("pods", namespace=None)):
        if condition(pod, "PodScheduled").get("reason") != "SchedulerError":  # a timer retries it
            outcome = snapshot.outcome(pod)
            if isinstance(outcome, int) or (
                isinstance(outcome, Unschedulable) and outcome.candidates
            ):
                yield name_of(pod), condition(pod, "PodScheduled").get("message")


@pytest.mark.parametrize("seed", range(8))
def test_no_pod_waits_while_it_would_fit(seed):
    with new_history(seed) as history:
        for _ in range(40):
            history.step()
            assert list(waiting_in_vain(history.cluster)) == []


@pytest.mark.parametrize("seed", range(100, 103))
def test_a_fork_goes_on_exactly_as_its_parent(seed):
    def ending(history):
        for _ in range(15):
            history.step()
        return [history.cluster.list(kind, namespace=None) for kind in ("pods", "events")]

    with new_history(seed) as before:
        for _ in range(25):
            before.step()
        with history_of(before.cluster.fork(), seed + 1000) as fork:
            parent = History(before.cluster, before.api, seed + 1000)
            for each in (parent, fork):
                each.claims = NoClaims(each.dice, NODES)
            assert ending(fork) == ending(parent)
