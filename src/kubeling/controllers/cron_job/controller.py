"""Plans one CronJob: follow its Jobs, trim the old ones, and start the run that is due.

`concurrencyPolicy: Forbid` rests on `status.active`. A Job that was just created may be missing
from the cache, and dropping it from the list would let a second one start beside it. So the server
is asked before a Job is taken for lost.

Upstream: `syncCronJob`, in pkg/controller/cronjob/cronjob_controllerv2.go.
Differs: a Job that was started but not recorded is taken up again, where Kubernetes may warn of an
`UnexpectedJob`.
"""

from collections.abc import Sequence
from datetime import datetime

from kubeling.controllers.cron_job.schedule import timetable_of
from kubeling.controllers.job.states import ending_of, true_condition
from kubeling.controllers.shared.controller_ref import by_controller
from kubeling.controllers.shared.pod_control import report_to
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    controller_reference,
    filled,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    text_at,
    uid_of,
    with_status,
)
from kubeling.machinery.resources import CRON_JOBS, JOBS
from kubeling.machinery.times import parse_timestamp, timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Confirm, Create, Delete, Plan, Step, Update

_SCHEDULED_FOR = "batch.kubernetes.io/cronjob-scheduled-timestamp"
_HISTORY_LIMITS = {"Complete": "successfulJobsHistoryLimit", "Failed": "failedJobsHistoryLimit"}


class CronJobController(Controller[Key]):
    name = "cronjob-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._cron_jobs = self.watch(CRON_JOBS, lambda cron_job: [key_of(cron_job)])
        self._jobs = manager.informer(JOBS)
        self._jobs.on_change(self._job_changed)

    def plan(self, key: Key, now: float) -> Plan:
        stored = self._cron_jobs.get(key)
        if stored is None:
            return NOTHING_TO_DO
        jobs = self._jobs.find(by_controller, uid_of(stored))
        jobs = [job for job in jobs if namespace_of(job) == key[0]]
        cron_job, steps = _followed(stored, jobs)
        # The status comes first, because a Job that is trimmed can no longer be asked.
        steps += [_delete(job, cron_job) for job in _beyond_history(cron_job, jobs)]
        if is_terminating(cron_job) or cron_job["spec"]["suspend"]:
            return Plan(steps)
        due, next_at, warnings = timetable_of(cron_job, now)
        start = self._start(cron_job, jobs, due) if due else ()
        return Plan([*steps, *warnings, *start], next_at)

    def _start(self, cron_job: Object, jobs: list[Object], due: datetime) -> Sequence[Step]:
        new, policy = _job_for(cron_job, due), cron_job["spec"]["concurrencyPolicy"]
        if self._jobs.get(key_of(new)):
            return ()
        running = [job for job in jobs if uid_of(job) in _active(cron_job)]
        if running and policy == "Forbid":
            why = "prior execution is running and concurrency policy is Forbid"
            return [Event(cron_job, "JobAlreadyActive", f"Not starting job because {why}")]
        replaced = running if policy == "Replace" else []
        rest = _with_active(cron_job, {}) if replaced else cron_job
        report = report_to(cron_job, "Create", "Created job ", "Error creating job: ")

        def record(job: Object) -> list[Step]:
            return [Update(CRON_JOBS, _with_run(rest, job, due.timestamp()), "status")]

        return [*(_delete(job, cron_job) for job in replaced), Create(JOBS, new, report, record)]

    def _job_changed(self, old: Object | None, new: Object | None) -> None:
        if old and new and all(read(old) == read(new) for read in (controller_of, ending_of)):
            return
        for job in filter(None, (old, new)):
            if (owner := controller_of(job)) and owner["kind"] == CRON_JOBS.kind:
                self.queue.add((namespace_of(job), owner["name"]))


