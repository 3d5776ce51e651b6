"""The kinds of the batch group."""

from kubeling.registry.kinds.batch.cron_job import CRON_JOB
from kubeling.registry.kinds.batch.job import JOB

KINDS = (CRON_JOB, JOB)
