"""SchedulingGates: holds a pod back until its scheduling gates have been removed.

A queueing system may create a pod long before it has quota for it. It names a gate in
`spec.schedulingGates`, and removes it when the pod may go. Until then no node is tried, and the pod
is not reported as unschedulable, which would make an autoscaler add nodes for it.

Upstream: `SchedulingGates`, in pkg/scheduler/framework/plugins/schedulinggates.
Differs: it registers no cluster event, since any change to a pending pod's spec activates it.
"""

from kubeling.scheduler.framework import Plugin, PodInfo


class SchedulingGates(Plugin):
    def pre_enqueue(self, pod: PodInfo) -> bool:
        return "schedulingGates" not in pod.spec
