"""The controllers of Jobs and CronJobs."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers.batch.cron_job import CronJobController
from kubeling.controllers.batch.expiry import TtlAfterFinishedController
from kubeling.controllers.batch.job import JobController

CONTROLLERS: tuple[type[Controller[Any]], ...] = (
    CronJobController,
    JobController,
    TtlAfterFinishedController,
)
