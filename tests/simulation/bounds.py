"""Invariants that hold only as long as the control plane could know what the user knows.

No controller can keep a bound across a pod's death that it has yet to hear of. So a bound comes
into force at a moment when every cache is current, and lapses when a pod is lost to anything else
than the mechanism under test. Faults of the API, restarts and new templates excuse nothing.
"""

import math

from kubeling.machinery import resources as r
from kubeling.machinery.objects import dig, is_terminating, labels_of, name_of, updated
from tests.simulation import reading
from tests.simulation.convergence import workload_complaints
from tests.simulation.reading import app_of, has_ended, is_healthy, is_live, pods_of, share
from tests.simulation.world import actor
from tests.support.objects import condition
from tests.support.workloads import image_of

_KEEPERS = {
    f"{kind}-controller" for kind in ("replicaset", "replication", "statefulset", "daemonset")
}
_HARMLESS_EDITS = dict.fromkeys(("template", "paused"))


class RolloutBounds:
    """A workload keeps its surge and its availability, and Recreate never mixes two versions."""

    def __init__(self, world):
        self._world = world
        self._in_force = {}

    def renew(self):
        for workload in reading.long_running(self._world):
            if not any(workload_complaints(self._world, workload)):
                self._in_force[name_of(workload)] = workload

    def on_change(self, resource, old, new):
        if resource == r.PODS:
            self._on_pod_change(old, new)
        elif resource == r.NODES and not (new and _standing(old) == _standing(new)):
            self._in_force.clear()
        elif resource in reading.LONG_RUNNING and old and _terms(old) != (new and _terms(new)):
            self._in_force.pop(name_of(old), None)

    def _on_pod_change(self, old, new):
        if not (workload := self._in_force.get(app_of(old or new))):
            return
        if actor.get() in _KEEPERS:
            self._check(workload, "makes" if old is None else "removes")
        elif old and is_live(old) and (not _stays(old, new) or _is_lost(old, new)):
            del self._in_force[name_of(workload)]

    def _check(self, workload, verb):
        world, pods = self._world, pods_of(self._world, workload)
        size = reading.size_of(world, workload)
        surge, unavailable = _allowance(workload, size)
        live = sum(map(is_live, pods))
        available = sum(reading.is_available(pod, workload, world.clock.now()) for pod in pods)
        what = f"{name_of(workload)} {verb} a pod and has {available} available of {live}"
        world.require(live <= size + surge, f"{what}, above its surge of {size}+{surge}")
        world.require(available >= size - unavailable, f"{what}, below {size}-{unavailable}")
        if dig(workload, "spec", "strategy", "type") == "Recreate":
            images = {image_of(pod) for pod in pods if not has_ended(pod)}
            world.require(len(images) <= 1, f"{name_of(workload)} runs two versions at once")


class BudgetBounds:
    """No eviction overdraws a disruption budget."""

    def __init__(self, world):
        self._world = world
        self._needed = {}

    def renew(self):
        for name, budget in self._world.objects(r.DISRUPTION_BUDGETS).items():
            needed, status = reading.healthy_needed(self._world, budget), budget["status"]
            if (status["currentHealthy"], status["desiredHealthy"]) == (
                self._healthy(budget),
                needed,
            ):
                self._needed[name] = needed

    def on_change(self, resource, old, new):
        if resource in reading.LONG_RUNNING and not (old and new and _terms(old) == _terms(new)):
            self._needed.pop(app_of((old or new)["spec"]["template"]), None)
        elif resource == r.PODS and old and app_of(old) in self._needed and _is_lost(old, new):
            name = app_of(old)
            if actor.get() != "user" or not _is_evicted(old):
                del self._needed[name]
                return
            left = self._healthy(self._world.objects(r.DISRUPTION_BUDGETS)[name])
            complaint = f"the budget {name} is overdrawn: it has {left} of {self._needed[name]}"
            self._world.require(left >= self._needed[name], complaint)

    def _healthy(self, budget):
        return sum(map(is_healthy, pods_of(self._world, budget)))


def _stays(old, new):
    return new and is_live(new) and app_of(new) == app_of(old)


def _is_lost(old, new):
    return is_healthy(old) and not (_stays(old, new) and is_healthy(new))


def _is_evicted(pod):
    return condition(pod, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI"


def _standing(node):
    return labels_of(node), node["spec"], condition(node, "Ready")["status"]


def _terms(workload):
    return updated(workload["spec"], _HARMLESS_EDITS), is_terminating(workload)


def _allowance(workload, size):
    """How many pods it may have above its size, and how many of its size may be unavailable."""
    spec = workload["spec"]
    strategy = spec.get("strategy") or spec.get("updateStrategy") or {"type": "OnDelete"}
    if strategy["type"] != "RollingUpdate":
        return 0, size if strategy["type"] == "Recreate" else 0
    if workload["kind"] == "StatefulSet":
        # As in Kubernetes, a Parallel set starts each new rollout without a look at the last.
        return 0, 1 if spec["podManagementPolicy"] == "OrderedReady" else size
    rounding = math.floor if workload["kind"] == "Deployment" else math.ceil
    bounds = strategy["rollingUpdate"]
    return share(bounds["maxSurge"], size), share(bounds["maxUnavailable"], size, rounding)
