"""The controllers of Jobs and CronJobs."""

from typing import Any

from kubeling.client.controller import Controller

CONTROLLERS: tuple[type[Controller[Any]], ...] = ()
