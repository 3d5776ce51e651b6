"""Deletes a finished Job once its `ttlSecondsAfterFinished` have passed."""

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
