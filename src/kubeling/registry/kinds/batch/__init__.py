"""The group batch: pods that run to completion, once (Job) or on a schedule (CronJob).

Read job.py first. job_spec.py and job_policies.py check a spec, which a CronJob carries too, and
job_status.py checks what a Job's controller reports.

Upstream: pkg/registry/batch.
Differs: cron schedules are read by a parser of our own, rules/cron.py.
"""
