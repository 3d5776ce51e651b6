"""Keeps each pod in step with its spec: inspect, plan, act, and report."""

import contextlib
import math
from collections.abc import Sequence

from kubeling.client.runner import Runner
from kubeling.kubelet.actions import Actor, tear_down
from kubeling.kubelet.node import Machine, NodeReporter
from kubeling.kubelet.planning import (
    SANDBOX,
    PodPlan,
    Setback,
    Stop,
    plan_orphan,
    plan_pod,
    with_lost_runs,
)
from kubeling.kubelet.pod_status import Observation, pod_ip, pod_status
from kubeling.kubelet.volumes import Volumes
from kubeling.model.errors import NotFound
from kubeling.model.objects import (
    Object,
    is_terminating,
    name_of,
    namespace_of,
    uid_of,
    with_status,
)
from kubeling.model.pods import is_finished, node_of
from kubeling.model.resources import NODES, PODS
from kubeling.runtime.protocol import Runtime
from kubeling.runtime.state import PodRef, PodState


class Kubelet:
    """Serves any number of nodes with one queue, so that an idle pod or node costs no task."""

    def __init__(self, runner: Runner, runtime: Runtime, machines: Sequence[Machine]) -> None:
        self.runtime = runtime
        self.machines = {machine.name: machine for machine in machines}
        self._runner = runner
        self._client = runner.client.named("kubelet")
        self._reporter = NodeReporter(runner, self.machines)
        self._setbacks: dict[str, dict[str, Setback]] = runner.remember("kubelet/setbacks", dict)
        self._stopping: dict[str, set[str]] = runner.remember("kubelet/stopping", dict)
        self._queue = runner.queue("kubelet", self._sync, workers=256)
        self._volumes = Volumes(runner, runtime, self._queue.add)
        self._pods, self._nodes = runner.informer(PODS), runner.informer(NODES)
        self._pods.on_change(self._on_pod_change)
        runner.before_start(self._start_runtime)

    async def observe(self, pod: Object) -> PodState:
        return with_lost_runs(pod, await self.runtime.inspect(PodRef.of(pod)))

    def fail_node(self, name: str) -> None:
        """Its heartbeats end, and its pods stay as they were last reported."""
        self._reporter.fail(name)

    def recover_node(self, name: str) -> None:
        self._reporter.resume(name)
        for pod in sorted(PodRef.of(pod) for pod in self._pods.all() if node_of(pod) == name):
            self._queue.add(pod)

    async def _start_runtime(self) -> None:
        ours = [pod for pod in self._pods.all() if node_of(pod) in self.machines]
        await self.runtime.start(ours, self._queue.add)

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        if (pod := new or old) and node_of(pod) in self.machines:
            self._queue.add(PodRef.of(pod))

    async def _sync(self, ref: PodRef) -> float | None:
        pod = self._pods.get((ref.namespace, ref.name))
        if pod is None or uid_of(pod) != ref.uid:
            await self._remove(ref)
            return None
        node = self._nodes.get(("", node_of(pod)))
        if node is None or node_of(pod) in self._reporter.failed:
            return None
        setbacks = self._setbacks.get(ref.uid, {})
        volumes_at = await self._mount(pod, node, setbacks)
        seen = await self._converge(pod, node, setbacks)
        if setbacks:
            self._setbacks[ref.uid] = setbacks
        else:
            self._setbacks.pop(ref.uid, None)
        pod = await self._report(seen)
        if is_terminating(pod) and is_finished(pod) and not seen.plan.actions:
            await self._confirm_end(pod)
        deadlines = (*seen.plan.deadlines, seen.state.changes_at, volumes_at)
        return min((each for each in deadlines if each and each < math.inf), default=None)

    async def _mount(self, pod: Object, node: Object, setbacks: dict[str, Setback]) -> float | None:
        """A volume that is not there holds the sandbox back. A running pod keeps its files."""
        if is_finished(pod) or is_terminating(pod):
            self._volumes.forget(PodRef.of(pod))
            return None
        trouble, recheck_at = await self._volumes.sync(pod, node)
        before = setbacks.get(SANDBOX)
        if trouble and not (before and before.message == trouble):
            setbacks[SANDBOX] = Setback("FailedMount", trouble, math.inf, 0)
            actor = Actor(self._runner, self.runtime, pod, node, setbacks)
            actor.tell(SANDBOX, "FailedMount", trouble, warning=True)
        elif not trouble and before and before.reason == "FailedMount":
            del setbacks[SANDBOX]
        return recheck_at

    async def _converge(
        self, pod: Object, node: Object, setbacks: dict[str, Setback]
    ) -> Observation:
        """Acts until only waiting is left."""
        host_ip, done = self.machines[name_of(node)].address, None
        while True:
            state = await self.observe(pod)
            plan = plan_pod(pod, state, setbacks, self._runner.clock.now())
            seen = Observation(pod, state, plan, setbacks, self.runtime.name, host_ip)
            addressed = with_status(pod, podIP=pod_ip(pod, state, host_ip), hostIP=host_ip)
            actor = Actor(self._runner, self.runtime, _with_ip_lists(addressed), node, setbacks)
            if not plan.actions or (state, setbacks) == done:
                self._tell_of_rests(actor, pod, plan)
                return seen
            if self.runtime.takes_time:
                pod = await self._report(seen)
            done = state, dict(setbacks)
            for action in plan.actions:
                if isinstance(action, Stop):
                    self._tell_of_stop(actor, pod, action)
                await actor.act(action, state)

    def _tell_of_rests(self, actor: Actor, pod: Object, plan: PodPlan) -> None:
        status = pod["status"]
        statuses = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
        told = {
            s["name"]
            for s in statuses
            if "back-off" in s["state"].get("waiting", {}).get("message", "")
        }
        for name in plan.resting:
            if name not in told:
                where = f"{name_of(pod)}_{namespace_of(pod)}({uid_of(pod)})"
                message = f"Back-off restarting failed container {name} in pod {where}"
                actor.tell(name, "BackOff", message, warning=True)

    def _tell_of_stop(self, actor: Actor, pod: Object, stop: Stop) -> None:
        told = self._stopping.setdefault(uid_of(pod), set())
        if stop.container.id not in told:
            told.add(stop.container.id)
            actor.tell(stop.container.name, "Killing", f"Stopping container {stop.container.name}")

    async def _report(self, seen: Observation) -> Object:
        status = pod_status(seen, self._runner.clock.now())
        if status == seen.pod["status"]:
            return seen.pod
        return await self._client.update(PODS, seen.pod | {"status": status}, "status")

    async def _confirm_end(self, pod: Object) -> None:
        if pod["metadata"].get("deletionGracePeriodSeconds"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid_of(pod)}}
            with contextlib.suppress(NotFound):
                await self._client.delete(PODS, (namespace_of(pod), name_of(pod)), options)

    async def _remove(self, ref: PodRef) -> None:
        done = None
        while (state := await self.runtime.inspect(ref)) != done:
            actions = plan_orphan(state, self._runner.clock.now()).actions
            if not actions:
                await self.runtime.remove_pod(ref)
                self._setbacks.pop(ref.uid, None)
                self._stopping.pop(ref.uid, None)
                self._volumes.forget(ref)
                return
            done = state
            for action in actions:
                await tear_down(self.runtime, ref, action)


def _with_ip_lists(pod: Object) -> Object:
    """As the downward API reads them."""
    status = pod["status"]
    return with_status(pod, podIPs=[{"ip": status["podIP"]}], hostIPs=[{"ip": status["hostIP"]}])
