"""Takes the tracking finalizer off pods that no Job will ever count.

A Job is deleted while its pods run. No plan of that Job will release them, so without this
controller they would stay `Terminating` for ever. The same goes for a pod that its Job has let go,
or that turns up after the Job has finished.

The race is that a new pod may reach the cache ahead of its Job, and look just like such a pod. So
the server is asked for the Job first.

Upstream: `syncOrphanPod`, in pkg/controller/job/job_controller.go.
Differs: it is a controller of its own, which the Job controller starts.
"""

from kubeling.client.identity import controller_identity
from kubeling.controllers.job.states import ending_of, is_managed_elsewhere, is_tracked, untrack
from kubeling.controllers.shared.controller_ref import by_controller
from kubeling.machinery.objects import Key, Object, controller_of, key_of, namespace_of, uid_of
from kubeling.machinery.resources import JOBS, PODS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Confirm, Plan


class OrphanPodController(Controller[Key]):
    name = "job-orphan-pod-controller"
    identity = controller_identity("job-controller")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._jobs = manager.informer(JOBS)
        self._pods = self.watch(PODS, lambda pod: [key_of(pod)] if self._is_orphan(pod) else ())
        self._jobs.on_change(self._job_changed)

    def plan(self, key: Key, now: float) -> Plan:
        pod = self._pods.get(key)
        if pod is None or not self._is_orphan(pod):
            return NOTHING_TO_DO
        if (owner := controller_of(pod)) is None:
            return Plan([untrack(pod)])

        def abandoned(jobs: list[Object]) -> bool:
            return not any(_will_count(job, owner) for job in jobs)

        # The pod may have reached our cache ahead of its Job.
        return Plan([Confirm(JOBS, namespace_of(pod), abandoned, owner["name"]), untrack(pod)])

    def _is_orphan(self, pod: Object) -> bool:
        if not is_tracked(pod):
            return False
        if (owner := controller_of(pod)) is None:
            return True
        if (owner["apiVersion"], owner["kind"]) != (JOBS.api_version, JOBS.kind):
            return False  # another controller has borrowed the finalizer
        job = self._jobs.get((namespace_of(pod), owner["name"]))
        return job is None or not _will_count(job, owner)

    def _job_changed(self, old: Object | None, new: Object | None) -> None:
        if old and (new is None or ending_of(new)):
            self.queue.add_all(
                map(key_of, filter(self._is_orphan, self._pods.find(by_controller, uid_of(old))))
            )


def _will_count(job: Object, owner: Object) -> bool:
    return uid_of(job) == owner["uid"] and (is_managed_elsewhere(job) or not ending_of(job))