def _followed(stored: Object, jobs: list[Object]) -> tuple[Object, list[Step]]:
    """The CronJob with its status up to date, and the steps that make it so."""
    cron_job = stored
    for job in jobs:
        # A crash may have come between starting a Job and saying so.
        scheduled = _scheduled_for(job)
        if scheduled and timestamp(scheduled) > text_at(cron_job, "status", "lastScheduleTime"):
            cron_job = _with_run(cron_job, job, scheduled)
    active, known = _active(cron_job), set(map(uid_of, jobs))
    steps: list[Step] = []
    events = []
    for job in jobs:
        name, ending = name_of(job), ending_of(job)
        if ending and active.pop(uid_of(job), None):
            seen = f"Saw completed job: {name}, condition: {ending['type']}"
            events.append(Event(stored, "SawCompletedJob", seen))
        elif not ending and uid_of(job) not in active and not is_terminating(job):
            seen = f"Saw a job that the controller did not create or forgot: {name}"
            events.append(Event(stored, "UnexpectedJob", seen, warning=True))
    for uid in [uid for uid in active if uid not in known]:
        name = active.pop(uid).get("name", "")
        steps.append(_confirm_lost(stored, name, uid))
        events.append(Event(stored, "MissingJob", f"Active job went missing: {name}"))
    successes = [text_at(job, "status", "completionTime") for job in jobs]
    last_success = max([text_at(stored, "status", "lastSuccessfulTime"), *successes])
    cron_job = with_status(_with_active(cron_job, active), lastSuccessfulTime=last_success or None)
    if cron_job["status"] != stored["status"]:
        steps.append(Update(CRON_JOBS, cron_job, "status"))
    return cron_job, [*steps, *events]


def _confirm_lost(cron_job: Object, name: str, uid: str) -> Confirm:
    def lost(found: list[Object]) -> bool:
        ours = (job for job in found if text_at(controller_of(job), "uid") == uid_of(cron_job))
        return uid not in map(uid_of, ours)

    return Confirm(JOBS, namespace_of(cron_job), lost, name)


def _active(cron_job: Object) -> dict[str, Object]:
    return {each.get("uid", ""): each for each in cron_job["status"].get("active", ())}


def _with_active(cron_job: Object, active: dict[str, Object]) -> Object:
    return with_status(cron_job, active=list(active.values()) or None)


def _with_run(cron_job: Object, job: Object, scheduled: float) -> Object:
    fields = ("namespace", "name", "uid", "resourceVersion")
    reference = JOBS.type_meta | {field: job["metadata"][field] for field in fields}
    cron_job = _with_active(cron_job, _active(cron_job) | {uid_of(job): reference})
    return with_status(cron_job, lastScheduleTime=timestamp(scheduled))


def _scheduled_for(job: Object) -> float | None:
    """The time of the run that the Job is, if its annotation and its name agree on one."""
    try:
        scheduled = parse_timestamp(annotations_of(job).get(_SCHEDULED_FOR, ""))
    except ValueError:
        return None
    return scheduled if name_of(job).endswith(_suffix(scheduled)) else None


def _suffix(scheduled: float) -> str:
    return f"-{int(scheduled // 60)}"


def _job_for(cron_job: Object, due: datetime) -> Object:
    """The Job of one run. Its name depends only on the time, so no run is started twice."""
    template = filled(cron_job["spec"]["jobTemplate"], metadata={})
    scheduled = due.isoformat(timespec="seconds").replace("+00:00", "Z")
    meta = filled(
        {"name": name_of(cron_job) + _suffix(due.timestamp()), "namespace": namespace_of(cron_job)},
        labels=labels_of(template) or None,
        annotations=annotations_of(template) | {_SCHEDULED_FOR: scheduled},
        ownerReferences=[controller_reference(cron_job)],
    )
    return JOBS.type_meta | {"metadata": meta, "spec": template["spec"]}


def _beyond_history(cron_job: Object, jobs: list[Object]) -> list[Object]:
    def start(job: Object) -> tuple[bool, str]:
        return "startTime" not in job["status"], text_at(job, "status", "startTime")

    surplus = []
    for ending, limit in _HISTORY_LIMITS.items():
        ended = [job for job in jobs if true_condition(job, ending) and not is_terminating(job)]
        ended.sort(key=start)
        surplus += ended[: max(0, len(ended) - cron_job["spec"][limit])]
    return surplus


def _delete(job: Object, cron_job: Object) -> Delete:
    report = report_to(cron_job, "Delete", "Deleted job ", "Deleted job: ")
    return Delete(JOBS, job, {"propagationPolicy": "Background"}, report)
