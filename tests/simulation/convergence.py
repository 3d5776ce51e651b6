"""How the cluster differs from what was asked of it. Once faults end, it soon must not."""

from kubeling.machinery import resources as r
from kubeling.machinery.objects import (
    annotations_of,
    controller_of,
    count_at,
    finalizers_of,
    is_terminating,
    labels_of,
    name_of,
    owners_of,
    uid_of,
)
from kubeling.rules.pods import node_of
from tests.simulation import reading
from tests.simulation.manifests import NAMES
from tests.simulation.reading import TRACKING, children_of, is_healthy, pods_of
from tests.support.objects import condition, is_ready, names
from tests.support.workloads import image_of

FOLLOWED = (
    *NAMES,
    *(r.PODS, r.NODES, r.CONFIG_MAPS, r.CONTROLLER_REVISIONS, r.PERSISTENT_VOLUME_CLAIMS),
    *(r.DISRUPTION_BUDGETS, r.SERVICES, r.ENDPOINT_SLICES, r.ENDPOINTS),
)
_COUNTS = {
    "Deployment": ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"),
    "StatefulSet": ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"),
    "DaemonSet": ("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"),
    "ReplicaSet": ("replicas", "readyReplicas", "availableReplicas"),
    "ReplicationController": ("replicas", "readyReplicas", "availableReplicas"),
}


def complaints(world):
    yield from _leftovers(world)
    for workload in reading.long_running(world):
        yield from (f"{name_of(workload)} {each}" for each in workload_complaints(world, workload))
    for job in world.objects(r.JOBS).values():
        yield from (f"{name_of(job)} {each}" for each in _job(world, job))
    for budget in world.objects(r.DISRUPTION_BUDGETS).values():
        pods, status = pods_of(world, budget), budget["status"]
        if status["currentHealthy"] != sum(map(is_healthy, pods)) or "disruptedPods" in status:
            yield f"the budget {name_of(budget)} has the status {status}"
    for service in world.objects(r.SERVICES).values():
        yield from _service(world, service) if "selector" in service["spec"] else ()
    for name, node in world.objects(r.NODES).items():
        if not is_ready(node) or node["spec"].get("taints"):
            yield f"{name} is not ready, or is still tainted"


def workload_complaints(world, workload):
    size, pods, status = (
        reading.size_of(world, workload),
        pods_of(world, workload),
        workload["status"],
    )
    if (
        is_terminating(workload)
        or status.get("observedGeneration") != workload["metadata"]["generation"]
    ):
        yield "has a change that is not observed"
    if len(pods) != size or not all(
        reading.is_available(p, workload, world.clock.now()) for p in pods
    ):
        yield f"wants {size} available pods, and has {names(pods)}"
    if not all(map(controller_of, pods)):
        yield "has not adopted a pod"
    if workload["kind"] in _BY_KIND and any(image_of(pod) != image_of(workload) for pod in pods):
        yield "has outdated pods"
    if any(status.get(count, 0) != size for count in _COUNTS[workload["kind"]]):
        yield f"has the status {status}"
    if condition(workload, "ReplicaFailure"):
        yield "still reports a failure"
    if check := _BY_KIND.get(workload["kind"]):
        yield from check(world, workload, pods)


def _deployment(world, deployment, _pods):
    sets, spec = children_of(world, r.REPLICA_SETS, deployment), deployment["spec"]
    if sum(each["spec"]["replicas"] for each in sets) != spec["replicas"]:
        yield "has ReplicaSets of the wrong size"
    # As in Kubernetes, a set that an earlier Deployment left may take a name, and be adopted later.
    born = deployment["metadata"]["creationTimestamp"]
    made = [each for each in sets if each["metadata"]["creationTimestamp"] >= born]
    made = [each for each in made if reading.FOREIGN not in annotations_of(each)]
    if len(sets) > spec["revisionHistoryLimit"] + 1 or len(set(map(image_of, made))) < len(made):
        yield f"has too many ReplicaSets: {names(sets)}"
    if condition(deployment, "Progressing").get("reason") != "NewReplicaSetAvailable":
        yield f"has the condition {condition(deployment, 'Progressing')}"


def _stateful_set(world, stateful_set, pods):
    start = count_at(stateful_set, "spec", "ordinals", "start")
    wanted = {f"{name_of(stateful_set)}-{start + index}" for index in range(len(pods))}
    if set(names(pods)) != wanted:
        yield f"has the pods {names(pods)}"
    yield from _history(world, stateful_set, spare=1)


def _daemon_set(world, daemon_set, pods):
    if sorted(map(node_of, pods)) != sorted(reading.daemon_nodes(world)):
        yield "has pods on the wrong nodes"
    yield from _history(world, daemon_set)


def _history(world, workload, spare=0):
    revisions = sorted(
        children_of(world, r.CONTROLLER_REVISIONS, workload), key=lambda each: each["revision"]
    )
    if not revisions or image_of(revisions[-1]["data"]) != image_of(workload):
        yield "lacks its template as its latest revision"
    # A restored twin of the latest revision stays as long as a pod that was made from it.
    in_use = {labels_of(pod)["controller-revision-hash"] for pod in pods_of(world, workload)}
    spare += sum(
        name_of(each) in in_use or labels_of(each).get("controller-revision-hash") in in_use
        for each in revisions[:-1]
    )
    if len(revisions) > workload["spec"]["revisionHistoryLimit"] + 1 + spare:
        yield f"keeps too many revisions: {names(revisions)}"


_BY_KIND = {"Deployment": _deployment, "StatefulSet": _stateful_set, "DaemonSet": _daemon_set}


def _job(world, job):
    status = job["status"]
    if not reading.job_has_ended(job):
        yield f"has not ended: {status}"
    elif any(map(reading.is_live, children_of(world, r.PODS, job))):
        yield "has ended, but has left a pod running"
    elif status.get("uncountedTerminatedPods") or status.get("active"):
        yield f"has ended, but has the status {status}"
    elif condition(job, "Complete") and status["succeeded"] < job["spec"]["completions"]:
        yield "is complete too early"


def _service(world, service):
    wanted = sorted(pod["status"]["podIP"] for pod in pods_of(world, service) if is_healthy(pod))
    slices = children_of(world, r.ENDPOINT_SLICES, service)
    listed = (endpoint for each in slices for endpoint in each["endpoints"] or ())
    ready = sorted(each["addresses"][0] for each in listed if each["conditions"]["ready"])
    subsets = world.objects(r.ENDPOINTS).get(name_of(service), {}).get("subsets", ())
    legacy = sorted(address["ip"] for each in subsets for address in each.get("addresses", ()))
    if not wanted == ready == legacy:
        yield f"the Service {name_of(service)} has {ready} and {legacy}, not {wanted}"


def _leftovers(world):
    everything = [obj for resource in FOLLOWED for obj in world.objects(resource).values()]
    uids = set(map(uid_of, everything))
    for obj in everything:
        title = f"{obj['kind']} {name_of(obj)}"
        if is_terminating(obj) or TRACKING in finalizers_of(obj):
            yield f"{title} is held by {finalizers_of(obj)} or by its node"
        if not uids >= {owner["uid"] for owner in owners_of(obj)} and not reading.must_stay(obj):
            yield f"{title} has outlived its owner"
