"""Deletes a finished Job once its `ttlSecondsAfterFinished` have passed."""

from kubeling.client.controller import Controller
from kubeling.client.plan import NOTHING_TO_DO, Plan, delete_unchanged
from kubeling.client.runner import Runner
from kubeling.controllers.batch.states import ending_of
from kubeling.model.objects import Key, Object, is_terminating, key_of
from kubeling.model.resources import JOBS
from kubeling.model.times import parse_timestamp


class TtlAfterFinishedController(Controller[Key]):
    name = "ttl-after-finished-controller"

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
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
