"""Compares our decisions with those of the real kube-scheduler, on seeded random clusters.

    python -m tests.scheduler.comparison FIRST_SEED COUNT

The real one places each pod, and logs its scores. We must agree on whether the pod fits, on the
message, on the feasible nodes, on how each plugin ranks them, and on the victims of a preemption.
"""

import contextlib
import json
import re
import sys
import tempfile
from collections import Counter, defaultdict

from kubeling import Cluster
from kubeling.machinery.objects import key_of, name_of
from kubeling.scheduler.cycle import Unschedulable
from kubeling.scheduler.framework import PluginError
from kubeling.scheduler.plugins.default_preemption import cheapest
from tests.support.api import Api
from tests.support.objects import condition, named, pod
from tests.support.random_claims import CLAIM_RESOURCES, random_claims
from tests.support.random_clusters import PROFILES, Dice, fixtures, scheduler_configuration
from tests.support.reference import Programs
from tests.support.scheduling import Snapshot, put_node
from tests.support.waiting import eventually

CONFIGURATION = scheduler_configuration(profiles=PROFILES, percentageOfNodesToScore=100)
PODS_A_CLUSTER = 6

_SCORE = re.compile(
    r'scored node for pod".* pod="\w+/(\S+)" plugin="(\w+)" node="(\S+)" score=(\d+)'
)
_BUDGETS = "/apis/policy/v1/namespaces/red/poddisruptionbudgets"


def path_of(body):
    return "/api/v1/namespaces/{}/pods/{}".format(*key_of(body))


