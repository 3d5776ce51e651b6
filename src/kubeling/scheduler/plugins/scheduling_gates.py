"""Holds a pod back until its scheduling gates have been removed."""

from kubeling.scheduler.plugin import Applicant, Plugin


class SchedulingGates(Plugin):
    def admits(self, pod: Applicant) -> bool:
        return "schedulingGates" not in pod.spec
