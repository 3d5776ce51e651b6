"""One sync of one pod: inspect, plan, act and report, until only waiting is left.

Take a new pod with one container. The first plan is to run a sandbox, which holds the pod's
network. The runtime is inspected again, and the second plan is to start the container. The third
is empty, so the worker writes the pod's status and ends. It leaves deadlines behind, such as the
end of a back-off, at which the pod is synced again.

A plan is always made from what the runtime has, not from a record of what was done. So the same
code serves a new pod, a crashed container, and a kubelet that was killed halfway.

The trap is an action that takes time, such as a pull or a stop. It changes nothing at once, so it
is planned again, and the loop would spin. A round that finds all as the last one did therefore
ends the sync. Whatever finishes later wakes the pod.

Upstream: `Kubelet.SyncPod`, in pkg/kubelet/kubelet.go, and the status manager, in
pkg/kubelet/status.
Differs: there, one sync waits for its pulls and stops, and another goroutine writes the status.
"""

import json
import logging
import math

from kubeling.kubelet.containers.hooks import Hook
from kubeling.kubelet.containers.probes import Prober
from kubeling.kubelet.node.allocation import Allocation
from kubeling.kubelet.pods.actions import ActionRunner
from kubeling.kubelet.shared.container_specs import POST_START, hook_of
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.status.container import full_pod_name
from kubeling.kubelet.status.pod import StatusInput, addresses, pod_status
from kubeling.kubelet.sync.input import Health, SyncInput, with_lost_runs
from kubeling.kubelet.sync.plan import Start
from kubeling.kubelet.sync.planning import PodPlan, plan_pod
from kubeling.kubelet.sync.resizing import has_resized, sizes_of
from kubeling.kubelet.sync.worker_state import RESIZE, SANDBOX, Backoff, PodFailure, WorkerState
from kubeling.kubelet.volumes.projected import ProjectedVolumes
from kubeling.machinery.errors import ApiError, Conflict, NotFound
from kubeling.machinery.objects import Object, text_at, with_status
from kubeling.machinery.resources import PODS
from kubeling.rules.pods import all_containers, is_finished
from kubeling.runtime.state import Container, PodRef, PodState, reported_status

_REPORT_RETRY_SECONDS = 2
_REMINDER_SECONDS = 1800
"""Only an event tells why a pod waits for a volume, and an event is deleted after an hour."""
_log = logging.getLogger(__name__)


