"""CronJob: makes a Job from its template at the times that a cron schedule names.

Its name has at most 52 characters, since each Job's name adds the time. The time zone goes in
`timeZone`, not in the schedule, and the template may not choose a selector.

Upstream: pkg/registry/batch/cronjob/strategy.go; pkg/apis/batch/validation/validation.go.
"""

from functools import partial

from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import CRON_JOBS
from kubeling.registry.kinds.apps import workload
from kubeling.registry.kinds.batch.job_spec import SPEC_DEFAULTS, check_job_spec
from kubeling.registry.rest.columns import AGE, NAME, Column, age, value_at
from kubeling.registry.rest.kind import Kind, status_view
from kubeling.registry.validation.checks import Field

_LONGEST_NAME = 52  # leaves room in a label value for the time that each Job's name ends in


def _default_spec(spec: Object) -> Object:
    return filled(
        spec,
        concurrencyPolicy="Allow",
        suspend=False,
        successfulJobsHistoryLimit=3,
        failedJobsHistoryLimit=1,
    )


def _validate(cron_job: Field) -> None:
    spec, name = cron_job["spec"], cron_job["metadata"]["name"]
    _check_schedule(spec["schedule"].required(), spec["timeZone"])
    spec["startingDeadlineSeconds"].at_least(0)
    spec["successfulJobsHistoryLimit"].at_least(0)
    spec["failedJobsHistoryLimit"].at_least(0)
    spec["concurrencyPolicy"].one_of("Allow", "Forbid", "Replace")
    job = spec["jobTemplate"]["spec"]
    check_job_spec(job)
    if job["selector"]:
        job["selector"].invalid("`selector` will be auto-generated")
    if job["manualSelector"].value:
        job["manualSelector"].unsupported("nil", "false")
    if len(name.value or "") > _LONGEST_NAME:
        name.invalid(f"must be no more than {_LONGEST_NAME} characters")


def _check_schedule(schedule: Field, zone: Field) -> None:
    from kubeling.rules import cron

    if "TZ" in (schedule.value or ""):
        schedule.invalid("cannot use TZ or CRON_TZ in schedule, use timeZone field instead")
    elif schedule:
        try:
            cron.parse_schedule(schedule.value)
        except ValueError as error:
            schedule.invalid(str(error))
    if zone.value == "":
        zone.invalid("timeZone must be nil or non-empty string")
    elif zone and zone.value.lower() == "local":
        zone.invalid(
            "timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"
        )
    elif zone and zone.is_new:
        try:
            cron.time_zone(zone.value)
        except ValueError as error:
            zone.invalid(str(error))


def _last_schedule(cron_job: Object, now: float) -> str:
    last = cron_job["status"].get("lastScheduleTime")
    return age(last, now) if last else "<none>"


CRON_JOB = Kind(
    CRON_JOBS,
    short_names=("cj",),
    categories=("all",),
    defaults=SPEC_DEFAULTS | {"batch.v1.CronJobSpec": _default_spec},
    prepare=partial(workload.prepare_workload, template="spec.jobTemplate.spec.template"),
    validate=_validate,
    generation=("spec",),
    subresources=[status_view()],
    columns=[
        NAME,
        Column("Schedule", value_at("spec.schedule")),
        Column("Timezone", value_at("spec.timeZone", "<none>")),
        Column("Suspend", lambda cron_job, _: str(cron_job["spec"]["suspend"]), "boolean"),
        Column("Active", lambda cron_job, _: len(cron_job["status"].get("active", ())), "integer"),
        Column("Last Schedule", _last_schedule),
        AGE,
        *workload.template_columns("spec", "jobTemplate", "spec"),
    ],
)
