"""Asks the scheduler's own filters and scores about a cluster as it stands, changing nothing."""

import asyncio
from random import Random

from kubeling.assembly.configuration import read_configuration
from kubeling.client.informer import Informer
from kubeling.machinery.objects import key_of, name_of
from kubeling.machinery.resources import NODES, PODS
from kubeling.scheduler.cache import SchedulerCache
from kubeling.scheduler.cycle import SchedulingCycle
from kubeling.scheduler.framework import Handle, PluginError, PodInfo
from kubeling.scheduler.memory import Memory, Nomination
from kubeling.scheduler.profile import Profile
from kubeling.scheduler.scheduler import WATCHED
from tests.support.objects import condition, container, named, pod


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
        self._cache = SchedulerCache(
            Memory(nominations=nominations), informers[NODES], informers[PODS]
        )
        self._handle = Handle(self._cache.table, informers, {})
        self._settings = read_configuration(configuration).scheduler
        self.nodes = self._cache.table.nodes

    def cycle(self, pod):
        return SchedulingCycle(pod, self._profile(pod), self._cache, [], Random(0))

    def reservations(self, pod, node):
        plugins, row = self._profile(pod).at["reserve"], self.nodes.rows[node]
        return {plugin.name: plugin.reserve(PodInfo(pod), row) for plugin in plugins}

    def outcome(self, pod):
        try:
            return asyncio.run(self.cycle(pod).run())
        except PluginError as error:
            return error

    def scores(self, pod):
        """By feasible node, and then by plugin."""
        cycle = self.cycle(pod)
        rows = self.nodes.in_order(cycle.filter().feasible)
        scores = cycle.scores(rows) if len(rows) else {}
        return {
            self.nodes.names[row]: {plugin: int(column[index]) for plugin, column in scores.items()}
            for index, row in enumerate(rows)
        }

    def _profile(self, pod):
        name = pod["spec"]["schedulerName"]
        (settings,) = (each for each in self._settings.all_profiles if each.scheduler_name == name)
        return Profile(settings, self._settings, self._handle)


def put_node(api, node, between=lambda: None):
    """A new node gets the not-ready taint, which only a running kubelet would have taken off."""
    name = node["metadata"]["name"]
    api.post("/api/v1/nodes", node).ok()
    between()
    api.patch(
        f"/api/v1/nodes/{name}", {"spec": {"taints": node["spec"].get("taints") or None}}
    ).ok()


def wanting(name, cpu, labels=None, **spec):
    main = container(resources={"requests": {"cpu": cpu}})
    return pod(name, labels=labels, containers=[main], **spec)


def priority_class(name, value, **fields):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return kind | named(name) | {"value": value} | fields


def placements(cluster, **selectors):
    """The node of each pod, or None, once nothing is left to do."""
    cluster.settle()
    return {name_of(p): p["spec"].get("nodeName") for p in cluster.list("pods", **selectors)}


def complaint(cluster, name):
    cluster.settle()
    return condition(cluster.get("pods", name), "PodScheduled").get("message")