class PodWorker:
    """Lives for one sync. What must outlast that goes into the `WorkerState`."""

    def __init__(
        self, deps: Dependencies, prober: Prober, pod: Object, node: Object, state: WorkerState
    ) -> None:
        self.pod = pod
        """As the API last had it."""
        self.deadlines: list[float | None] = []
        """The times at which the pod needs another sync, even if nothing wakes it."""
        self.renewal = math.inf
        """When a token in its volumes is to be renewed, or the event that says why it has none."""
        self._deps = deps
        self._prober = prober
        self._node = node
        self._worker_state = state
        self._has_report_failed = False

    async def prepare_volumes(self, volumes: ProjectedVolumes, allocation: Allocation) -> None:
        """A missing volume holds the sandbox back. A pod that already runs keeps its old files."""
        error, recheck_at = await volumes.sync(allocation.pod, self._node)
        if error:
            self.deadlines.append(recheck_at)
        else:
            self.renewal = recheck_at
        state, now = self._worker_state, self._deps.now()
        before = state.backoffs.get(SANDBOX)
        if error:
            if not (before and before.message == error) or now >= state.mount_reminder_at:
                state.backoffs[SANDBOX] = Backoff("FailedMount", error, retry_at=math.inf)
                state.mount_reminder_at = now + _REMINDER_SECONDS
                self._deps.warn(self.pod, SANDBOX, "FailedMount", error)
            self.renewal = state.mount_reminder_at
        elif before and before.reason == "FailedMount":
            del state.backoffs[SANDBOX]

    async def sync(self, allocation: Allocation, failure: PodFailure | None, host_ip: str) -> bool:
        """Returns whether the pod is over, with nothing of it left running."""
        runtime, worker_state = self._deps.runtime, self._worker_state
        last_round = None
        while True:
            # Inspect. Probes and variables need the address even before the API has it.
            pod = self.pod | {"spec": allocation.pod["spec"]}
            state = with_lost_runs(pod, await runtime.inspect(PodRef.of(pod)))
            addressed = with_status(pod, **addresses(pod, state, host_ip))
            health = await self._check_health(addressed, state)

            # Plan.
            sync = SyncInput(pod, state, health, worker_state, failure, self._deps.now())
            plan = plan_pod(sync)
            worker_state.kill_at = plan.kill_at
            seen = StatusInput(sync, plan, allocation.shortage, runtime.name, host_ip)
            this_round = state, dict(worker_state.backoffs), [type(each) for each in plan.actions]
            if not plan.actions or this_round == last_round:
                break
            last_round = this_round

            # Act. If that takes time, users first get to see states such as ContainerCreating.
            if runtime.takes_time and not self._is_mid_restart(plan, state):
                await self._report(seen)
            runner = ActionRunner(self._deps, addressed, self._node, worker_state)
            self.deadlines += await runner.run(plan.actions, state)

        await self._report(seen)
        self._prune_worker_state(pod, state)
        self.deadlines += (*plan.deadlines, state.changes_at)
        return plan.is_over and is_finished(self.pod)

    def _is_mid_restart(self, plan: PodPlan, state: PodState) -> bool:
        """Whether a container that the kubelet has stopped is about to start again.

        Kubernetes does both in one sync, and reports no gap. So a pod without probes stays ready
        through a change of its image.
        """
        ended = (state.latest(each.spec["name"]) for each in plan.actions if type(each) is Start)
        return any(run and run.id in self._worker_state.stops for run in ended)

    async def _check_health(self, pod: Object, state: PodState) -> dict[str, Health]:
        """Of each running container, by its ID. Its probes begin once its postStart has passed."""
        found = {}
        for spec in all_containers(pod["spec"]):
            run = state.latest(spec["name"])
            if run is None or run.state != "running":
                self._prober.drop(PodRef.of(pod), spec["name"])
            elif passed := await self._post_start(pod, spec, run):
                found[run.id] = self._prober.health(pod, spec, run)
            else:
                failed = "" if passed is None else POST_START
                found[run.id] = Health(False, started=False, ready=False, failed=failed)
        return found

    async def _post_start(self, pod: Object, spec: Object, run: Container) -> bool | None:
        """Whether the hook passed, or None while it runs. One that a crash cut short runs again."""
        if not hook_of(spec, POST_START):
            return True
        status = reported_status(pod, run.name)
        if status.get("containerID", "").endswith(run.id) and "running" in status["state"]:
            return True  # a container is reported as running only after its hook
        results = self._worker_state.post_starts
        if run.id not in results:
            hook = Hook(pod, spec, run, POST_START)
            passed, recheck_at = await hook.progress(self._deps, run.started_at)
            if passed is None:
                self.deadlines.append(recheck_at)
                return None
            results[run.id] = passed
        return results[run.id]

    async def _report(self, seen: StatusInput) -> None:
        """Writes the status if it has changed. Containers are still run while the API is down."""
        before, status = self.pod, pod_status(seen)
        if status == before["status"] or self._has_report_failed:
            return
        try:
            client = self._deps.client_for(before)
            self.pod = await client.update(PODS, before | {"status": status}, "status")
        except (Conflict, NotFound):
            raise  # the pod has changed, so the plan may be wrong
        except ApiError as error:
            _log.info("will report on %s again: %s", full_pod_name(before), error)
            self._has_report_failed = True
            self.deadlines.append(self._deps.now() + _REPORT_RETRY_SECONDS)
        else:
            self._record_events(seen.plan, before)

    def _record_events(self, plan: PodPlan, before: Object) -> None:
        """These follow from a change of the status, so that each is recorded only once."""
        deps, pod = self._deps, self.pod
        for name in plan.crash_looping:
            if _waiting_message(before, name) != _waiting_message(pod, name):
                message = f"Back-off restarting failed container {name} in pod {full_pod_name(pod)}"
                deps.warn(pod, name, "BackOff", message)
        if plan.failure and plan.failure.reason == "DeadlineExceeded" and is_finished(pod):
            deps.event(pod, "", plan.failure.reason, plan.failure.message)
        if has_resized(before, pod) and not is_finished(pod):
            sizes = sizes_of(pod["spec"]).items()
            containers = [{"name": name, "resources": size} for name, size in sizes]
            text = json.dumps({"containers": containers}, separators=(",", ":"))
            deps.event(pod, "", "ResizeCompleted", f"Pod resize completed: {text}")

    def _prune_worker_state(self, pod: Object, state: PodState) -> None:
        """Forgets the runs that have a successor, and a failed resize that is no longer wanted."""
        if not (kept := self._worker_state):
            return
        latest = {c["name"]: state.latest(c["name"]) for c in all_containers(pod["spec"])}
        current = {run.id for run in latest.values() if run}
        kept.stops = {id_: each for id_, each in kept.stops.items() if id_ in current}
        kept.post_starts = {id_: each for id_, each in kept.post_starts.items() if id_ in current}
        wanted = [(latest[name], size) for name, size in sizes_of(pod["spec"]).items()]
        if all(run.resources == size for run, size in wanted if run):
            kept.backoffs.pop(RESIZE, None)


def _waiting_message(pod: Object, container: str) -> str:
    return text_at(reported_status(pod, container), "state", "waiting", "message")
