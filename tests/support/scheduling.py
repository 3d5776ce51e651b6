"""Asks the scheduler's own filters and scores about a cluster as it stands, changing nothing."""

import asyncio
from random import Random

from kubeling.client.informer import Informer
from kubeling.cluster.configuration import read_configuration
from kubeling.model.objects import key_of
from kubeling.model.resources import NODES, PODS
from kubeling.scheduler.memory import Memory, Nomination
from kubeling.scheduler.placement import Attempt
from kubeling.scheduler.plugin import Fault, World
from kubeling.scheduler.profile import Profile
from kubeling.scheduler.scheduler import WATCHED
from kubeling.scheduler.tracking import Tracker


class Snapshot:
    """Its table is built from nothing, so it owes nothing to the updates of a running one."""

    def __init__(self, cluster, configuration):
        informers = {resource: Informer(resource) for resource in WATCHED}
        for resource, informer in informers.items():
            informer.replace(cluster.list(resource.qualified, namespace=None), 0)
        nominations = {
            key_of(pod): Nomination(pod["status"]["nominatedNodeName"])
            for pod in informers[PODS].all()
            if "nominatedNodeName" in pod["status"]
        }
        self._tracker = Tracker(Memory(nominations=nominations), informers[NODES], informers[PODS])
        self._world = World(self._tracker.table, informers, {})
        self._settings = read_configuration(configuration).scheduler
        self.nodes = self._tracker.table.nodes

    def attempt(self, pod):
        name = pod["spec"]["schedulerName"]
        (settings,) = (each for each in self._settings.all_profiles if each.scheduler_name == name)
        profile = Profile(settings, self._settings, self._world)
        return Attempt(pod, profile, self._tracker, [], Random(0))

    def outcome(self, pod):
        try:
            return asyncio.run(self.attempt(pod).run())
        except Fault as fault:
            return fault

    def scores(self, pod):
        """By feasible node, and then by plugin."""
        attempt = self.attempt(pod)
        rows = self.nodes.in_order(attempt.filter().feasible)
        scores = attempt.scores(rows) if len(rows) else {}
        return {
            self.nodes.names[row]: {plugin: int(column[index]) for plugin, column in scores.items()}
            for index, row in enumerate(rows)
        }


def put_node(api, node):
    """A new node gets the not-ready taint, which only a running kubelet would have taken off."""
    name = node["metadata"]["name"]
    api.post("/api/v1/nodes", node).ok()
    api.patch(
        f"/api/v1/nodes/{name}", {"spec": {"taints": node["spec"].get("taints") or None}}
    ).ok()
