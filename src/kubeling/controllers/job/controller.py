"""Plans one Job: tally its pods, see whether it is over, record that, and start or stop pods.

The status is written before any pod is touched. A Job that is over first says so in a condition,
and only then deletes its remaining pods, so that a restart in between cannot take those deletions
for failures and reach another verdict.

Upstream: `syncJob`, in pkg/controller/job/job_controller.go.
Differs: pods that are finished and counted are left out of the index, so a plan does not read them.
"""

from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from kubeling.controllers.job.accounting import plan_status
from kubeling.controllers.job.backoff import Streak
from kubeling.controllers.job.orphans import OrphanPodController
from kubeling.controllers.job.scaling import plan_scaling
from kubeling.controllers.job.states import ending_of, is_managed_elsewhere, is_tracked
from kubeling.controllers.job.tally import Tally
from kubeling.controllers.job.verdict import deadline_of, verdict_on
from kubeling.controllers.shared.controller_ref import by_controller, claim, concerned
from kubeling.controllers.shared.pod_control import delete_pod
from kubeling.controllers.shared.replacement_backoff import ReplacementBackoff
from kubeling.machinery.objects import (
    Key,
    Object,
    controller_of,
    finalizers_of,
    is_terminating,
    key_of,
    labels_of,
    uid_of,
)
from kubeling.machinery.resources import JOBS, PODS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Patch, Plan, Remember, SlowStartBatch, Step
from kubeling.rules.pods import JOB_TRACKING, is_finished


class JobController(Controller[Key]):
    name = "job-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._streaks: dict[str, Streak] = manager.remember(f"{self.name}/streaks", dict)
        self._jobs = self.watch(JOBS, lambda job: [key_of(job)])
        self._jobs.on_change(self._forget_streak)
        self._pods = manager.informer(PODS)
        self._pods.expect(_unless_accounted_for)
        self._pods.on_change(self._pod_changed)
        self._backoff = ReplacementBackoff(manager, self._jobs)
        self._backoff.follow(self._pods)
        OrphanPodController(manager)

    def plan(self, key: Key, now: float) -> Plan:
        job = self._jobs.get(key)
        if job is None or ending_of(job) or is_managed_elsewhere(job):
            return NOTHING_TO_DO
        pods, adoptions = claim(job, JOBS, self._pods, _unless_accounted_for)
        if adoptions:
            return Plan([_tracked_if_adopted(step) for step in adoptions])
        tally = Tally(job, pods)
        verdict = verdict_on(tally, now)
        record = plan_status(tally, verdict, now)
        if verdict:
            # Each is first counted, if at all, so that its deletion is not taken for a failure.
            deletions = [delete_pod(pod, job) for pod in tally.active if not is_tracked(pod)]
            return Plan([*record, SlowStartBatch(deletions)] if deletions else record)
        known = self._streaks.get(uid_of(job), Streak())
        if (streak := known.after(tally.new_successes, tally.new_failures)) != known:
            record.insert(0, Remember(self._streaks, uid_of(job), streak))
        work = NOTHING_TO_DO if is_terminating(job) else plan_scaling(tally, streak, now)
        deadlines = filter(None, (work.recheck_at, deadline_of(job, now)))
        plan = Plan([*record, *work.steps], min(deadlines, default=None))
        return self._backoff.paced(job, plan, now, record)

    def _forget_streak(self, old: Object | None, new: Object | None) -> None:
        if old and (new is None or ending_of(new)):
            self._streaks.pop(uid_of(old), None)

    def _pod_changed(self, old: Object | None, new: Object | None) -> None:
        """Wakes the pod's Job. An orphan matters only as it becomes one that a Job might adopt."""
        pods = [pod for pod in (old, new) if pod and controller_of(pod)]
        if new and not controller_of(new) and (pods or not old or labels_of(old) != labels_of(new)):
            pods.append(new)  # it was just released, created or relabelled
        for pod in pods:
            self.queue.add_all(concerned(self._jobs, pod))


def _unless_accounted_for(pod: Object) -> Iterable[Hashable]:
    """`by_controller` without counted pods, so that a long Job gets no slower."""
    accounted_for = is_finished(pod) and controller_of(pod) and not is_tracked(pod)
    return () if accounted_for else by_controller(pod)


def _tracked_if_adopted(step: Step) -> Step:
    if isinstance(step, Patch) and controller_of(step.obj) and not is_tracked(step.obj):
        finalizers = [*finalizers_of(step.obj), JOB_TRACKING]
        return replace(step, metadata=step.metadata | {"finalizers": finalizers})
    return step
