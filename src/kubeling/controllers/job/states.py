"""What a Job's conditions say of it, and what marks the pods that it has yet to count."""

from kubeling.machinery.conditions import conditions_of
from kubeling.machinery.objects import Object, finalizers_of
from kubeling.machinery.resources import PODS
from kubeling.reconcile.plan import Patch
from kubeling.rules.pods import JOB_TRACKING

_OWN_NAME = "kubernetes.io/job-controller"


def true_condition(job: Object, *types: str) -> Object | None:
    """The first condition of one of these types that is true."""
    found = (c for c in conditions_of(job) if c["type"] in types and c["status"] == "True")
    return next(found, None)


def ending_of(job: Object) -> Object | None:
    """The Job's `Complete` or `Failed` condition, or None if it has not finished."""
    return true_condition(job, "Complete", "Failed")


def is_managed_elsewhere(job: Object) -> bool:
    """Whether `spec.managedBy` gives the Job to another controller."""
    return bool(job["spec"].get("managedBy", _OWN_NAME) != _OWN_NAME)


def is_tracked(pod: Object) -> bool:
    """Whether the pod has the finalizer that keeps it until its Job has counted it."""
    return JOB_TRACKING in finalizers_of(pod)


def untrack(pod: Object) -> Patch:
    """The step that removes that finalizer."""
    others = [finalizer for finalizer in finalizers_of(pod) if finalizer != JOB_TRACKING]
    return Patch(PODS, pod, {"finalizers": others or None})
