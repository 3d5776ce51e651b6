"""What the store truly holds, worked out without the controllers' own code."""

import math

from kubeling.machinery import resources as r
from kubeling.machinery.objects import (
    annotations_of,
    controller_of,
    count_at,
    is_terminating,
    labels_of,
    name_of,
)
from kubeling.machinery.times import parse_timestamp
from tests.support.objects import condition, is_ready

ROLLING = (r.DEPLOYMENTS, r.STATEFUL_SETS, r.DAEMON_SETS)
LONG_RUNNING = (*ROLLING, r.REPLICA_SETS, r.REPLICATION_CONTROLLERS)
TRACKING = "batch.kubernetes.io/job-tracking"
FOREIGN, KEEP = "example.com/foreign", "example.com/keep"
"""Annotations on what was restored, and on what of that no controller may delete."""


def app_of(pod):
    return labels_of(pod).get("app")


def pods_of(world, obj):
    """Those that bear its name as their label, whoever owns them."""
    pods = (pod for pod in world.objects(r.PODS).values() if not must_stay(pod))
    return [pod for pod in pods if app_of(pod) == name_of(obj)]


def must_stay(obj):
    return KEEP in annotations_of(obj)


def children_of(world, resource, owner):
    uid, found = owner["metadata"]["uid"], world.objects(resource).values()
    return [each for each in found if (controller_of(each) or {}).get("uid") == uid]


def long_running(world):
    """The workloads that the user made."""
    found = (obj for resource in LONG_RUNNING for obj in world.objects(resource).values())
    return [
        obj for obj in found if not controller_of(obj) and "pod-template-hash" not in labels_of(obj)
    ]


def has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_live(pod):
    return not has_ended(pod) and not is_terminating(pod)


def is_healthy(pod):
    return is_live(pod) and is_ready(pod)


def is_broken(pod_or_template):
    return pod_or_template["spec"]["schedulerName"] == "nobody"


def is_available(pod, workload, now):
    if not is_healthy(pod):
        return False
    since = parse_timestamp(condition(pod, "Ready")["lastTransitionTime"])
    return since + count_at(workload, "spec", "minReadySeconds") <= now


def daemon_nodes(world):
    return [name for name, node in world.objects(r.NODES).items() if "quiet" not in labels_of(node)]


def size_of(world, workload):
    return (
        len(daemon_nodes(world))
        if workload["kind"] == "DaemonSet"
        else workload["spec"]["replicas"]
    )


def share(amount, total, rounding=math.ceil):
    return amount if isinstance(amount, int) else rounding(int(amount[:-1]) * total / 100)


def job_has_ended(job):
    return any(condition(job, end).get("status") == "True" for end in ("Complete", "Failed"))


def healthy_needed(world, budget):
    """None while the number depends on a workload that is not there."""
    if "minAvailable" in budget["spec"]:
        return budget["spec"]["minAvailable"]
    sizes = [
        each["spec"]["replicas"] for each in long_running(world) if name_of(each) == name_of(budget)
    ]
    return max(0, sizes[0] - budget["spec"]["maxUnavailable"]) if sizes else None