class Comparison:
    def __init__(self, cluster, api, log):
        self.outcomes = Counter()
        self._cluster, self._api, self._log = cluster, api, log
        self._scores = defaultdict(lambda: defaultdict(dict))

    def check(self, seed):
        dice = Dice(seed)
        nodes = [f"n{seed}-{index}" for index in range(dice.randint(2, 9))]
        claims = random_claims(dice, nodes)
        try:
            self._build(dice, nodes, claims)
            for index in range(PODS_A_CLUSTER):
                body = dice.pod(f"new-{seed}-{index}", nodes)
                claims.equip(body, self._cluster)
                body["spec"]["schedulerName"] = dice.choices(PROFILES, (3, 1, 1))[0][
                    "schedulerName"
                ]
                outcome = self._compare(body, claims, self._catch_up(f"{seed}-{index}"))
                self.outcomes[outcome] += 1
                if outcome in ("preempted", "changed claims"):  # the real one goes on by itself
                    break
        finally:
            self._clear()

    def _build(self, dice, nodes, claims):
        spec = {"selector": {"matchLabels": dice.choice(({"app": "db"}, {"version": "1"}))}}
        self._api.post(_BUDGETS, named("guard") | {"spec": spec}).ok()
        status = {"status": {"disruptionsAllowed": dice.choice((0, 0, 1))}}
        self._api.patch(f"{_BUDGETS}/guard/status", status).ok()
        claims.furnish(self._cluster)
        for name in nodes:
            put_node(self._api, dice.node(name))
        for index in range(dice.randint(0, 3 * len(nodes))):
            body = dice.pod(f"old-{index}", nodes)
            body["spec"]["nodeName"] = dice.choice(nodes)
            self._create(body)
            self._start(body, f"2020-01-01T{dice.randrange(24):02}:{index:02}:00Z")
            if dice.odds(0.05):
                self._api.delete(path_of(body)).ok()

    def _catch_up(self, mark):
        """A pod that needs the newest node shows that the real scheduler has seen all before it."""
        size = {"capacity": {"pods": "1"}}
        put_node(self._api, named(f"last-{mark}") | {"spec": {}, "status": size})
        self._api.patch(f"/api/v1/nodes/last-{mark}", {"metadata": {"labels": {"last": mark}}}).ok()
        body = pod("last", nodeSelector={"last": mark})
        body["metadata"]["namespace"] = "red"
        self._create(body)
        eventually(lambda: "nodeName" in self._api.get(path_of(body)).ok()["spec"])
        self._api.delete(path_of(body), gracePeriodSeconds=0).ok()
        return Snapshot(self._cluster, CONFIGURATION)

    def _compare(self, body, claims, snapshot):
        created = self._create(body)
        ours = snapshot.outcome(created)

        def decided():
            claims.serve(self._cluster)
            found = self._api.get(path_of(body)).ok()
            return condition(found, "PodScheduled") and found

        theirs = eventually(decided)
        message = condition(theirs, "PodScheduled").get("message")
        if isinstance(ours, PluginError):  # it may be about any of several nodes
            assert str(ours).split(",")[0] == str(message).split(",")[0], (ours, message)
            self._api.delete(path_of(body)).ok()
            return "failed"
        assert (ours.message if isinstance(ours, Unschedulable) else None) == message, (
            ours,
            message,
        )
        if not isinstance(ours, Unschedulable):
            self._compare_scores(theirs, snapshot.scores(created))
            claims.check(self._cluster, snapshot.reservations(created, theirs["spec"]["nodeName"]))
            # Victims that have not started are ranked by the order of the real one's cache.
            self._start(body, f"2021-01-01T00:{self.outcomes['placed'] % 60:02}:00Z")
            return "placed"
        if ours.candidates:
            self._compare_victims(theirs, ours.candidates)
            return "preempted"
        self._api.delete(path_of(body)).ok()
        return "changed claims" if ours.updates else "refused"

    def _compare_scores(self, placed, ours):
        for name, plugin, node, score in _SCORE.findall(self._log.read()):
            self._scores[name][node][plugin] = int(score)
        theirs = self._scores.pop(name_of(placed), {placed["spec"]["nodeName"]: {}})
        assert ours.keys() == theirs.keys(), (ours, theirs)
        # A score that is the same for all nodes is no preference, and either side may skip it.
        for plugin in {plugin for each in (*ours.values(), *theirs.values()) for plugin in each}:
            gaps = {ours[node].get(plugin, 0) - theirs[node].get(plugin, 0) for node in ours}
            assert len(gaps) == 1, (plugin, ours, dict(theirs))
        totals = {node: sum(scores.values()) for node, scores in ours.items()}
        assert totals[placed["spec"]["nodeName"]] == max(totals.values())

    def _compare_victims(self, preemptor, candidates):
        node = preemptor["status"]["nominatedNodeName"]
        (chosen,) = (each for each in candidates if each.node == node)
        assert cheapest([chosen, *candidates]) is chosen, (node, cheapest(candidates).node)

        def marks_our_victims():
            pods = self._cluster.list("pods", namespace=None)
            marked = {name_of(each) for each in pods if condition(each, "DisruptionTarget")}
            assert marked == {name_of(each.pod) for each in chosen.victims}, (marked, chosen)
            return True

        eventually(marks_our_victims, seconds=10)

    def _create(self, body):
        return self._api.post(path_of(body).rpartition("/")[0], body).ok()

    def _start(self, body, when):
        self._api.patch(f"{path_of(body)}/status", {"status": {"startTime": when}}).ok()

    def _clear(self):
        for namespace in ("red", "blue"):
            self._api.delete(f"/api/v1/namespaces/{namespace}/pods", gracePeriodSeconds=0).ok()
        self._api.delete(_BUDGETS).ok()
        for path in CLAIM_RESOURCES:
            for each in self._api.items(path):
                self._api.patch(f"{path}/{name_of(each)}", {"metadata": {"finalizers": None}}).ok()
            self._api.delete(path).ok()
        self._api.delete("/api/v1/nodes").ok()


@contextlib.contextmanager
def comparison(folder):
    with (
        Cluster(nodes=0, disable=["scheduler", "controllers"]) as cluster,
        contextlib.closing(Api(cluster.kubeconfig)) as api,
        Programs(folder) as real,
    ):
        cluster.apply(list(fixtures()))
        real.start_scheduler(cluster.kubeconfig, CONFIGURATION, {"vmodule": "schedule_one=10"})
        with (real.folder / "kube-scheduler.log").open() as log:
            yield Comparison(cluster, api, log)


def main(first, count):
    failed = []
    with tempfile.TemporaryDirectory() as folder, comparison(folder) as both:
        for seed in range(first, first + count):
            try:
                both.check(seed)
            except AssertionError as error:
                failed.append(seed)
                print(f"seed {seed}: {error}", flush=True)
        print(f"{count - len(failed)} of {count} clusters agree; pods: {json.dumps(both.outcomes)}")
    return not failed


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
