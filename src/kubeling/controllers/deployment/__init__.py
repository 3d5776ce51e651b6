"""Rolls out a Deployment's template, by growing one ReplicaSet and shrinking the others.

A Deployment never touches a pod. It keeps one ReplicaSet for each template that it has had, and
changes only their `replicas`. With three replicas, `maxSurge: 1` and `maxUnavailable: 0`, a new
image goes like this, each shrink waiting for a new pod to become available:

    old ReplicaSet   3  3  2  2  1  1  0
    new ReplicaSet   0  1  1  2  2  3  3

No record says how far a rollout has come. Each plan works out the next step from the ReplicaSets as
they stand, and their next status wakes the key again. So a restart loses nothing, and a second edit
in mid-rollout needs no special case: both earlier sets are simply old. A rollback is an ordinary
rollout to a template whose ReplicaSet still exists.

The trap is that a ReplicaSet's status lags behind its spec. One that has just been shrunk still
reports the pods that it is about to delete, and trusting that count would break `maxUnavailable`.
`sizing.py` is shaped by this.

Read in this order:

1. `controller.py`: one plan, from top to bottom.
2. `revisions.py`: which ReplicaSet is the new one, and how it is made.
3. `sizing.py`: the arithmetic of a rollout and of scaling.
4. `status.py`: the conditions that `kubectl rollout status` reads.
5. `rollback.py`: an old way to ask for a rollback.

Upstream: `DeploymentController`, in pkg/controller/deployment.
Differs: an old ReplicaSet's pods count against `maxSurge` until they are deleted, where Kubernetes
stops counting them when it scales the set down. The `pod-template-hash` has other values.
"""
