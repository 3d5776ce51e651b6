"""Starts a Job for each CronJob whenever its schedule says so.

The controller keeps no list of runs to come. A plan asks whether a scheduled time lies between
`status.lastScheduleTime` and now, starts a Job if so, and sets a timer for the next. After an
outage, only the latest of the missed runs is made up for.

The trap is a crash between creating the Job and recording it, after which the run would look due
again. So a Job is named after its scheduled minute, as in `backup-31557600`, and a second attempt
finds that name taken.

Read `controller.py`, then `schedule.py`. Cron expressions are parsed in `rules/cron.py`.

Upstream: `ControllerV2`, in pkg/controller/cronjob.
Differs: a CronJob without `timeZone` is read in UTC, not in the machine's zone.
"""
