"""Deletes a finished Job once its `ttlSecondsAfterFinished` have passed.

Finished Jobs and their pods stay so that their logs can be read, and would otherwise pile up. The
time is counted from the Job's `Complete` or `Failed` condition, so a restart does not reset it. The
deletion is in the foreground: the Job goes after its pods.

A user may lengthen the time at the last moment. So the deletion holds only if the Job is still
exactly as the cache showed it.

Upstream: `Controller`, in pkg/controller/ttlafterfinished.
Differs: Kubernetes reads the Job from the server again, instead of making the deletion conditional
on its `resourceVersion`.
"""

from kubeling.controllers.job.states import ending_of
from kubeling.machinery.objects import Key, Object, is_terminating, key_of
from kubeling.machinery.resources import JOBS
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, delete_unchanged


class TtlAfterFinishedController(Controller[Key]):
    name = "ttl-after-finished-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._jobs = self.watch(JOBS, lambda job: [key_of(job)] if _expiry(job) else ())

    def plan(self, key: Key, now: float) -> Plan:
        job = self._jobs.get(key)
        if job is None or (expiry := _expiry(job)) is None:
            return NOTHING_TO_DO
        if now < expiry:
            return Plan(recheck_at=expiry)
        return Plan([delete_unchanged(JOBS, job, propagationPolicy="Foreground")])


def _expiry(job: Object) -> float | None:
    seconds: int | None = job["spec"].get("ttlSecondsAfterFinished")
    if seconds is None or is_terminating(job):
        return None
    ended = (ending_of(job) or {}).get("lastTransitionTime")
    return parse_timestamp(ended) + seconds if ended else None
