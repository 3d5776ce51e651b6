"""One turn of one pod: inspect, plan, act, and report, until only waiting is left."""

import json
import logging
import math

from kubeling.kubelet.containers.hooks import Hook
from kubeling.kubelet.containers.probes import Prober
from kubeling.kubelet.node.allocation import Allotment
from kubeling.kubelet.pods.actions import Actor
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.status.container import full_pod_name
from kubeling.kubelet.status.pod import Observation, addresses, pod_status
from kubeling.kubelet.sync.input import SyncInput, with_lost_runs
from kubeling.kubelet.sync.plan import POST_START, PodPlan, Start, hook_of
from kubeling.kubelet.sync.planning import plan_pod
from kubeling.kubelet.sync.resizing import has_resized, sizes_of
from kubeling.kubelet.sync.worker_state import (
    RESIZE,
    SANDBOX,
    Backoff,
    Health,
    PodFailure,
    WorkerState,
)
from kubeling.kubelet.volumes.projected import Volumes
from kubeling.machinery.errors import ApiError, Conflict, NotFound
from kubeling.machinery.objects import Object, text_at, with_status
from kubeling.machinery.resources import PODS
from kubeling.rules.pods import all_containers, is_finished
from kubeling.runtime.state import Container, PodRef, PodState, reported_status

_REPORT_RETRY_SECONDS = 2
_log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, kit: Dependencies, prober: Prober, pod: Object, node: Object, notes: WorkerState
    ) -> None:
        self.pod = pod
        """As the API last had it."""
        self.deadlines: list[float | None] = []
        self._kit = kit
        self._prober = prober
        self._node = node
        self._notes = notes
        self._is_unheard = False

    async def mount(self, volumes: Volumes, allotment: Allotment) -> None:
        """A volume that is not there holds the sandbox back. A running pod keeps its files."""
        trouble, recheck_at = await volumes.sync(allotment.pod, self._node)
        setbacks, before = self._notes.setbacks, self._notes.setbacks.get(SANDBOX)
        self.deadlines.append(recheck_at)
        if trouble and not (before and before.message == trouble):
            setbacks[SANDBOX] = Backoff("FailedMount", trouble, math.inf)
            self._kit.warn(self.pod, SANDBOX, "FailedMount", trouble)
        elif not trouble and before and before.reason == "FailedMount":
            del setbacks[SANDBOX]

    async def converge(
        self, allotment: Allotment, sentence: PodFailure | None, host_ip: str
    ) -> bool:
        """Returns whether the pod is over, with nothing of it left running."""
        kit, notes, done = self._kit, self._notes, None
        while True:
            pod = self.pod | {"spec": allotment.pod["spec"]}
            state = with_lost_runs(pod, await kit.runtime.inspect(PodRef.of(pod)))
            addressed = with_status(pod, **addresses(pod, state, host_ip))
            health = await self._examine(addressed, state)
            at = SyncInput(pod, state, health, notes, sentence, kit.now())
            plan = plan_pod(at)
            seen = Observation(at, plan, allotment.shortage, kit.runtime.name, host_ip)
            notes.kill_at = plan.kill_at
            attempt = state, dict(notes.setbacks), [type(action) for action in plan.actions]
            if not plan.actions or attempt == done:
                break
            if kit.runtime.takes_time and not self._is_mid_restart(plan, state):
                await self._report(seen)
            self.deadlines += await Actor(kit, addressed, self._node, notes).act(
                plan.actions, state
            )
            done = attempt
        await self._report(seen)
        self._tidy_notes(pod, state)
        self.deadlines += (*plan.deadlines, state.changes_at)
        return plan.is_over and is_finished(self.pod)

    def _is_mid_restart(self, plan: PodPlan, state: PodState) -> bool:
        """To Kubernetes, to stop a container and to start it again is one step, with no report of
        the gap. So a pod without probes stays ready through a change of its image."""
        ended = (state.latest(each.spec["name"]) for each in plan.actions if type(each) is Start)
        return any(run and run.id in self._notes.stops for run in ended)

    async def _examine(self, pod: Object, state: PodState) -> dict[str, Health]:
        found = {}
        for spec in all_containers(pod["spec"]):
            run = state.latest(spec["name"])
            if run is None or run.state != "running":
                self._prober.drop(PodRef.of(pod), spec["name"])
            elif hooked := await self._post_start(pod, spec, run):
                found[run.id] = self._prober.health(pod, spec, run)
            else:
                found[run.id] = Health(False, False, False, "" if hooked is None else POST_START)
        return found

    async def _post_start(self, pod: Object, spec: Object, run: Container) -> bool | None:
        """Whether the hook passed. One that a crash cut short runs again."""
        if not hook_of(spec, POST_START):
            return True
        status = reported_status(pod, run.name)
        if status.get("containerID", "").endswith(run.id) and "running" in status["state"]:
            return True
        if run.id not in self._notes.post_starts:
            hook = Hook(pod, spec, run, POST_START)
            passed, recheck_at = await hook.progress(self._kit, run.started_at)
            if passed is None:
                self.deadlines.append(recheck_at)
                return None
            self._notes.post_starts[run.id] = passed
        return self._notes.post_starts[run.id]

    async def _report(self, seen: Observation) -> None:
        """The containers are looked after even while the API takes no reports."""
        before, status = self.pod, pod_status(seen)
        if status == before["status"] or self._is_unheard:
            return
        try:
            self.pod = await self._kit.client.update(PODS, before | {"status": status}, "status")
        except (Conflict, NotFound):
            raise  # the pod has changed, so the plan may be wrong
        except ApiError as error:
            _log.info("will report on %s again: %s", full_pod_name(before), error)
            self._is_unheard = True
            self.deadlines.append(self._kit.now() + _REPORT_RETRY_SECONDS)
        else:
            self._tell_of_changes(seen, before)

    def _tell_of_changes(self, seen: Observation, before: Object) -> None:
        kit, pod, sentence = self._kit, self.pod, seen.plan.sentence
        for name in seen.plan.resting:
            told = text_at(reported_status(before, name), "state", "waiting", "message")
            if told != text_at(reported_status(pod, name), "state", "waiting", "message"):
                message = f"Back-off restarting failed container {name} in pod {full_pod_name(pod)}"
                kit.warn(pod, name, "BackOff", message)
        if sentence and sentence.reason == "DeadlineExceeded" and is_finished(pod):
            kit.tell(pod, "", sentence.reason, sentence.message)
        if has_resized(before, pod) and not is_finished(pod):
            sizes = [
                {"name": name, "resources": size} for name, size in sizes_of(pod["spec"]).items()
            ]
            text = json.dumps({"containers": sizes}, separators=(",", ":"))
            kit.tell(pod, "", "ResizeCompleted", f"Pod resize completed: {text}")

    def _tidy_notes(self, pod: Object, state: PodState) -> None:
        notes = self._notes
        if not notes:
            return
        latest = {c["name"]: state.latest(c["name"]) for c in all_containers(pod["spec"])}
        current = {run.id for run in latest.values() if run}
        notes.stops = {id_: each for id_, each in notes.stops.items() if id_ in current}
        notes.post_starts = {id_: each for id_, each in notes.post_starts.items() if id_ in current}
        sizes = sizes_of(pod["spec"]).items()
        if all(not (run := latest[n]) or run.resources == size for n, size in sizes):
            notes.setbacks.pop(RESIZE, None)
